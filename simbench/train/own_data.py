"""Batches from a user's labelled images, for fine-tuning."""

import functools
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from simbench.formats.labelled import find_labelled, read_labelled
from simbench.geometry.vectors import Array
from simbench.perception.segment import magnification, resample
from simbench.train.scenes import Batch, Mix, batches

_ROWS, _COLUMNS, _COUNT = 192, 96, 12


class OwnData:
    """Every other batch is synthetic, so that the network keeps what it knew."""

    def __init__(self, folder: Path, spacing_um: tuple[float, float] | None, mix: Mix) -> None:
        self._pairs, self._spacing_um, self._mix = find_labelled(folder), spacing_um, mix
        self._scaled = functools.lru_cache(maxsize=512)(self._read)
        for index in range(len(self._pairs)):
            self._scaled(index)  # a bad file is refused now, not an hour into training

    def __call__(self, rng: np.random.Generator) -> Iterator[Batch]:
        synthetic = batches(self._mix, rng)
        while True:
            crops = [self._crop(int(k), rng) for k in rng.integers(len(self._pairs), size=_COUNT)]
            yield Batch(*(np.stack(part) for part in zip(*crops, strict=True)))
            yield next(synthetic)

    def _read(self, index: int) -> tuple[Array, Array, Array]:
        item = read_labelled(*self._pairs[index], self._spacing_um)
        (height, width), zoom = item.image.shape, magnification(item.image.shape, item.spacing_um)
        rows, columns = max(round(height * zoom[0]), 1), max(round(width * zoom[1]), 1)
        nearest = ((np.arange(columns) + 0.5) * width / columns).astype(int)
        below, right = max(_ROWS - rows, 0), max(_COLUMNS - columns, 0)
        image = np.pad(resample(item.image, rows, columns), ((0, below), (0, right)))
        surfaces = (item.rows[:, nearest] + 0.5) * rows / height - 0.5
        return (
            image,
            np.pad(surfaces, ((0, 0), (0, right))),
            np.pad(item.known[:, nearest], ((0, 0), (0, right))),
        )

    def _crop(self, index: int, rng: np.random.Generator) -> Batch:
        image, rows, known = self._scaled(index)
        left = rng.integers(image.shape[1] - _COLUMNS + 1)
        columns = np.arange(left, left + _COLUMNS)[:: rng.choice([1, -1])]
        rows, known = rows[:, columns], known[:, columns]
        seen = rows[known & np.isfinite(rows)]
        middle = rng.choice(seen) if len(seen) else rng.uniform(0, len(image))
        top = int(np.clip(middle - _ROWS * rng.uniform(0.25, 0.75), 0, len(image) - _ROWS))
        inside = (rows - top >= -0.5) & (rows - top < _ROWS - 0.5)
        return Batch(
            image[top : top + _ROWS, columns],
            np.where(inside, rows - top, 0).astype(np.float32),
            np.where(known, inside, -1).astype(np.float32),
        )
