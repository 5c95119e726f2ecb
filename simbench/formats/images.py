"""B-scans as image files, and their surfaces as tables and overlays."""

import csv
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, UnidentifiedImageError

from simbench.api.errors import InputError
from simbench.api.oct import SURFACES
from simbench.geometry.vectors import Array

MOST_SIDE, LEAST_SIDE = 8192, 16
CSV_SURFACES = ("needle", "ilm", "rpe", "bm", *SURFACES[2:7])
_COLOURS_BGR = {
    "needle": (255, 194, 53),
    "ilm": (90, 90, 255),
    "rpe": (106, 212, 53),
    "bm": (32, 192, 240),
}
_INNER_BGR = (230, 130, 190)


def read_bscan(path: Path) -> Array:
    """An image file as uint8 grey."""
    try:
        with Image.open(path) as image:
            if not LEAST_SIDE <= min(image.size) <= max(image.size) <= MOST_SIDE:
                raise InputError(f"{path}: each side must be {LEAST_SIDE} to {MOST_SIDE} pixels.")
            if getattr(image, "n_frames", 1) > 1:
                raise InputError(f"{path}: holds several images. Save one file for each B-scan.")
            if not image.mode.startswith(("I", "F")):
                return np.asarray(image.convert("L"))
            deep = np.asarray(image, np.float32)
    except UnidentifiedImageError:
        raise InputError(f"{path}: not an image file.") from None
    except (OSError, Image.DecompressionBombError) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or error}.") from None
    return np.rint(deep * (255 / max(deep.max(), 1e-30))).clip(0, 255).astype(np.uint8)


def write_png(path: Path, image: Array) -> None:
    path.write_bytes(cv2.imencode(".png", image)[1].tobytes())


def write_surfaces(path: Path, rows: Array) -> None:
    """A line for each A-scan, with each surface's row, empty where it is not seen."""
    table = rows[[SURFACES.index(name) for name in CSV_SURFACES]].T.tolist()
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["column", *CSV_SURFACES])
        for column, values in enumerate(table):
            writer.writerow([column, *(f"{row:.2f}" if row == row else "" for row in values)])


def draw_surfaces(image: Array, rows: Array) -> Array:
    overlay = cv2.cvtColor(image, cv2.COLOR_GRAY2BGR)
    for name in reversed(CSV_SURFACES):
        surface = rows[SURFACES.index(name)]
        columns = np.flatnonzero(np.isfinite(surface))
        at = np.rint(surface[columns]).astype(int).clip(0, len(image) - 1)
        overlay[at, columns] = _COLOURS_BGR.get(name, _INNER_BGR)
    return overlay
