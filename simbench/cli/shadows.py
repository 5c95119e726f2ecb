from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from simbench.cli import options


def shadows(
    structure: Annotated[Path, Argument(help="The reflectance volume, on a log scale.")],
    flow: Annotated[Path, Argument(help="The angiography volume of the same scan.")],
    out: options.Out,
    spacing_um: Annotated[
        str | None,
        Option(metavar="AXIAL,LATERAL,BETWEEN", help="Geometric voxel size; overrides the file's."),
    ] = None,
    range_db: Annotated[float, Option(help="Of the structure, from black to white.")] = 56,
    healthy: Annotated[
        Path | None,
        Option(metavar="DIR", help="Build reference maps from these clear scans of healthy eyes."),
    ] = None,
    reference: Annotated[
        Path | None, Option(metavar="FILE", help="The reference.npz that --healthy wrote.")
    ] = None,
    shape: options.Shape = None,
    perception: Annotated[str, Option(help="fast, paper or file.py:Class.")] = "fast",
    changes: options.Changes = None,
    device: options.Device = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Find shadows in an OCT angiogram, and measure perfusion outside them."""
    from simbench.tools import shadows as tool

    with options.progress_bar() as progress:
        found = tool.shadows(
            structure,
            flow,
            out,
            spacing_um=options.parse_numbers(spacing_um, "--spacing-um", "AXIAL,LATERAL,BETWEEN"),
            range_db=range_db,
            healthy=healthy,
            reference=reference,
            shape=options.parse_shape(shape),
            perception=perception,
            settings=options.parse_changes(changes, device),
            overwrite=overwrite,
            progress=progress,
        )
    print(*tool.summary(found.perfusion), f"Wrote {out}", sep="\n")
    if found.perfusion.discard:
        raise Exit(1)
