from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, echo

from simbench.api.errors import InputError
from simbench.cli import options


def segment(
    files: Annotated[list[Path], Argument(metavar="FILE...", help="Images, volumes or folders.")],
    out: options.Out,
    spacing_um: options.Spacing = None,
    shape: options.Shape = None,
    perception: options.Segmenter = "fast",
    changes: options.Changes = None,
    device: options.Device = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Find the needle and the retina's layers in OCT scans."""
    from simbench.tools import segment as tool

    with options.progress_bar() as progress:
        done = tool.segment(
            files,
            out,
            spacing_um=options.parse_numbers(spacing_um, "--spacing-um", "AXIAL,LATERAL"),
            shape=options.parse_shape(shape),
            perception=perception,
            settings=options.parse_changes(changes, device),
            overwrite=overwrite,
            progress=progress,
        )
    if done.tables:
        print(f"Segmented {len(done.tables)} B-scans into {out}")
    for message in done.refused:
        echo(f"error: {message}", err=True)
    if done.refused:
        raise Exit(InputError.exit_status)
