"""Matches small slanted windows of the clay's grain between the rectified views."""

import math
from typing import Any, NamedTuple

import numpy as np

from simbench.geometry.compiled import kernel
from simbench.geometry.vectors import Array

CELL_PX, WINDOW_PX = 12, 16
_HALF, _MIDDLE = WINDOW_PX // 2, (WINDOW_PX - 1) / 2
_FEWEST_PIXELS = 90
_SEARCH_PX = 64  # to each side of where the cameras converge
_SEED_LIKENESS, _LEAST_LIKENESS = 0.6, 0.45
_PIXELS_PER_SAMPLE = 9.0  # smoothing makes about this many share their noise
_STEEPEST_PX_PER_PX = 0.4
_F = np.float32

# A cell's match. The disparity is the left column less the right one, at the cell's centre.
MATCH = np.dtype(
    [
        ("disparity", "f4"),
        ("slope", "f4", 2),  # of the disparity, along columns and rows
        ("variance", "f4"),  # infinite where there is no match
        ("sharpness", "f4"),  # mean square gradient of the left window
    ]
)


class Images(NamedTuple):
    left: Array
    right: Array
    left_clay: Array
    left_usable: Array
    right_usable: Array
    origin: tuple[float, float]  # the centre of cell (0, 0), which follows the vessels


@kernel
def _corner(images: Images, row: int, column: int) -> tuple[int, int, bool]:
    """The first row and column of a cell's window, and whether it lies in the image."""
    top = round(images.origin[1] + row * CELL_PX - _MIDDLE)
    left = round(images.origin[0] + column * CELL_PX - _MIDDLE)
    rows, columns = images.left.shape
    inside = 0 <= top <= rows - WINDOW_PX and 1 <= left < columns - WINDOW_PX
    return top, left, inside and images.left_clay[top + _HALF, left + _HALF] != 0


@kernel
def refine(images: Images, row: int, column: int, guess: Array, match: Array, work: Array) -> bool:
    """Lucas-Kanade steps on the disparity, from that of `guess` and with its slope.

    Each window may differ from the other by a plane of brightness. `work` is (7, WINDOW_PX²).
    """
    top, left, inside = _corner(images, row, column)
    match[0].variance = math.inf
    if not inside:
        return False
    across, down = guess[0].slope[0], guess[0].slope[1]
    off_x = _F(left - images.origin[0] - column * CELL_PX)
    off_y = _F(top - images.origin[1] - row * CELL_PX)
    disparity, width = guess[0].disparity, images.left.shape[1]
    for j in range(WINDOW_PX):
        y = np.uint64(top + j)
        for i in range(WINDOW_PX):
            x, k = np.uint64(left + i), j * WINDOW_PX + i
            work[0, k], work[1, k] = images.left[y, x], images.left_usable[y, x]
            work[2, k] = _F(0.5) * (
                images.left[y, x + np.uint64(1)] - images.left[y, x - np.uint64(1)]
            )
            work[3, k] = _F(left + i) - across * (off_x + _F(i)) - down * (off_y + _F(j))
            work[4, k] = _F(j)
    right, usable = images.right.flat, images.right_usable.flat
    for _ in range(5):
        n = s_e = s_g = s_l = s_ee = s_gg = s_eg = s_ll = s_x = s_y = _F(0)
        s_xx = s_yy = s_xy = s_lx = s_ly = _F(0)
        for k in range(WINDOW_PX**2):
            at = min(max(work[3, k] - disparity, _F(0)), _F(width - 2))
            whole = np.int32(at)
            index = np.uint32((top + np.int32(work[4, k])) * width + whole)
            share = at - _F(whole)
            work[5, k] = right[index] + share * (right[index + np.uint32(1)] - right[index])
            work[6, k] = _F(usable[index])
        for k in range(WINDOW_PX**2):
            weight = work[1, k] * work[6, k]
            error, gradient, level = work[5, k] - work[0, k], work[2, k], work[0, k]
            u, v = _F(k % WINDOW_PX), work[4, k]
            n, s_e, s_g = n + weight, s_e + weight * error, s_g + weight * gradient
            s_ee, s_eg = s_ee + weight * error * error, s_eg + weight * error * gradient
            s_gg, s_l = s_gg + weight * gradient * gradient, s_l + weight * level
            s_ll, s_x, s_y = s_ll + weight * level * level, s_x + weight * u, s_y + weight * v
            s_xx, s_yy, s_xy = s_xx + weight * u * u, s_yy + weight * v * v, s_xy + weight * u * v
            s_lx, s_ly = s_lx + weight * level * u, s_ly + weight * level * v
        if n < _FEWEST_PIXELS:
            return False
        texture, agreement = s_gg - s_g * s_g / n + _F(1e-12), s_eg - s_e * s_g / n
        step: Any = min(max(agreement / texture * _F(1.25), _F(-0.8)), _F(0.8))
        disparity += step
        if abs(step) < 0.08:
            break
    residual: Any = max(s_ee - s_e * s_e / n - agreement * agreement / texture, 1e-12)
    # Shading would make any two windows look alike, so a plane is taken out of the left one.
    xx, yy, xy = s_xx - s_x * s_x / n, s_yy - s_y * s_y / n, s_xy - s_x * s_y / n
    lx, ly = s_lx - s_l * s_x / n, s_ly - s_l * s_y / n
    shading: Any = (lx * lx * yy - 2 * lx * ly * xy + ly * ly * xx) / (xx * yy - xy * xy + 1e-6)
    likeness = 1 - residual / (2 * abs(s_ll - s_l * s_l / n - shading) + 1e-12)
    if likeness < _LEAST_LIKENESS or abs(step) > 0.3:
        return False
    found = match[0]
    found.disparity, found.slope[0], found.slope[1] = disparity, across, down
    found.variance, found.sharpness = _PIXELS_PER_SAMPLE * residual / n / texture, texture / n
    return True


