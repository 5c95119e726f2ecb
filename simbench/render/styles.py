"""What displays and exports do to a B-scan, and what floats in the vitreous, at random."""

import cv2
import numpy as np

from simbench.geometry.vectors import Array

# Training scans are rendered over this range, wide enough that nothing clips before a style does.
BLACK_DB, RANGE_DB = -22.0, 85.0
_LEVELS_DB = BLACK_DB + np.arange(256) * RANGE_DB / 255


def add_vitreous_clutter(image: Array, ilm_rows: Array, rng: np.random.Generator) -> None:
    """Haze, specks and a detached hyaloid face: faint things above the ILM that are not it."""
    rows, columns = image.shape
    glow = np.zeros(image.shape, np.float32)
    ceiling = np.nan_to_num(ilm_rows, nan=rows * 0.4)
    for _ in range(rng.integers(1, 6)):
        column = rng.integers(columns)
        centre = (int(column), int(ceiling[column] * (1 - rng.uniform() ** 2)) - 5)
        axes = (int(rng.integers(0, 3)), int(rng.integers(1, 5)))
        cv2.ellipse(glow, centre, axes, 0, 0, 360, (rng.uniform(10, 60),), -1)
    if rng.uniform() < 0.4:
        gap = np.abs(np.linspace(rng.uniform(-10, 80), rng.uniform(-10, 80), columns)) + 3
        face = np.column_stack([np.arange(columns), ceiling - gap]).astype(np.int32)
        cv2.polylines(glow, [face], False, (rng.uniform(6, 30),), int(rng.integers(1, 4)))
    haze = cv2.resize(rng.uniform(-8, 14, (8, 3)).astype(np.float32), (columns, rows))
    glow = cv2.GaussianBlur(glow, (0, 0), 0.8) + haze.clip(0)
    glow *= np.arange(rows)[:, None] < ceiling - 2
    cv2.add(image, glow.astype(np.uint8), image)


def display_curve(peak_db: float, rng: np.random.Generator, diagnostic: bool) -> Array:
    """A look-up table: a log scale, or a root of the intensity less the noise floor."""
    if diagnostic and rng.uniform() < 0.55:
        floor = rng.choice([0.0, rng.uniform(0.5, 2.5)], p=[0.25, 0.75])
        intensity = np.maximum(10 ** (_LEVELS_DB / 10) - floor, 0)
        level = (intensity / 10 ** ((peak_db + rng.uniform(-1, 7)) / 10)) ** rng.uniform(0.2, 0.33)
    elif diagnostic or rng.uniform() < 0.5:
        black = rng.uniform(-20, 2)
        white = max(peak_db + rng.uniform(-3, 22), 14)
        level = ((_LEVELS_DB - black) / (white - black)).clip(0) ** rng.uniform(0.8, 1.5)
    else:
        level = (_LEVELS_DB - rng.uniform(-21, -9)) / rng.uniform(48, 62)
    return (255 * level.clip(0, 1) + 0.5).astype(np.uint8)


def degrade(image: Array, rng: np.random.Generator) -> Array:
    if rng.uniform() < 0.3:
        lateral, axial = rng.uniform(0.2, 0.9, 2)
        image = cv2.GaussianBlur(image, (0, 0), sigmaX=lateral, sigmaY=axial)
    if rng.uniform() < 0.15:
        image = cv2.add(image, rng.normal(0, rng.uniform(2, 14), image.shape), dtype=cv2.CV_8U)
    if rng.uniform() < 0.15:
        packed = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(35, 95))])
        image = np.asarray(cv2.imdecode(packed[1], cv2.IMREAD_GRAYSCALE))
    return image


def burn_in(image: Array, rng: np.random.Generator) -> Array:
    """Paint a border, a dot or a legend on `image`. Returns the mask of what it hides."""
    rows, columns = image.shape
    mask = np.zeros_like(image)
    x, y = int(rng.integers(columns)), int(rng.integers(rows))
    kind, grey = rng.choice(4, p=[0.5, 0.15, 0.1, 0.25]), rng.choice([0, 255], p=[0.65, 0.35])
    if kind == 0:
        edge = (
            np.linspace(0, rng.uniform(-0.3, 0.3) * columns, columns) + rng.uniform(0, 0.3) * rows
        )
        mask[np.arange(rows)[:: rng.choice([1, -1]), None] < edge] = 1
    elif kind == 1:
        mask[:, :: rng.choice([1, -1])][:, : rng.integers(1, columns // 3)] = 1
    elif kind == 2:
        axes = (int(rng.integers(3, 8)), int(rng.integers(4, 16)))
        cv2.ellipse(mask, (x, y), axes, 0, 0, 360, (1,), -1)
    else:
        grey, y = 255, int(rows * rng.choice([rng.uniform(0.7, 1), rng.uniform(0, 0.1)]))
        size = int(rng.integers(15, 80))
        cv2.rectangle(mask, (x - size, y), (x + size // 2, y + size), (1,))
        corner = (x + int(rng.integers(-40, 40)), y + int(rng.integers(-30, 30)))
        cv2.line(mask, (x, y), corner, (1,))
        cv2.putText(mask, f"{rng.integers(999)} um", corner, cv2.FONT_HERSHEY_SIMPLEX, 0.4, (1,))
    image[mask > 0] = grey
    return mask > 0
