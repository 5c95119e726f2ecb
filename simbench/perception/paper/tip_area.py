"""From a cube to the rectangle around the tip, through four en-face projections."""

from typing import NamedTuple

import cv2
import numpy as np

from simbench.geometry.compiled import kernel
from simbench.geometry.threads import share_out
from simbench.geometry.vectors import Array
from simbench.perception.runtime import Network

BEYOND_TIP, BEHIND_TIP = 0.15, 0.2  # of the instrument's length in view
MASK_BINNING = 2  # A-scans to a pixel of the mask network


class TipArea(NamedTuple):
    bscans: Array  # those with masked pixels inside the rectangle
    ascans: slice


@kernel
def _project(image: Array, total: Array, moment: Array, peak: Array) -> None:
    """`peak` packs a level with its row, counted from the bottom, so one max finds both."""
    for row in range(image.shape[0]):
        levels, depth, tag = image[row], np.int32(row), np.int32(0xFFFF - row)
        for ascan in range(total.shape[0]):
            level = np.int32(levels[ascan])
            total[ascan] += level
            moment[ascan] += np.int32(level * depth)
            peak[ascan] = max(peak[ascan], np.int32(level << 16 | tag))


def projections(pixels: Array) -> Array:
    """Mean, maximum, argmax and centroid of each A-scan, as uint8 (4, B-scan, A-scan)."""
    lines, samples, ascans = pixels.shape
    total, peak = np.zeros((2, lines, ascans), np.int32)
    moment = np.zeros((lines, ascans), np.int64)
    share_out(lambda k: _project(pixels[k], total[k], moment[k], peak[k]), lines)
    depths = np.array([0xFFFF - (peak & 0xFFFF), moment / np.maximum(total, 1)]) * 255 / samples
    return np.rint([total / samples, peak >> 16, *depths]).astype(np.uint8)


def mask_input(pixels: Array) -> Array:
    size = (max(pixels.shape[2] // MASK_BINNING, 1), len(pixels))
    return np.stack(
        [cv2.resize(plane, size, interpolation=cv2.INTER_AREA) for plane in projections(pixels)]
    )


def instrument_mask(pixels: Array, network: Network) -> Array:
    scores = cv2.resize(network.run_any_size(mask_input(pixels))[0], (pixels.shape[2], len(pixels)))
    return cv2.dilate((scores > 0).astype(np.uint8), np.ones((3, 3), np.uint8))


def tip_area(mask: Array) -> TipArea | None:
    contours, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    if not contours:
        return None
    corners = cv2.boxPoints(cv2.minAreaRect(max(contours, key=cv2.contourArea)))
    # The two corners nearest the image's centre are at the tip, and the other two at the body.
    order = np.argsort(np.linalg.norm(corners - np.array(mask.shape[::-1]) / 2, axis=1))
    tips, insertion = corners[order[:2]], corners[order[:2]].mean(0) - corners[order[2:]].mean(0)
    points = np.vstack([tips + BEYOND_TIP * insertion, tips - BEHIND_TIP * insertion])
    left, top = np.floor(points.min(0)).astype(int).clip(0)
    right, bottom = np.ceil(points.max(0)).astype(int) + 1
    bscans = top + np.flatnonzero(mask[top:bottom, left:right].any(1))
    return TipArea(bscans, slice(left, min(right, mask.shape[1]))) if len(bscans) else None
