from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from simbench.cli import options


def compare(
    baseline: Annotated[Path, Argument(help="The earlier campaign's folder.")],
    candidate: Annotated[Path, Argument(help="A campaign on the same seeds.")],
    ignore: Annotated[
        list[str] | None, Option(metavar="METRIC", help="Do not test this one. Repeatable.")
    ] = None,
    tolerance_pct: Annotated[
        float, Option(help="A metric's mean may worsen by this share of the baseline's.")
    ] = 0.0,
    allow_different: Annotated[
        bool, Option("--allow-different", help="Pass even if the world or the limits differ.")
    ] = False,
    allow_unqualified: options.AllowUnqualified = False,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Write compare.json and junit.xml there.")
    ] = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Pair two campaigns by seed, and exit with 1 if the second is significantly worse."""
    from simbench.report.comparison import comparison_card
    from simbench.tools import compare as tool

    result = tool.compare(
        baseline,
        candidate,
        ignore=ignore or (),
        tolerance_pct=tolerance_pct,
        allow_different=allow_different,
        allow_unqualified=allow_unqualified,
        out=out,
        overwrite=overwrite,
    )
    options.finish(result.exit_status, comparison_card(result))
