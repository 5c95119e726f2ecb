"""Blur and stripes, on B-scans and on camera images alike."""

from typing import Any

import cv2
import numpy as np

from simbench.geometry.vectors import Array
from simbench.sim.faults.kinds import Blur, Stripes


def spoil(images: Any, blurs: list[Blur], stripes: list[tuple[Stripes, int]]) -> Any:
    """A stack of uint8 images, spoiled. Each fault of `stripes` comes with a seed."""
    if not (blurs or stripes) or not np.size(images[0]):
        return images
    spoiled = np.array(images)
    sd_px = sum(each.sd_px**2 for each in blurs) ** 0.5
    for image in spoiled if sd_px else ():
        cv2.GaussianBlur(image, (0, 0), sd_px, image)
    for fault, seed in stripes:
        rng = np.random.default_rng(seed)
        for image in spoiled:
            _brighten_rows(image, fault, rng)
            _brighten_rows(image.swapaxes(0, 1), fault, rng)
    spoiled.flags.writeable = False
    return spoiled


def _brighten_rows(image: Array, fault: Stripes, rng: np.random.Generator) -> None:
    rows = np.flatnonzero(rng.random(len(image)) < fault.share)
    levels = np.rint(fault.levels * rng.uniform(0.3, 1, len(rows))).astype(np.int16)
    image[rows] = np.minimum(image[rows].T + levels, 255).T
