from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from simbench.cli import options

Run = Annotated[Path, Argument(metavar="DIR", help="An injection's folder, with a full record.")]


def label(run: Run, out: options.Out, overwrite: options.Overwrite = False) -> None:
    """Write a recorded injection's frames, to be labelled for `score`."""
    from simbench.tools import score as tool

    print(f"Wrote {tool.label(run, out, overwrite=overwrite)}. Fill in its labels.csv.")


def score(
    run: Run,
    labels: Annotated[Path, Option(metavar="FILE", help="frame, tip_row, ilm_row, rpe_row.")],
    out: options.Out,
    overwrite: options.Overwrite = False,
) -> None:
    """Give a recorded injection its verdict, from labelled frames."""
    from simbench.report.terminal import scorecard
    from simbench.tools import score as tool

    result = tool.score(run, labels, out, overwrite=overwrite)
    options.print_rich(scorecard(result), f"Report: {out / 'report.html'}")
    raise Exit(result.exit_status)