@kernel
def follow_cells(
    images: Images, guesses: Array, matches: Array, rows: tuple[int, int], work: Array
) -> None:
    """Match each cell that has a guess, in every `rows[1]`th row from `rows[0]`."""
    for row in range(rows[0], guesses.shape[0], rows[1]):
        for column in range(guesses.shape[1]):
            if guesses[row, column].variance < math.inf:
                refine(images, row, column, guesses[row, column:], matches[row, column:], work)


@kernel
def _search(images: Images, row: int, column: int, scores: Array) -> float:
    """The disparity whose gradients correlate best, or NaN if none stands out."""
    top, left, inside = _corner(images, row, column)
    first = left - _SEARCH_PX
    if not inside or first < 1 or first + 2 * _SEARCH_PX + WINDOW_PX >= images.left.shape[1]:
        return math.nan
    scores[:], own = 0, _F(0)
    for y in range(top, top + WINDOW_PX):
        for i in range(WINDOW_PX):
            if not images.left_usable[y, left + i]:
                return math.nan
            gradient = images.left[y, left + i + 1] - images.left[y, left + i - 1]
            own += gradient * gradient
            for shift in range(2 * _SEARCH_PX):
                x = np.uint64(first + i + shift)
                other = images.right[y, x + np.uint64(1)] - images.right[y, x - np.uint64(1)]
                scores[0, shift] += gradient * other
                scores[1, shift] += other * other
    best, peak, rival = 0, 0.0, 0.0
    for shift in range(2 * _SEARCH_PX):
        scores[0, shift] /= math.sqrt(own * scores[1, shift]) + 1e-12
        if scores[0, shift] > peak:
            best, peak = shift, scores[0, shift]
    for shift in range(2 * _SEARCH_PX):
        rival = max(rival, scores[0, shift]) if abs(shift - best) > 2 else rival
    return float(_SEARCH_PX - best) if peak > max(_SEED_LIKENESS, rival + 0.15) else math.nan


