from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, echo

from simbench.api.errors import InputError
from simbench.cli import options


def run(
    scenarios: Annotated[
        list[str], Argument(metavar="SCENARIO...", help="Bundled names, .py files or folders.")
    ],
    seed: options.OwnSeed = None,
    changes: options.Changes = None,
    phantom: options.Phantom = None,
    rig: options.Rig = None,
    perception: options.Plugin = None,
    controller: options.Plugin = None,
    what_if: Annotated[
        bool, Option("--what-if", help="Charge each plug-in its declared budget, unchecked.")
    ] = False,
    out: Annotated[Path | None, Option(metavar="DIR", help="By default, runs/SCENARIO-N.")] = None,
    record: Annotated[
        str | None, Option(help="standard, or full to keep raw images, as a real rig does.")
    ] = None,
    device: options.Device = None,
    overwrite: options.Overwrite = False,
    allow_unqualified: Annotated[
        bool, Option("--allow-unqualified", help="Let a what-if or oracle run pass in junit.xml.")
    ] = False,
    require_qualified: Annotated[
        bool, Option("--require-qualified", help="Exit with 4 on a what-if or oracle pass.")
    ] = False,
    enable_motion: Annotated[
        bool, Option("--enable-motion", help="Let a real robot move.")
    ] = False,
    workers: options.Workers = None,
    timeout_s: options.Timeout = None,
) -> None:
    """Run a scenario, or several, print the scorecard and write the report."""
    from simbench.bench.scenario_files import is_folder
    from simbench.tools.run import new_run_folder

    if allow_unqualified and require_qualified:
        raise InputError("give --allow-unqualified or --require-qualified, not both.")
    several = len(scenarios) > 1 or is_folder(scenarios[0])
    if timeout_s is not None and not several:
        raise InputError("--timeout-s is for several scenarios, or a folder.")
    with nullcontext(out) if out else new_run_folder("all" if several else scenarios[0]) as folder:
        shared = {
            "seed": seed,
            "settings": options.parse_changes(changes, device),
            "phantom": phantom,
            "rig": rig,
            "perception": perception,
            "controller": controller,
            "what_if": what_if,
            "out": folder,
            "record": record,
            "overwrite": overwrite,
            "allow_unqualified": allow_unqualified,
        }
        if several:
            _run_many(scenarios, require_qualified, workers=workers, timeout_s=timeout_s, **shared)
        else:
            _run_one(scenarios[0], require_qualified, enable_motion=enable_motion, **shared)


def _run_one(scenario: str, require_qualified: bool, **chosen: Any) -> None:
    from simbench.bench.result import EXIT_STATUS
    from simbench.report.terminal import scorecard
    from simbench.tools import run as tool

    with _live_view() as show:
        try:
            result = tool.run(scenario, show=show, **chosen)
        except tool.RunInterrupted as interrupt:
            result = interrupt.result
    status, lines = result.exit_status, [f"Report: {chosen['out'] / 'report.html'}"]
    if require_qualified and result.verdict == "pass" and not result.qualified:
        status = EXIT_STATUS["inconclusive"]
        lines.insert(0, "--require-qualified refuses this pass.")
    try:
        options.finish(status, scorecard(result), *lines)
    finally:
        if result.verdict == "error":
            echo(f"error: {result.reasons[0]}", err=True)


def _run_many(scenarios: list[str], require_qualified: bool, **chosen: Any) -> None:
    from simbench.report.runs import runs_card
    from simbench.tools import run_many as tool

    with options.progress_bar() as progress:
        try:
            result = tool.run_many(
                scenarios, require_qualified=require_qualified, progress=progress, **chosen
            )
        except tool.RunsInterrupted as interrupt:
            result = interrupt.result
    options.finish(result.exit_status, runs_card(result), f"Reports: {chosen['out']}")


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
