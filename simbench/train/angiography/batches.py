"""Batches for our networks, from the training eyes' maps."""

from collections.abc import Iterator, Sequence

import numpy as np

from simbench.api.angiography import SHADOW_DB
from simbench.formats.toml import Tree, sample
from simbench.geometry.compiled import kernel
from simbench.geometry.vectors import Array
from simbench.perception.angiography import fast
from simbench.train.angiography.clinic import Scan
from simbench.world.occluders import Occluders, occlusion_db, place_occluders

_SIDE, _VESSEL_SIDE = 80, 64
_SLACK_DB = 3.0  # by which the loss of a whole scan can be misjudged


@kernel
def _shade(shades: Array, loss_db: Array) -> None:
    middle = (len(loss_db) - 1) / 2
    for row in range(len(loss_db)):
        for column in range(len(loss_db)):
            x, y = (column - middle) * fast.CELL_MM, (row - middle) * fast.CELL_MM
            loss_db[row, column] += occlusion_db(shades, 0.0, x, y)


def _window(planes: Array, side: int, rng: np.random.Generator) -> Array:
    """A square of them, turned and mirrored at random."""
    top, left = (rng.integers(size - side + 1) for size in planes.shape[1:])
    square = np.rot90(planes[:, top : top + side, left : left + side], int(rng.integers(4)), (1, 2))
    return square[:, :: rng.choice([1, -1])]


def loss_batches(
    scans: Sequence[Scan], occluders: Tree, rng: np.random.Generator
) -> Iterator[tuple[Array, Array]]:
    """A shadow multiplies the signal, so most clear scans get new ones without being rendered."""
    stacks = []
    for view, truth in scans:
        planes = [*fast.signal_of(view.reflectance_db), *view.thickness_um, truth.loss_db]
        stacks.append(fast.on_cells(view, planes).astype(np.float32))
    kinds = [sample(Occluders, occluders, seed) for seed in rng.integers(2**32, size=200).tolist()]
    wide = [each for each in stacks if each.shape[1] >= 2 * _SIDE]

    def example(stack: Array, side: int) -> tuple[Array, Array]:
        window = _window(stack, side, rng)
        (signal, thickness), loss_db = np.split(window[:-1], 2), window[-1]
        added = np.zeros_like(loss_db)
        if not loss_db.any():
            for _ in range(rng.choice(3, p=(0.05, 0.65, 0.3))):
                _shade(place_occluders(kinds[rng.integers(len(kinds))], rng), added)
            added += rng.uniform(0, 16) * (rng.uniform() < 0.15)
        # Other eyes have other layers, and other scanners other signal.
        gains_db = rng.normal(0, 0.6, (len(signal), 1, 1)) + rng.normal(0, 0.4)
        kept = (10 ** (-added / 10)).astype(np.float32)
        noise = 0.06 * (1 - kept) * rng.standard_normal(signal.shape, np.float32)
        signal = signal * kept * (10 ** (gains_db / 10)).astype(np.float32) + noise
        return fast.loss_inputs(signal, thickness), loss_db + added

    while True:
        pool, side, count = (
            (wide, 2 * _SIDE, 2) if wide and rng.uniform() < 0.1 else (stacks, _SIDE, 6)
        )
        examples = [example(pool[index], side) for index in rng.integers(len(pool), size=count)]
        inputs, labels = zip(*examples, strict=True)
        yield np.stack(inputs), np.stack(labels)


def vessel_batches(scans: Sequence[Scan], rng: np.random.Generator) -> Iterator[Sequence[Array]]:
    """The inputs, the vessels, and where it is light enough that all should be counted.

    Elsewhere only those that still show flow are labelled, or the network would invent the rest.
    """
    stacks = []
    for view, truth in scans:
        lit = truth.loss_db < SHADOW_DB + _SLACK_DB
        labels = [truth.vessels & (lit | view.vessels), lit]
        stacks.append(np.concatenate([fast.vessel_inputs(view), labels], dtype=np.float16))
    while True:
        chosen = rng.integers(len(stacks), size=8)
        batch = np.stack([_window(stacks[each], _VESSEL_SIDE, rng) for each in chosen])
        yield batch[:, :-2], *batch[:, -2:].astype(np.float32).swapaxes(0, 1)
