from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option, echo

from simbench.api.errors import InputError
from simbench.cli import options


def segment(
    files: Annotated[list[Path], Argument(metavar="FILE...", help="B-scans, as image files.")],
    out: options.Out,
    spacing_um: Annotated[
        str | None, Option(metavar="AXIAL,LATERAL", help="Geometric pixel size; guessed if absent.")
    ] = None,
    weights: Annotated[Path | None, Option(help="A network from `simbench train`.")] = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Find the needle and the retina's layers in OCT images."""
    from simbench.tools import segment as tool

    spacing = options.parse_numbers(spacing_um, "--spacing-um", "AXIAL,LATERAL")
    done = tool.segment(files, out, spacing_um=spacing, weights=weights, overwrite=overwrite)
    print(f"Segmented {len(done.tables)} B-scans into {out}")
    for message in done.refused:
        echo(f"error: {message}", err=True)
    if done.refused:
        raise Exit(InputError.exit_status)
