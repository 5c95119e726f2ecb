"""Options that several commands share, and their parsing."""

import contextlib
import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from simbench.api.errors import InputError

ScenarioName = Annotated[str, Argument(metavar="SCENARIO", help="A bundled name, or a .py file.")]
Seed = Annotated[int, Option(help="Samples the phantom's and the rig's ranges, and the noise.")]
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
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]


def parse_shape(text: str | None) -> tuple[int, ...] | None:
    sizes = parse_numbers(text, "--shape", "BSCANS,DEPTH,ASCANS")
    if sizes is not None and not all(size.is_integer() for size in sizes):
        raise InputError(f"--shape needs whole numbers, got '{text}'.")
    return sizes and tuple(map(int, sizes))


def parse_changes(changes: list[str] | None, device: str | None = None) -> dict[str, Any]:
    """Values are JSON where they parse as it (3, true, [1, 2]), and text otherwise."""
    settings = {"perception.device": device} if device else {}
    for change in changes or []:
        key, equals, text = (part.strip() for part in change.partition("="))
        if not (key and equals):
            raise InputError(f"--set needs KEY=VALUE, got '{change}'.")
        try:
            settings[key] = json.loads(text)
        except ValueError:
            settings[key] = text
    return settings


def parse_numbers(text: str | None, option: str, form: str) -> Any:
    """Comma-separated numbers, as many as `form` names."""
    if text is None:
        return None
    with contextlib.suppress(ValueError):
        numbers = tuple(float(part) for part in text.split(","))
        if len(numbers) == len(form.split(",")):
            return numbers
    raise InputError(f"{option} needs {form}, with a point for decimals, got '{text}'.")


def print_rich(*things: Any) -> None:
    from rich.console import Console

    console = Console(markup=False, emoji=False, highlight=False)
    # A log or a pipe has no width to fold names and numbers to.
    if not console.is_terminal:
        console.width = 1000
    with console.capture() as captured:
        console.print(*things, sep="\n")
    print("\n".join(line.rstrip() for line in captured.get().splitlines()), flush=True)


@contextlib.contextmanager
def progress_bar() -> Iterator[Callable[[str, int, int], None]]:
    """Yields a function of (what, done, total), which draws on standard error."""
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        task = progress.add_task("")
        yield lambda what, done, total: progress.update(
            task, description=what, completed=done, total=total
        )
