"""Options that several commands share, and their parsing."""

import contextlib
import re
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Any, NoReturn

from typer import Argument, Exit, Option

from simbench.api.errors import InputError
from simbench.tools.assignments import parse_changes as parse_changes
from simbench.tools.assignments import parse_sweep as parse_sweep

_LOG_EVERY_S, _INCONCLUSIVE = 60, 4
_CONTROL_CODES = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
ScenarioName = Annotated[str, Argument(metavar="SCENARIO", help="A bundled name, or a .py file.")]
Seed = Annotated[int, Option(help="Samples the phantom's and the rig's ranges, and the noise.")]
OwnSeed = Annotated[
    int | None, Option(help="Samples the ranges and the noise. By default the scenario's, or 0.")
]
Changes = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Change a setting; `show` lists them. Repeatable."),
]
Phantom = Annotated[str | None, Option(help="A bundled name, or a .toml file.")]
Rig = Phantom
Plugin = Annotated[str | None, Option(help="A name, file.py:Class or module:Class.")]
Out = Annotated[Path, Option(metavar="DIR", help="The folder to write.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Write into a folder that is in use.")]
Spacing = Annotated[
    str | None, Option(metavar="AXIAL,LATERAL", help="Geometric pixel size; overrides the file's.")
]
Shape = Annotated[
    str | None,
    Option(metavar="BSCANS,DEPTH,ASCANS", help="Of a Cirrus .img that is not a known cube."),
]
Segmenter = Annotated[str, Option(help="A name from `list`, FILE.onnx or file.py:Class.")]
Device = Annotated[str | None, Option(help="For the networks: cpu, cuda or tensorrt.")]
Workers = Annotated[int | None, Option(help="Runs at once; by default one for each core.")]
Timeout = Annotated[
    float | None, Option(help="Then a run has hung. By default 300 s and 20 times duration_s.")
]
AllowUnqualified = Annotated[
    bool, Option("--allow-unqualified/--require-qualified", help="Let what-if or oracle runs pass.")
]
RequireQualified = Annotated[
    bool, Option("--require-qualified", help="Exit with 4 on a pass that is not qualified.")
]
GreenIfUnqualified = Annotated[
    bool, Option("--allow-unqualified", help="Let a run that is not qualified pass in junit.xml.")
]
WhatIf = Annotated[
    bool, Option("--what-if", help="Charge each plug-in its declared budget, unchecked.")
]
FirstSeed = Annotated[int | None, Option(help="The first; by default the scenario's, or 0.")]
Cluster = Annotated[
    str | None, Option(metavar="ADDRESS", help="A Dask scheduler, or its scheduler file.")
]
RunFolder = Annotated[Path | None, Option(metavar="DIR", help="By default, runs/SCENARIO-N.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]


def parse_shape(text: str | None) -> tuple[int, ...] | None:
    sizes = parse_numbers(text, "--shape", "BSCANS,DEPTH,ASCANS")
    if sizes is not None and not all(size.is_integer() for size in sizes):
        raise InputError(f"--shape needs whole numbers, got '{text}'.")
    return sizes and tuple(map(int, sizes))


def parse_numbers(text: str | None, option: str, form: str) -> Any:
    """Comma-separated numbers, as many as `form` names."""
    if text is None:
        return None
    with contextlib.suppress(ValueError):
        numbers = tuple(float(part) for part in text.split(","))
        if len(numbers) == len(form.split(",")):
            return numbers
    raise InputError(f"{option} needs {form}, with a point for decimals, got '{text}'.")


def inert(text: str) -> str:
    """An escape code in a user's message could repaint the verdict above it."""
    return _CONTROL_CODES.sub("?", text)


def print_error(message: object) -> None:
    print(inert(f"error: {message}"), file=sys.stderr)


def print_rich(*things: Any) -> None:
    from rich.console import Console, Group
    from rich.segment import Segment, Segments

    console = Console(markup=False, emoji=False, highlight=False)
    # A log or a pipe has no width to fold names and numbers to.
    if not console.is_terminal:
        console.width = 1000
    pieces = [Segment(inert(each.text), each.style) for each in console.render(Group(*things))]
    with console.capture() as captured:
        console.print(Segments(pieces), crop=False)
    print("\n".join(line.rstrip() for line in captured.get().splitlines()), flush=True)


def finish(exit_status: int, *things: Any) -> NoReturn:
    with contextlib.suppress(BrokenPipeError):  # a closed pipe must not change the verdict
        print_rich(*things)
    raise Exit(exit_status)


def gated_status(result: Any, require_qualified: bool) -> int:
    refused = require_qualified and result.verdict == "pass" and not result.qualified
    return _INCONCLUSIVE if refused else result.exit_status


def finish_run(result: Any, folder: Path, require_qualified: bool = False) -> NoReturn:
    from simbench.report.terminal import scorecard

    status = gated_status(result, require_qualified)
    refusal = ["--require-qualified refuses this pass."] * (status != result.exit_status)
    try:
        finish(status, scorecard(result), *refusal, f"Report: {folder / 'report.html'}")
    finally:
        if result.verdict == "error":
            print_error(result.reasons[0])


@contextlib.contextmanager
def progress_bar() -> Iterator[Callable[[str, int, int], None]]:
    """Yields a function of (what, done, total), which draws on standard error."""
    from rich.console import Console
    from rich.progress import Progress

    console, logged_at = Console(stderr=True), time.monotonic()

    def show(what: str, done: int, total: int) -> None:
        nonlocal logged_at
        progress.update(task, description=what, completed=done, total=total)
        # A log has no bar, and some CI servers end a job that stays silent.
        if not console.is_terminal and time.monotonic() > logged_at + _LOG_EVERY_S:
            logged_at = time.monotonic()
            console.print(f"{what}: {done} of {total}", markup=False, highlight=False)

    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        task = progress.add_task("")
        yield show
