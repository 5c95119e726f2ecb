"""`simbench calibrate stereo`"""

import re
from pathlib import Path

import cv2
import numpy as np

from simbench.api.errors import InputError
from simbench.api.stereo import StereoCalibration
from simbench.formats.calibrations import write_calibration
from simbench.formats.calibrations.parts import check_order
from simbench.formats.listing import images_under
from simbench.formats.pictures import read_picture
from simbench.perception.calibration.chessboard import find_corners, fit_stereo
from simbench.perception.calibration.consensus import rms
from simbench.tools.calibrate import outcome
from simbench.tools.calibrate.outcome import Outcome

_SIDE = re.compile("left|right", re.IGNORECASE)
_MOST_FOCAL_SIGMA_PCT = 5
MOST_PAIRS = 60  # OpenCV's time grows with the cube of their count


def calibrate_stereo(
    folder: str | Path,
    board: tuple[int, int],
    square_mm: float,
    *,
    max_error_px: float = 1.0,
    out: str | Path | None = None,
    overwrite: bool = False,
) -> Outcome[StereoCalibration]:
    """Calibrate from chessboard images whose paths differ only in "left" and "right".

    `board` counts the inner corners along each side.
    """
    outcome.check_positive(square_mm=square_mm, max_error_px=max_error_px)
    if not all(3 <= corners <= 100 for corners in board):
        raise InputError(f"--board needs 3 to 100 inner corners a side, got {board}.")
    outcome.check_free(out, overwrite)
    pairs, unpaired = _pair_images(Path(folder))
    views, no_board, size = {}, [], (0, 0)
    for pair in pairs:
        corners = []
        for name in pair:
            grey = cv2.cvtColor(read_picture(Path(folder, name)), cv2.COLOR_RGB2GRAY)
            if size not in ((0, 0), grey.shape[::-1]):
                raise InputError(f"{Path(folder, name)}: differs in size from {pairs[0][0]}.")
            size = grey.shape[1], grey.shape[0]
            if (found := find_corners(grey, board)) is None:
                no_board.append(name)
            else:
                corners.append(found)
        if len(corners) == 2:
            views[pair[0]] = corners[0], corners[1]

    names = list(views)
    spread = np.linspace(0, len(names) - 1, min(len(names), MOST_PAIRS)).round().astype(int)
    chosen = [names[index] for index in spread]
    fit = fit_stereo([views[name] for name in chosen], square_mm, size)
    left, right = fit.calibration.left, fit.calibration.right
    if rms(fit.errors_px) <= max_error_px:
        check_order(fit.calibration, "Exchange the images' names.")
    figures = {
        "rms_px": rms(fit.errors_px),
        "worst_pair_px": fit.errors_px.max(),
        "baseline_mm": np.linalg.norm(right.centre_mm),
        "left_focal_px": left.matrix[0, 0],
        "right_focal_px": right.matrix[0, 0],
        "focal_sigma_pct": 100 * fit.focal_doubt,
        "pairs_found": len(views),
        "pairs_used": int(fit.kept.sum()),
        "set_aside_pct": 100 * np.mean(~fit.kept),
        "set_aside": [name for name, kept in zip(chosen, fit.kept, strict=True) if not kept],
        "no_board": no_board,
        "unpaired": unpaired,
    }
    limits = {
        "rms_px": max_error_px,
        "focal_sigma_pct": _MOST_FOCAL_SIGMA_PCT,
        "set_aside_pct": outcome.MOST_SET_ASIDE_PCT,
    }
    return outcome.judge(fit.calibration, figures, limits, out, write_calibration)


def _pair_images(folder: Path) -> tuple[list[tuple[str, str]], list[str]]:
    """The (left, right) names under `folder`, and the names of images without a partner."""
    if not folder.is_dir():
        raise InputError(f"{folder}: not a folder.")
    names = [path.relative_to(folder).as_posix() for path in images_under(folder)]
    by_lower = {name.lower(): name for name in names}
    pairs = []
    for name in names:
        partner = by_lower.get(_SIDE.sub("right", name).lower(), name)
        if partner != name and "left" in name.lower():
            pairs.append((name, partner))
    if not pairs:
        raise InputError(
            f"{folder}: holds no pairs of images. Name them as left01.png and right01.png, "
            "or as left/01.png and right/01.png."
        )
    paired = {name for pair in pairs for name in pair}
    return pairs, [name for name in names if name not in paired]
