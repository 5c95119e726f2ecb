from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Annotated, Any

from typer import Argument, Option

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
    what_if: options.WhatIf = False,
    out: options.RunFolder = None,
    record: Annotated[
        str | None, Option(help="standard, or full to keep raw images, as a real rig does.")
    ] = None,
    device: options.Device = None,
    overwrite: options.Overwrite = False,
    allow_unqualified: options.GreenIfUnqualified = False,
    require_qualified: options.RequireQualified = False,
    enable_motion: Annotated[
        bool, Option("--enable-motion", help="Let a real robot move.")
    ] = False,
    workers: options.Workers = None,
    timeout_s: options.Timeout = None,
) -> None:
    """Run a scenario, or several, print the scorecard and write the report."""
    from simbench.bench.scenario_files import is_folder
    from simbench.tools.run_folder import new_run_folder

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
    from simbench.tools import run as tool

    with _live_view() as show:
        try:
            result = tool.run(scenario, show=show, **chosen)
        except tool.Interrupted as interrupt:
            result = interrupt.result
    options.finish_run(result, chosen["out"], require_qualified)


def _run_many(scenarios: list[str], require_qualified: bool, **chosen: Any) -> None:
    from simbench.report.runs import runs_card
    from simbench.tools import run_many as tool

    with options.progress_bar() as progress:
        try:
            result = tool.run_many(
                scenarios, require_qualified=require_qualified, progress=progress, **chosen
            )
        except tool.Interrupted as interrupt:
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