@kernel
def seed_cells(images: Images, matches: Array, turn: int, spare: Array, work: Array) -> None:
    """Search the whole range in a quarter of the unmatched cells, by `turn`."""
    for row in range(turn % 2, matches.shape[0], 2):
        for column in range(turn // 2 % 2, matches.shape[1], 2):
            if matches[row, column].variance == math.inf:
                spare[0].disparity = _search(images, row, column, work)
                spare[0].slope[:] = 0
                if not math.isnan(spare[0].disparity):
                    refine(images, row, column, spare, matches[row, column:], work)


@kernel
def _predict(matches: Array, row: int, column: int, guess: Array) -> int:
    """Fit a plane of disparity to the matches around a cell. Returns how many touch it.

    The neighbour with the least variance decides which surface it is, where two meet.
    """
    rows, columns = matches.shape
    touching, anchor, least = 0, 0.0, math.inf
    for y in range(max(row - 1, 0), min(row + 2, rows)):
        for x in range(max(column - 1, 0), min(column + 2, columns)):
            touching += matches[y, x].variance < math.inf
            if matches[y, x].variance < least:
                anchor, least = matches[y, x].disparity, matches[y, x].variance
    if not touching:
        return 0
    n = s_x = s_y = s_d = s_xy = s_xd = s_yd = 0.0
    s_xx = s_yy = 0.02
    for y in range(max(row - 2, 0), min(row + 3, rows)):
        for x in range(max(column - 2, 0), min(column + 3, columns)):
            d, u, v = matches[y, x].disparity - anchor, x - column, y - row
            if matches[y, x].variance < math.inf and abs(d) < 6:
                weight = 1.0 / (1 + u * u + v * v) ** 2
                n, s_x, s_y, s_d = n + weight, s_x + weight * u, s_y + weight * v, s_d + weight * d
                s_xx = s_xx + weight * u * u
                s_yy = s_yy + weight * v * v
                s_xy = s_xy + weight * u * v
                s_xd, s_yd = s_xd + weight * u * d, s_yd + weight * v * d
    xx, yy, xy = s_xx - s_x * s_x / n, s_yy - s_y * s_y / n, s_xy - s_x * s_y / n
    xd, yd = s_xd - s_x * s_d / n, s_yd - s_y * s_d / n
    across = (xd * yy - yd * xy) / (xx * yy - xy * xy)
    down = (yd * xx - xd * xy) / (xx * yy - xy * xy)
    guess[0].disparity = anchor + (s_d - across * s_x - down * s_y) / n
    for axis, slope in enumerate((across, down)):
        guess[0].slope[axis] = min(max(slope / CELL_PX, -_STEEPEST_PX_PER_PX), _STEEPEST_PX_PER_PX)
    return touching


@kernel
def grow_cells(images: Images, matches: Array, tried: Array, spare: Array, work: Array) -> None:
    """Spread from matched cells to their neighbours, sweeping to and fro until none is added.

    A cell is tried again only once it has more neighbours than `tried` notes.
    """
    rows, columns = matches.shape
    for sweep in range(12):
        added = 0
        for step in range(rows * columns):
            row, column = divmod(rows * columns - 1 - step if sweep % 2 else step, columns)
            if matches[row, column].variance == math.inf and _corner(images, row, column)[2]:
                touching = _predict(matches, row, column, spare)
                if touching > tried[row, column]:
                    tried[row, column] = touching
                    added += refine(images, row, column, spare, matches[row, column:], work)
        if not added:
            return


@kernel
def set_slopes(matches: Array, spare: Array) -> None:
    """Give each match the slope of its neighbours."""
    for row in range(matches.shape[0]):
        for column in range(matches.shape[1]):
            if matches[row, column].variance < math.inf:
                _predict(matches, row, column, spare)
                matches[row, column].slope[0] = spare[0].slope[0]
                matches[row, column].slope[1] = spare[0].slope[1]
