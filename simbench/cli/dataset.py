from typing import Annotated

from typer import Argument, Option

from simbench.cli import options


def dataset(
    kind: Annotated[str, Argument(help="surgical or diagnostic B-scans, or vessels.")],
    count: Annotated[int, Option(help="Of images.")],
    out: options.Out,
    seed: options.Seed = 0,
    overwrite: options.Overwrite = False,
) -> None:
    """Write a synthetic set of images with exact labels."""
    from simbench.tools import dataset as tool

    with options.progress_bar() as progress:
        folder = tool.dataset(kind, count, out, seed=seed, overwrite=overwrite, progress=progress)
    print(f"Wrote {count} images to {folder}")
