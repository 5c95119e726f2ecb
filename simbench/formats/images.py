"""Writes B-scans, and their surfaces as tables, overlays and thickness maps."""

import csv
from pathlib import Path

import cv2
import numpy as np
from PIL import PngImagePlugin

from simbench.api.oct import SURFACES
from simbench.geometry.vectors import Array

OVERLAY_MARK, _PNG_HEADER_BYTES = "simbench-overlay", 33
CSV_SURFACES = ("needle", "ilm", "rpe", "bm", *SURFACES[2:7])
_COLOURS_BGR = {
    "needle": (255, 194, 53),
    "ilm": (90, 90, 255),
    "rpe": (106, 212, 53),
    "bm": (32, 192, 240),
}
_INNER_BGR = (230, 130, 190)


def write_png(path: Path, image: Array) -> None:
    path.unlink(missing_ok=True)  # never write through a link into somebody's scan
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


def write_overlay(path: Path, image: Array, rows: Array) -> None:
    """Marked as one, so that it is never taken for a scan with the answers drawn on it."""
    write_png(path, draw_surfaces(image, rows))
    content = path.read_bytes()
    with path.open("wb") as file:
        file.write(content[:_PNG_HEADER_BYTES])
        PngImagePlugin.putchunk(file, b"tEXt", f"{OVERLAY_MARK}\0yes".encode())
        file.write(content[_PNG_HEADER_BYTES:])


def write_thickness(folder: Path, stem: str, thickness: Array) -> None:
    """A table with a line for each B-scan, and a picture of it that is black where unknown."""
    with (folder / f"{stem}.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(
            [f"{v:.1f}" if v == v else "" for v in line] for line in thickness.tolist()
        )
    known = np.isfinite(thickness)
    low, high = np.percentile(thickness[known], [0.5, 99.5]) if known.any() else (0, 1)
    levels = (255 * np.nan_to_num((thickness - low) / max(high - low, 1e-6)).clip(0, 1)).astype(
        np.uint8
    )
    picture = cv2.applyColorMap(levels, cv2.COLORMAP_VIRIDIS) * known[..., None]
    picture = np.pad(
        cv2.resize(picture, (512, 512), interpolation=cv2.INTER_NEAREST), ((0, 24), (0, 0), (0, 0))
    )
    legend = f"ILM to BM: {low:.0f} (purple) to {high:.0f} (yellow) {stem.rpartition('_')[2]}"
    cv2.putText(picture, legend, (6, 529), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (255, 255, 255))
    write_png(folder / f"{stem}.png", picture)
