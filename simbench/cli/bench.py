from pathlib import Path
from typing import Annotated

from typer import Option

from simbench.cli import options


def bench(
    only: Annotated[
        list[str] | None,
        Option(
            metavar="PART",
            help="A name from docs/results.md, or summary to measure nothing. Repeatable.",
        ),
    ] = None,
    seeds: Annotated[int, Option(help="For each eye; vessels takes a quarter.")] = 100,
    data: Annotated[
        Path | None, Option(metavar="DIR", envvar="SIMBENCH_DATA", help="The real scans.")
    ] = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Write PART.json files and a README.md here.")
    ] = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Measure speed and accuracy against the project's targets."""
    from rich.table import Table

    from simbench.tools.benchmark import benchmark

    with options.progress_bar() as advance:
        parts = benchmark(
            only, seeds=seeds, data=data, out=out, overwrite=overwrite, progress=advance
        )
    table = Table("part", "what", "measured", "target", "", box=None, pad_edge=False)
    for part, figures in parts.items():
        for figure in figures:
            table.add_row(part, *figure.cells())
    if parts:
        options.print_rich(table)
    if out:
        print(f"Summary: {out / 'README.md'}")
