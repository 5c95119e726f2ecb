import json
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option, Typer

from simbench.api.errors import InputError
from simbench.cli import options

if TYPE_CHECKING:
    from simbench.tools.calibrate import Outcome

app = Typer(
    help="Calibrate cameras, a tracker, an OCT or a delay. A fit that breaks a limit exits with 1.",
    no_args_is_help=True,
    rich_markup_mode=None,
)

_CAMERAS = "A stereo calibration. Give it twice for two files, the left camera's first."
Out = Annotated[Path | None, Option(metavar="FILE", help="Written only if the fit passes.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace an output that exists.")]
Unit = Annotated[str | None, Option(help="um, mm, cm or m, if the calibration does not say.")]
Size = Annotated[
    str | None, Option(metavar="COLUMNSxROWS", help="Of the images, if no calibration says.")
]
MaxPixels = Annotated[float, Option(help="The limit on the RMS reprojection error.")]
MaxMillimetres = Annotated[float, Option(help="The limit on sigma_mm, the held-out error.")]


@app.command()
def stereo(
    folder: Annotated[Path, Argument(metavar="DIR", help="Pairs, as left01.png and right01.png.")],
    board: Annotated[str, Option(metavar="COLUMNSxROWS", help="Inner corners, such as 9x6.")],
    square_mm: Annotated[float, Option(help="The side of one square.")],
    max_error_px: MaxPixels = 1.0,
    out: Out = None,
    overwrite: Overwrite = False,
    as_json: options.AsJson = False,
) -> None:
    """Calibrate a stereo pair from images of a chessboard."""
    from simbench.tools.calibrate import calibrate_stereo

    corners = _parse_sides(board, "--board")
    found = calibrate_stereo(
        folder, corners, square_mm, max_error_px=max_error_px, out=out, overwrite=overwrite
    )
    _finish(found, as_json, out)


@app.command()
def tracker(
    table: Annotated[Path, Argument(help="Rows of x y z, left column and row, right likewise.")],
    cameras: Annotated[list[Path] | None, Option(metavar="FILE", help=_CAMERAS)] = None,
    size: Size = None,
    unit: Unit = None,
    tracker_unit: Annotated[str, Option(help="Of the table's x y z.")] = "mm",
    max_error_px: MaxPixels = 2.0,
    max_error_mm: MaxMillimetres = 0.5,
    out: Out = None,
    overwrite: Overwrite = False,
    as_json: options.AsJson = False,
) -> None:
    """Find the cameras in the tracker's frame, from sightings of the tip."""
    from simbench.tools.calibrate import calibrate_tracker

    found = calibrate_tracker(
        table,
        cameras=cameras or (),
        size=_parse_size(size),
        unit=unit,
        tracker_unit=tracker_unit,
        max_error_px=max_error_px,
        max_error_mm=max_error_mm,
        out=out,
        overwrite=overwrite,
    )
    _finish(found, as_json, out)


@app.command("oct")
def oct_from_robot(
    table: Annotated[Path, Argument(help="Rows of the robot's x y z, then the OCT's, in mm.")],
    max_error_mm: MaxMillimetres = 0.05,
    out: Out = None,
    overwrite: Overwrite = False,
    as_json: options.AsJson = False,
) -> None:
    """Find oct_from_robot, from sightings of the tip."""
    from simbench.tools.calibrate import calibrate_oct

    found = calibrate_oct(table, max_error_mm=max_error_mm, out=out, overwrite=overwrite)
    _finish(found, as_json, out)


@app.command()
def delay(
    first: Annotated[Path, Argument(help="Rows of a time in seconds, then 1 to 6 positions.")],
    second: Annotated[Path, Argument(help="The same motion, at any rate and in any frame.")],
    max_error_ms: Annotated[float, Option(help="The limit on the standard error.")] = 5.0,
    as_json: options.AsJson = False,
) -> None:
    """Find how far the second stream lags the first."""
    from simbench.tools.calibrate import calibrate_delay

    _finish(calibrate_delay(first, second, max_error_ms=max_error_ms), as_json)


@app.command()
def check(
    left: Annotated[Path, Argument(help="The left camera's image.")],
    right: Annotated[Path, Argument(help="The right camera's, of the same moment.")],
    cameras: Annotated[list[Path], Option(metavar="FILE", help=_CAMERAS)],
    size: Size = None,
    unit: Unit = None,
    max_error_px: Annotated[float, Option(help="The limit on the median epipolar error.")] = 1.5,
    out: Annotated[Path | None, Option(metavar="DIR", help="For pictures and points.")] = None,
    overwrite: options.Overwrite = False,
    as_json: options.AsJson = False,
) -> None:
    """Test a calibration on a pair of images, and give their depth."""
    from simbench.tools.calibrate import check_calibration

    found = check_calibration(
        left,
        right,
        cameras,
        unit=unit,
        size=_parse_size(size),
        max_error_px=max_error_px,
        out=out,
        overwrite=overwrite,
    )
    _finish(found, as_json)


@app.command()
def convert(
    cameras: Annotated[list[Path], Argument(metavar="FILE...", help="One file, or two.")],
    out: Annotated[Path, Option(help="A file, or for ros a folder.")],
    to: Annotated[str, Option(help="opencv, ros or matrices.")] = "opencv",
    size: Size = None,
    unit: Unit = None,
    overwrite: Overwrite = False,
    as_json: options.AsJson = False,
) -> None:
    """Write a stereo calibration in another format."""
    from simbench.tools.calibrate import convert_calibration

    found = convert_calibration(
        cameras, out, to=to, unit=unit, size=_parse_size(size), overwrite=overwrite
    )
    _finish(found, as_json, out)


def _parse_sides(text: str, option: str) -> tuple[int, int]:
    sides = re.fullmatch(r"\s*([1-9]\d{0,3})\s*[xX×,]\s*([1-9]\d{0,3})\s*", text)
    if not sides:
        raise InputError(f"{option} needs COLUMNSxROWS, from 1 to 9999 each, got '{text}'.")
    return int(sides[1]), int(sides[2])


def _parse_size(text: str | None) -> tuple[int, int] | None:
    return None if text is None else _parse_sides(text, "--size")


def _finish(found: "Outcome", as_json: bool, out: Path | None = None) -> None:
    written = str(out) if out and found.verdict == "pass" else None
    if as_json:
        verdict = {"verdict": found.verdict, "reasons": found.reasons, "written": written}
        print(json.dumps(verdict | found.figures))
    else:
        for name, value in found.figures.items():
            if value != []:
                print(f"{name}: {'unknown' if value is None else value}")
        note = f"Wrote {written}." if written else f"{out} was not written." if out else ""
        reasons = "".join(f": {reason}" for reason in ["; ".join(found.reasons)] if reason)
        print(f"{found.verdict.upper()}{reasons}. {note}".rstrip())
    raise Exit({"pass": 0, "fail": 1, "inconclusive": 4}[found.verdict])
