from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from simbench.cli import options


def export(
    phantom: Annotated[str, Argument(help="A bundled clay phantom, or a .toml file.")],
    out: Annotated[Path, Option(metavar="FILE.stl")],
    seed: options.Seed = 0,
    changes: options.Changes = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the file.")] = False,
) -> None:
    """Write a clay phantom as a watertight STL to print."""
    from simbench.tools.export import export_phantom

    settings = options.parse_changes(changes)
    print(
        f"Wrote {export_phantom(phantom, out, seed=seed, settings=settings, overwrite=overwrite)}"
    )
