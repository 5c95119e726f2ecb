"""`simbench calibrate check`"""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from simbench.api.errors import InputError
from simbench.api.stereo import Camera
from simbench.formats.calibrations import read_calibration
from simbench.formats.images import write_png
from simbench.formats.pictures import read_picture
from simbench.geometry.vectors import Array
from simbench.perception import dense_stereo
from simbench.perception.dense_stereo import LEAST_MATCHES, DepthMap
from simbench.tools.calibrate import outcome
from simbench.tools.calibrate.outcome import Outcome
from simbench.tools.folders import claim_folder

_FILES = ("rectified.png", "depth.png", "points.csv")
_MOST_BEHIND_PCT, _LEAST_PARALLAX_PX = 10, 0.5


def check_calibration(
    left: str | Path,
    right: str | Path,
    cameras: Sequence[str | Path],
    *,
    unit: str | None = None,
    size: tuple[int, int] | None = None,
    max_error_px: float = 1.5,
    out: str | Path | None = None,
    overwrite: bool = False,
) -> Outcome[DepthMap]:
    """Whether features in a pair of images still fall on the same rectified rows, and its depth."""
    outcome.check_positive(max_error_px=max_error_px)
    found = read_calibration(*cameras, unit=unit, size=size)
    images = _read_image(left, found.left), _read_image(right, found.right)
    if np.array_equal(*images):
        raise InputError(f"{left} and {right} are the same image.")
    ideal = dense_stereo.rectified_cameras(found)
    folder = claim_folder(out, overwrite, _FILES) if out else None
    matches = dense_stereo.match_features(*images, found)
    if folder:
        views = map(
            dense_stereo.rectify, images, (found.left, found.right), (ideal.left, ideal.right)
        )
        write_png(folder / "rectified.png", _draw_pair(list(views), matches, max_error_px))
    if len(matches[0]) < LEAST_MATCHES:
        reason = f"fewer than {LEAST_MATCHES} features match. Use a pair with more texture"
        return Outcome("inconclusive", [reason], {"matches": len(matches[0])})

    across, down = (matches[0] - matches[1]).T
    parallax = across + ideal.right.matrix[0, 2] - ideal.left.matrix[0, 2]
    figures = {
        "epipolar_px": np.median(abs(down)),
        "row_offset_px": np.median(down),
        "behind_cameras_pct": 100 * np.mean(parallax < -_LEAST_PARALLAX_PX),
        "matches": len(down),
    }
    limits = {"epipolar_px": max_error_px, "behind_cameras_pct": _MOST_BEHIND_PCT}
    judged: Outcome = outcome.judge(None, figures, limits)
    if judged.verdict != "pass":
        return judged
    depths = dense_stereo.depth_map(*images, found, matches)
    known = np.isfinite(depths.depth_mm)
    if not known.any():
        return Outcome("inconclusive", ["no pixel gives a depth"], judged.figures)
    figures |= {
        "answered_pct": 100 * known.mean(),
        "median_depth_mm": np.nanmedian(depths.depth_mm),
    }
    if folder:
        write_png(folder / "depth.png", _draw_depth(depths.depth_mm))
        table = np.column_stack([np.argwhere(known)[:, ::-1], depths.points_mm[known]])
        header = "column,row,x_mm,y_mm,z_mm"
        np.savetxt(folder / "points.csv", table, "%d,%d,%.4f,%.4f,%.4f", header=header, comments="")
    return outcome.judge(depths, figures, limits)


def _read_image(path: str | Path, camera: Camera) -> Array:
    image = read_picture(Path(path))
    rows, columns = image.shape[:2]
    if (columns, rows) != camera.size:
        raise InputError(
            f"{path}: is {columns}x{rows}, and the camera was calibrated at "
            f"{camera.size[0]}x{camera.size[1]}."
        )
    return image


def _draw_pair(views: list[Array], matches: tuple[Array, Array], most_px: float) -> Array:
    """Side by side under ruled rows. Features are green if they share a row, and else red."""
    picture = cv2.cvtColor(np.hstack(views), cv2.COLOR_RGB2BGR)
    picture[::32] = picture[::32] // 2 + 80
    for left, right in zip(matches[0], matches[1] + [views[0].shape[1], 0], strict=True):
        colour = (0, 220, 0) if abs(left[1] - right[1]) <= most_px else (0, 0, 255)
        for pixel in (left, right):
            cv2.circle(picture, np.rint(pixel.clip(-99, 1e5)).astype(int).tolist(), 3, colour)
    return picture


def _draw_depth(depth_mm: Array) -> Array:
    near, far = np.nanpercentile(depth_mm, [5, 95])
    levels = 255 * np.nan_to_num((far - depth_mm) / max(far - near, 1e-6)).clip(0, 1)
    picture = cv2.applyColorMap(levels.astype(np.uint8), cv2.COLORMAP_VIRIDIS)
    picture = np.pad(picture * np.isfinite(depth_mm)[..., None], ((0, 24), (0, 0), (0, 0)))
    legend = f"{near:.1f} (yellow) to {far:.1f} (purple) mm; black is unknown"
    cv2.putText(picture, legend, (6, len(picture) - 7), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (255,) * 3)
    return picture
