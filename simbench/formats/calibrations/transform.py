"""A rigid transform as TOML: `rotation`, by rows, and `translation_mm`."""

from pathlib import Path

import numpy as np

from simbench.api.errors import InputError, unknown_name
from simbench.formats.calibrations import parts
from simbench.formats.toml import read_toml
from simbench.geometry.transforms import Transform

_SHAPES = {"rotation": (3, 3), "translation_mm": (3,)}


def read_transform(path: str | Path) -> Transform:
    fields = read_toml(Path(path))
    try:
        for key in sorted(fields.keys() - _SHAPES.keys()):
            raise unknown_name("key", key, _SHAPES)
        arrays = []
        for key, shape in _SHAPES.items():
            cells = np.array(fields.get(key), object)
            if cells.shape != shape or any(type(c) not in (int, float) for c in cells.flat):
                raise InputError(f"{key} must be {' rows of '.join(map(str, shape))} numbers.")
            arrays.append(parts.numbers({key: list(cells.flat)}, key, cells.size))
        return Transform(parts.rotation(arrays[0], "rotation"), arrays[1])
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def write_transform(path: str | Path, transform: Transform, name: str) -> None:
    """`name`, such as oct_from_robot, goes into a comment."""
    rows = "".join(f"    {row},\n" for row in transform.rotation.tolist())
    Path(path).write_text(
        f"# {name}: a point p goes to rotation @ p + translation_mm\n"
        f"rotation = [\n{rows}]\ntranslation_mm = {transform.translation_mm.tolist()}\n",
        encoding="utf-8",
    )
