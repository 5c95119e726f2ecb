from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Annotated, Any

from typer import Exit, Option, echo

from simbench.cli import options


def run(
    scenario: options.ScenarioName,
    seed: options.Seed = 0,
    changes: options.Changes = None,
    phantom: options.Phantom = None,
    rig: options.Rig = None,
    perception: options.Plugin = None,
    controller: options.Plugin = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="By default, runs/SCENARIO-N.")] = None,
    record: Annotated[
        str | None, Option(help="standard, or full to keep raw images, as a real rig does.")
    ] = None,
    device: options.Device = None,
    overwrite: options.Overwrite = False,
    allow_unqualified: Annotated[
        bool, Option("--allow-unqualified", help="Let a what-if or oracle run pass in junit.xml.")
    ] = False,
    enable_motion: Annotated[
        bool, Option("--enable-motion", help="Let a real robot move.")
    ] = False,
) -> None:
    """Run a scenario, print its scorecard and write its report."""
    from simbench.report.terminal import scorecard
    from simbench.tools import run as tool

    with nullcontext(out) if out else tool.new_run_folder(scenario) as folder, _live_view() as show:
        try:
            result = tool.run(
                scenario,
                seed=seed,
                settings=options.parse_changes(changes, device),
                phantom=phantom,
                rig=rig,
                perception=perception,
                controller=controller,
                out=folder,
                record=record,
                overwrite=overwrite,
                allow_unqualified=allow_unqualified,
                enable_motion=enable_motion,
                show=show,
            )
        except tool.RunInterrupted as interrupt:
            result = interrupt.result
    with suppress(BrokenPipeError):  # a closed pipe must not change the verdict
        options.print_rich(scorecard(result), f"Report: {folder / 'report.html'}")
    if result.verdict == "error":
        echo(f"error: {result.reasons[0]}", err=True)
    raise Exit(result.exit_status)


@contextmanager
def _live_view() -> Iterator[Callable[[Any], None] | None]:
    """On a terminal. It starts with the first figures, and has no thread to disturb a fork."""
    from rich.console import Console
    from rich.live import Live

    from simbench.report.live import live_view

    live = Live(console=Console(stderr=True), auto_refresh=False, transient=True)

    def show(figures: Any) -> None:
        live.start()
        live.update(live_view(figures), refresh=True)

    try:
        yield show if live.console.is_terminal else None
    finally:
        live.stop()
