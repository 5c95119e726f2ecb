"""The centrelines of a mask."""

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter1d

from simbench.geometry.compiled import kernel
from simbench.geometry.vectors import Array

# Clockwise from north, as (row, column).
_AROUND = np.array([(-1, 0), (-1, 1), (0, 1), (1, 1), (1, 0), (1, -1), (0, -1), (-1, -1)])


def _deletions() -> Array:
    """For each half step and pattern of neighbours, whether Zhang and Suen remove the pixel."""
    bits = np.arange(256)[:, None] >> np.arange(8) & 1
    north, _, east, _, south, _, west, _ = bits.T
    rises = ((bits == 0) & (np.roll(bits, -1, axis=1) == 1)).sum(1)
    simple = (bits.sum(1) >= 2) & (bits.sum(1) <= 6) & (rises == 1)
    return np.stack(
        [
            simple & (north * east * south == 0) & (east * south * west == 0),
            simple & (north * east * west == 0) & (north * south * west == 0),
        ]
    )


_DELETIONS = _deletions()


@kernel
def _peel(image: Array, steps: Array, left: Array, deletions: Array, doomed: Array) -> None:
    """`left` lists the set pixels of the flat `image`, and `steps` leads to their neighbours."""
    count, idle, half = len(left), 0, 0
    while idle < 2:
        kept = removed = 0
        for pixel in left[:count]:
            pattern = 0
            for k in range(8):
                pattern |= image[np.uint64(pixel + steps[k])] << k
            if deletions[half, pattern]:
                doomed[removed], removed = pixel, removed + 1
            else:
                left[kept], kept = pixel, kept + 1
        for pixel in doomed[:removed]:
            image[pixel] = 0
        count, idle, half = kept, 0 if removed else idle + 1, 1 - half


def thin(mask: Array) -> Array:
    """Zhang-Suen thinning."""
    image = np.pad(mask.astype(np.uint8), 1)
    pixels = np.flatnonzero(image)
    _peel(image.ravel(), _AROUND @ (image.shape[1], 1), pixels, _DELETIONS, pixels.copy())
    return image[1:-1, 1:-1] > 0


@kernel
def _walk(image: Array, steps: Array, starts: Array, order: Array, first: Array) -> None:
    """Erase the pixels into `order`, a line at a time, and mark where each line begins."""
    count = 0
    for pixel in starts:
        first[count], going = image[pixel] != 0 or first[count], image[pixel] != 0
        while going:
            order[count], image[pixel], count, going = pixel, 0, count + 1, False
            for step in steps:
                if image[pixel + step]:
                    pixel, going = pixel + step, True
                    break


def centrelines(mask: Array, shortest_px: int) -> tuple[list[Array], Array]:
    """Lines of (column, row) in order, and each pixel's distance to the mask's outline.

    The mask is carried on past the image's edge first, or a line would fork toward the corners.
    """
    pad = mask.shape[1] // 16
    wide = np.pad(mask.view(np.uint8), pad, "edge")
    distance = cv2.distanceTransform(wide, cv2.DIST_L2, cv2.DIST_MASK_PRECISE)[pad:-pad, pad:-pad]
    # OpenCV's last bit varies from call to call, and the squares are whole numbers.
    distance = np.sqrt(np.rint(distance.clip(0, mask.shape[1]) ** 2))
    image = np.pad(thin(wide)[pad:-pad, pad:-pad].view(np.uint8), 1)
    pixels, steps = np.flatnonzero(image), _AROUND[[0, 2, 4, 6, 1, 3, 5, 7]] @ (image.shape[1], 1)
    neighbours = image.ravel()[pixels[:, None] + steps].sum(1)
    order, first = pixels.copy(), np.zeros(len(pixels) + 1, bool)
    _walk(image.ravel(), steps, pixels[neighbours.argsort(kind="stable")], order, first)
    points = np.column_stack(np.divmod(order, image.shape[1])[::-1]) - 1
    lines = np.split(points, np.flatnonzero(first[:-1]))
    return [line for line in lines if len(line) >= shortest_px], distance - 0.5


def smoothed(values: Array, sigma: float) -> Array:
    return gaussian_filter1d(values.astype(float), sigma, axis=0, mode="nearest")
