"""From mean intensity to grey levels: blur, roll-off, noise floor, speckle and the log scale."""

from typing import Any, NamedTuple

import numpy as np

from simbench.geometry.compiled import kernel
from simbench.geometry.vectors import Array
from simbench.render.canvas import MARGIN, Canvas
from simbench.render.speckle import SPARE_COLUMNS, TABLE_ROWS


class Detector(NamedTuple):
    axial_taps: Array
    lateral_taps: Array
    sensitivity: Array  # by row: signal over the noise floor, per unit intensity
    floor_grey: Array  # by row: the grey level of the noise floor
    grey_per_octave: Any  # float32
    speckle: Array  # log2; correlated over the PSF
    noise: Array  # log2; independent from one A-scan to the next


@kernel
def fast_log2(value: Any) -> Any:
    """log2 of a positive float32, within 0.008, from its bits. Unlike `log2`, it vectorises."""
    bits = np.float32(value).view(np.int32)
    share = np.float32(np.int32(bits & 0x7FFFFF)) * np.float32(2.0**-23)
    linear = np.float32(bits) * np.float32(2.0**-23) - np.float32(127)
    return linear + np.float32(0.3466) * share * (np.float32(1) - share)


@kernel
def _accumulate(total: Array, values: Array, weight: Any) -> None:
    for index in range(total.shape[0]):
        total[index] += weight * values[index]


@kernel
def _clear(values: Array) -> None:
    for index in range(values.shape[0]):
        values[index] = 0


@kernel
def _blur_row(canvas: Canvas, detector: Detector, row: int, first: int, last: int) -> None:
    """Leave one row of the blurred intensity in `canvas.blurred[1]`."""
    ascans, down = canvas.transmission.shape[0], len(detector.axial_taps) // 2
    padded, result = canvas.blurred[0], canvas.blurred[1, :ascans]
    inner = padded[MARGIN : MARGIN + ascans]
    _clear(inner)
    for source in range(max(row - down, first), min(row + down + 1, last)):
        weight = detector.axial_taps[source - row + down]
        _accumulate(inner, canvas.intensity[source, MARGIN:], weight)
    side = len(detector.lateral_taps) // 2
    for pad in range(side):
        padded[MARGIN - 1 - pad], padded[MARGIN + ascans + pad] = inner[0], inner[ascans - 1]
    _clear(result)
    for tap in range(2 * side + 1):
        _accumulate(result, padded[MARGIN - side + tap :], detector.lateral_taps[tap])


@kernel
def _grey(level: Any) -> Any:
    return np.uint8(np.int32(min(max(level, np.float32(0)), np.float32(255))))


@kernel
def detect(
    canvas: Canvas, detector: Detector, seed: int, first: int, last: int, pixels: Array
) -> None:
    """Write `pixels` from `canvas.intensity`, lit from row `first` to `last`, and clear that.

    Signal and noise are both circular Gaussian fields, so a pixel is exponential about the sum
    of their means. It takes the grain of whichever is the stronger.
    """
    reach, gain, one = len(detector.axial_taps) // 2, detector.grey_per_octave, np.float32(1)
    down, side = seed % TABLE_ROWS, seed // TABLE_ROWS % SPARE_COLUMNS
    for row in range(pixels.shape[0]):
        out, floor = pixels[row], detector.floor_grey[row]
        noise = detector.noise[(row + down) % TABLE_ROWS, side:]
        if first - reach <= row < last + reach:
            _blur_row(canvas, detector, row, first, last)
            mean, sensitivity = canvas.blurred[1], detector.sensitivity[row]
            speckle = detector.speckle[(row + down) % TABLE_ROWS, side:]
            for ascan in range(out.shape[0]):
                signal, coarse, fine = mean[ascan] * sensitivity, speckle[ascan], noise[ascan]
                grain = coarse if signal > one else fine
                out[ascan] = _grey(floor + gain * (fast_log2(one + signal) + grain))
        else:
            for ascan in range(out.shape[0]):
                out[ascan] = _grey(floor + gain * noise[ascan])
    for row in range(first, last):
        _clear(canvas.intensity[row])
