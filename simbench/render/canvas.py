"""The renderer's working memory."""

import functools
from typing import NamedTuple

import numpy as np

from simbench.geometry.vectors import Array
from simbench.world.retina import BOUNDARIES, TEXTURES
from simbench.world.surfaces import new_column

RAYS = 4  # per A-scan, so that the needle's edges fall between pixels
LANES = 64  # columns that are lit or skipped together
MARGIN = 32  # columns of padding on each side of a row, for the lateral blur


class Line(NamedTuple):
    """One B-scan's place and sampling."""

    x_mm: float
    y_mm: float
    step_x_mm: float
    step_y_mm: float
    optical_spacing_mm: float


class Canvas(NamedTuple):
    """One thread's working memory. The step planes are all zero between B-scans."""

    backscatter_steps: Array  # (row, A-scan), from one image height above the image
    attenuation_steps: Array
    intensity: Array  # (row, A-scan)
    lit: Array  # (row, 2): the columns of `intensity` that may not be zero
    backscatter: Array  # (A-scan,) from here on: the state of the sweep
    attenuation: Array
    transmission: Array
    shadow_row: Array
    light_past_needle: Array
    light_at_needle: Array
    ray_row: Array  # (A-scan, ray): where each ray meets the needle; negative above the image
    ray_incidence: Array
    column: Array
    boundary_rows: Array
    texture: Array
    blurred: Array  # (2, MARGIN + A-scan + MARGIN)
    repeats: Array  # (5, A-scan): for the decorrelation of one row


@functools.lru_cache(maxsize=128)
def canvas_for(rows: int, ascans: int, thread: int) -> Canvas:
    def zeros(*shape: int) -> Array:
        return np.zeros(shape, np.float32)

    # The odd padding keeps the rows of a column out of each other's cache sets.
    padded = ascans + 2 * MARGIN + 16
    return Canvas(
        backscatter_steps=zeros(2 * rows + 2, padded),
        attenuation_steps=zeros(2 * rows + 2, padded),
        intensity=zeros(rows, padded),
        lit=np.tile([ascans, 0], (rows, 1)),
        backscatter=zeros(ascans),
        attenuation=zeros(ascans),
        transmission=zeros(ascans),
        shadow_row=zeros(ascans),
        light_past_needle=zeros(ascans),
        light_at_needle=zeros(ascans),
        ray_row=zeros(ascans, RAYS),
        ray_incidence=zeros(ascans, RAYS),
        column=new_column(),
        boundary_rows=np.zeros(BOUNDARIES),
        texture=zeros(TEXTURES),
        blurred=zeros(2, padded),
        repeats=zeros(5, padded),
    )
