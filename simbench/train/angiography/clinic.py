"""The eyes that both shadow finders learn from, as en-face maps with their truth."""

import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from simbench.api.angiography import EnFace
from simbench.bench.angiography.eyes import Subject, Truth
from simbench.bench.catalog import locate, read_description
from simbench.formats.toml import Tree
from simbench.perception.angiography.en_face import project
from simbench.world.occluders import Occluders

EYES = 75


class Scan(NamedTuple):
    view: EnFace
    truth: Truth


class Visit(NamedTuple):
    """One eye's scans."""

    diseased: bool
    clear: list[Scan]  # two of a healthy eye, and one of a diseased one
    shaded: list[Scan]  # the first of a healthy eye has occluders and no filter


def usual_trees(eye: int) -> dict[str, Tree]:
    names = {"phantom": "vascular-macula", "rig": "sim-octa-6mm" if eye % 4 == 3 else "sim-octa"}
    return {kind: read_description(kind, locate(kind, name)) for kind, name in names.items()}


def visit(eye: int, seed: int, trees: dict[str, Tree], folder: Path) -> Visit:
    """Two eyes in three are diseased. Scans are kept in `folder`, so that a run can resume."""
    diseased, rng = eye % 3 > 0, np.random.default_rng([seed, eye, 7])
    subject = Subject(trees, int(rng.integers(2**62)), diseased)
    own, density = subject.occluders, rng.uniform(0.1, 0.7)
    certain = own.model_copy(update={"floaters": own.floaters.model_copy(update={"chance": 1})})
    shaded = [certain, Occluders(filter_density=density)]
    if diseased:
        shaded = [certain.model_copy(update={"filter_density": density / 2 * (eye % 3 == 2)})]

    def take(number: int, occluders: Occluders) -> Scan:
        path = folder / f"{seed}-{eye}-{number}.npz"
        if not path.exists():
            scan, truth = subject.scan(occluders, number)
            maps = {f"true_{name}": value for name, value in truth._asdict().items()}
            np.savez(path.with_suffix(".part.npz"), **vars(project(scan)), **maps)
            path.with_suffix(".part.npz").replace(path)
        with np.load(path) as kept:
            view = EnFace(*(kept[field.name] for field in dataclasses.fields(EnFace)))
            return Scan(view, Truth(*(kept[f"true_{name}"] for name in Truth._fields)))

    clear = [Occluders()] * (1 if diseased else 2)
    scans = [take(*each) for each in enumerate(clear + shaded)]
    return Visit(diseased, scans[: len(clear)], scans[len(clear) :])


def visits(
    count: int, seed: int, folder: Path, progress: Callable[[str, int, int], None]
) -> list[Visit]:
    folder.mkdir(exist_ok=True)
    done = []
    for eye in range(count):
        progress("eyes", eye, count)
        done.append(visit(eye, seed, usual_trees(eye), folder))
    return done
