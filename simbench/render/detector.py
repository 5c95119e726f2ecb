"""From mean intensity to grey levels: blur, roll-off, noise floor, speckle and the log scale."""

from typing import Any, NamedTuple

import numpy as np

from simbench.geometry.compiled import kernel
from simbench.geometry.vectors import Array
from simbench.render.canvas import LANES, MARGIN, Canvas
from simbench.render.speckle import LEVELS_PER_OCTAVE, SPARE_COLUMNS, TABLE_ROWS


class Detector(NamedTuple):
    axial_taps: Array  # an odd multiple of three of each
    lateral_taps: Array
    sensitivity: Array  # by row: signal over the noise floor, per unit intensity
    floor_grey: Array  # by row: the grey level of the noise floor
    grey_per_octave: Any  # float32
    speckle: Array  # correlated over the PSF
    noise: Array  # independent from one A-scan to the next


@kernel
def fast_log2(value: Any) -> Any:
    """log2 of a positive float32, within 0.008, from its bits. Unlike `log2`, it vectorises."""
    bits = np.float32(value).view(np.int32)
    share = np.float32(np.int32(bits & 0x7FFFFF)) * np.float32(2.0**-23)
    linear = np.float32(bits) * np.float32(2.0**-23) - np.float32(127)
    return linear + np.float32(0.3466) * share * (np.float32(1) - share)


@kernel
def _accumulate(total: Array, rows: tuple[Array, Array, Array], taps: Array) -> None:
    """Three taps in one pass, since a pass costs its loads and stores."""
    (a, b, c), p, q, r = rows, taps[0], taps[1], taps[2]
    for index in range(total.shape[0]):
        total[index] += p * a[index] + q * b[index] + r * c[index]


@kernel
def _clear(values: Array) -> None:
    for index in range(values.shape[0]):
        values[index] = 0


@kernel
def _within(row: int, rows: int) -> int:
    return min(max(row, 0), rows - 1)


@kernel
def blur_row(canvas: Canvas, detector: Detector, row: int) -> tuple[int, int]:
    """Leave one row of blurred intensity in `canvas.blurred[1]`. Returns the columns it spans."""
    rows, ascans = canvas.intensity.shape[0], canvas.transmission.shape[0]
    down, side = len(detector.axial_taps) // 2, len(detector.lateral_taps) // 2
    left, right = ascans, 0
    for source in range(max(row - down, 0), min(row + down + 1, rows)):
        left, right = min(left, canvas.lit[source, 0]), max(right, canvas.lit[source, 1])
    if left >= right:
        return 0, 0
    # Whole vectors, with dark columns to spare for the blur to spread into.
    left, right = max(left - side, 0) & -LANES, min((right + side + LANES - 1) & -LANES, ascans)
    padded, result = canvas.blurred[0, left:], canvas.blurred[1, left:right]
    inner = padded[MARGIN : MARGIN + right - left]
    _clear(inner)
    image, top = canvas.intensity, row - down
    for tap in range(0, len(detector.axial_taps), 3):
        a, b, c = (
            _within(top + tap, rows),
            _within(top + tap + 1, rows),
            _within(top + tap + 2, rows),
        )
        _accumulate(
            inner, (image[a, left:], image[b, left:], image[c, left:]), detector.axial_taps[tap:]
        )
    for pad in range(side):
        padded[MARGIN - 1 - pad] = inner[0] if left == 0 else 0
        padded[MARGIN + len(inner) + pad] = inner[-1] if right == ascans else 0
    _clear(result)
    for tap in range(0, len(detector.lateral_taps), 3):
        at = MARGIN - side + tap
        _accumulate(
            result, (padded[at:], padded[at + 1 :], padded[at + 2 :]), detector.lateral_taps[tap:]
        )
    return left, right


@kernel
def darken(canvas: Canvas) -> None:
    for row in range(canvas.intensity.shape[0]):
        _clear(canvas.intensity[row, canvas.lit[row, 0] : canvas.lit[row, 1]])
        canvas.lit[row, 0], canvas.lit[row, 1] = len(canvas.transmission), 0


@kernel
def _grey(level: Any) -> Any:
    return np.uint8(np.int32(min(max(level, np.float32(0)), np.float32(255))))


@kernel
def detect(canvas: Canvas, detector: Detector, seed: int, pixels: Array) -> None:
    """Write `pixels` from `canvas.intensity`, and clear that.

    Signal and noise are both circular Gaussian fields, so a pixel is exponential about the sum
    of their means. It takes the grain of whichever is the stronger.
    """
    gain, one = detector.grey_per_octave, np.float32(1)
    per_level = gain / np.float32(LEVELS_PER_OCTAVE)
    down, side = seed % TABLE_ROWS, seed // TABLE_ROWS % SPARE_COLUMNS
    for row in range(pixels.shape[0]):
        out, floor = pixels[row], detector.floor_grey[row]
        noise = detector.noise[(row + down) % TABLE_ROWS, side:]
        left, right = blur_row(canvas, detector, row)
        if right - left < len(out):
            for ascan in range(len(out)):
                out[ascan] = _grey(floor + per_level * np.float32(noise[ascan]))
        out, noise, mean = out[left:right], noise[left:], canvas.blurred[1, left:]
        speckle = detector.speckle[(row + down) % TABLE_ROWS, side + left :]
        sensitivity = detector.sensitivity[row]
        for ascan in range(len(out)):
            signal, coarse, fine = mean[ascan] * sensitivity, speckle[ascan], noise[ascan]
            grain = coarse if signal > one else fine
            out[ascan] = _grey(
                floor + gain * fast_log2(one + signal) + per_level * np.float32(grain)
            )
    darken(canvas)
