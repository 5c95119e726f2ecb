"""A stereo pair of cameras, from views of a chessboard."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np

from simbench.api.errors import InputError
from simbench.api.stereo import Camera, StereoCalibration
from simbench.geometry.vectors import Array

LEAST_PAIRS = 5
_LEAST_TILT_DEG = 10
_OUTLIER_MEDIANS, _HARMLESS_PX = 3, 0.5
_CONVERGED = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 100, 1e-6)

View = tuple[Array, Array]  # the corners (row, column, 2) in the left and the right image


class BoardFit(NamedTuple):
    calibration: StereoCalibration
    kept: Array
    errors_px: Array  # RMS of each view that was kept
    focal_doubt: float  # the larger standard error of a focal length, as a share of it


def find_corners(grey: Array, board: tuple[int, int]) -> Array | None:
    """The inner corners (row, column, 2), or None unless the whole board is seen."""
    found, corners = cv2.findChessboardCorners(grey, board)
    if not found:
        return None
    grid = corners.reshape(board[1], board[0], 2)
    # A window that reaches the next corner is pulled toward it.
    pitch = min(np.linalg.norm(np.diff(grid, axis=axis), axis=2).min() for axis in (0, 1))
    half = int(np.clip(pitch / 4, 2, 15))
    return cv2.cornerSubPix(grey, corners, (half, half), (-1, -1), _CONVERGED).reshape(grid.shape)


def same_way_round(left: Array, right: Array) -> Array:
    """`right`, numbered from the same corner as `left`: a board can look alike when turned."""
    turns = [np.rot90(right, quarter) for quarter in range(4)]
    return max(
        (turned for turned in turns if turned.shape == left.shape),
        key=lambda turned: np.sum(turned * (left - left.mean((0, 1)))),
    )


def fit_stereo(views: Sequence[View], square_mm: float, size: tuple[int, int]) -> BoardFit:
    """OpenCV's model with 5 distortion terms. Pairs that disagree with the rest are set aside."""
    views = [(left, same_way_round(left, right)) for left, right in views]
    kept = np.ones(len(views), bool)
    while True:
        if kept.sum() < LEAST_PAIRS:
            raise InputError(
                f"{LEAST_PAIRS} pairs or more must show the whole board in both images, "
                f"and {kept.sum()} do. --board counts the inner corners, not the squares."
            )
        chosen = np.flatnonzero(kept)
        try:
            calibration, errors, doubt = _fit([views[i] for i in chosen], square_mm, size)
        except cv2.error:
            raise InputError("these views determine no camera. Tilt the board more.") from None
        ordinary = errors.max() <= max(_OUTLIER_MEDIANS * np.median(errors), _HARMLESS_PX)
        if ordinary or kept.sum() == LEAST_PAIRS:
            return BoardFit(calibration, kept, errors, doubt)
        kept[chosen[errors.argmax()]] = False


def _fit(
    views: Sequence[View], square_mm: float, size: tuple[int, int]
) -> tuple[StereoCalibration, Array, float]:
    rows, columns = np.indices(views[0][0].shape[:2]).reshape(2, -1)
    board = np.column_stack([columns, rows, 0 * rows]).astype(np.float32)  # in squares
    boards, unknown = [board] * len(views), None
    pixels = [[view[side].reshape(-1, 2).astype(np.float32) for view in views] for side in (0, 1)]
    lenses: list[Any] = []
    doubts = []
    for corners in pixels:
        alone = cv2.calibrateCameraExtended(boards, corners, size, unknown, unknown)  # type: ignore[call-overload]
        _, matrix, terms, turns, _, deviations, *_ = alone
        _check_tilt(turns)
        lenses += [matrix, terms]
        doubts.append(deviations.flat[0] / matrix[0, 0])
    both = cv2.stereoCalibrateExtended(  # type: ignore[call-overload]
        boards,
        *pixels,
        *lenses,
        size,
        unknown,
        unknown,
        flags=cv2.CALIB_USE_INTRINSIC_GUESS,
        criteria=_CONVERGED,
    )
    _, m1, d1, m2, d2, rotation, shift, *_, errors = both
    calibration = StereoCalibration(
        Camera(size, m1, d1.ravel(), np.eye(3), np.zeros(3)),
        Camera(size, m2, d2.ravel(), rotation, square_mm * shift.ravel()),
        "left",
    )
    return calibration, np.sqrt(np.mean(errors**2, axis=1)), float(np.max(doubts))


def _check_tilt(turns: Sequence[Array]) -> None:
    """Parallel boards fit any focal length, with a small residual."""
    normals = np.array([cv2.Rodrigues(turn)[0][:, 2] for turn in turns])
    if abs(normals @ normals.T).min() > np.cos(np.radians(_LEAST_TILT_DEG)):
        raise InputError(
            "the board faces the same way in every view, which leaves the focal length open. "
            "Tilt it by 20 degrees or more, in several directions."
        )
