"""`simbench export`"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from simbench.api.errors import InputError
from simbench.formats.meshes import write_stl, zero_surface
from simbench.tools.clay import staged_clay
from simbench.world.clay.shapes import Shape
from simbench.world.clay.solids import PRINT_CELL_MM, printable


def export_phantom(
    phantom: str | Path,
    out: str | Path,
    *,
    seed: int = 0,
    settings: Mapping[str, Any] | None = None,
    overwrite: bool = False,
) -> Path:
    """Write a clay phantom as one watertight STL, in mm, on a plate whose top is z = 0."""
    path = Path(out)
    if path.suffix.lower() != ".stl":
        raise InputError(f"{path}: --out must be an .stl file.")
    if path.exists() and not overwrite:
        raise InputError(f"{path} exists. Choose another --out, or pass --overwrite.")
    body = staged_clay(phantom, None, seed, settings).world.body
    if not body.vessels:
        raise InputError("this phantom is a scan already. Print its own mesh.")
    distances, origin = printable(Shape(body.mesh, body.grain_mm, body.vessels))
    path.parent.mkdir(parents=True, exist_ok=True)
    write_stl(path, zero_surface(distances, origin, PRINT_CELL_MM))
    return path
