"""Light in tissue: the mean backscattered intensity of one B-scan, and its exact labels.

Each A-scan is described by the steps in backscatter and attenuation along it. One sweep down the
rows then applies Beer-Lambert's law to all A-scans at once, which vectorises.
"""

import math
from typing import NamedTuple

import numpy as np

from simbench.geometry.compiled import kernel
from simbench.geometry.needle import PlacedNeedle, beam_hit_mm
from simbench.geometry.vectors import Array
from simbench.world.retina import (
    BOUNDARIES,
    CALIBRE,
    CHOROID,
    CHOROID_SLABS,
    FLUID,
    LABELLED,
    LARGE_PHASE,
    RPE_TOP,
    SMALL_PHASE,
    TEXTURE_CELL_MM,
    TEXTURE_CELLS,
    Retina,
)
from simbench.world.state import PUNCTURED, State
from simbench.world.surfaces import VESSEL_WALL_MM, column_at, press, vessel_section

RAYS = 4  # per A-scan, so that the needle's edges fall between pixels
MARGIN = 32  # columns of padding on each side of `intensity`, for the lateral blur


class Line(NamedTuple):
    """One B-scan's place and sampling."""

    x_mm: float
    y_mm: float
    step_x_mm: float
    step_y_mm: float
    optical_spacing_mm: float


class Canvas(NamedTuple):
    """One thread's working memory. The step planes are all zero between B-scans."""

    backscatter_steps: Array  # (row, A-scan)
    attenuation_steps: Array
    intensity: Array  # (row, MARGIN + A-scan + MARGIN)
    backscatter: Array  # (A-scan,) from here on: the state of the sweep
    attenuation: Array
    transmission: Array
    shadow_row: Array
    light_past_needle: Array
    light_at_needle: Array
    ray_row: Array  # (A-scan, ray): where each ray meets the needle; negative above the image
    ray_incidence: Array
    column: Array
    texture: Array
    blurred: Array  # (2, MARGIN + A-scan + MARGIN)


@kernel
def optical_row(retina: Retina, column: Array, depth_mm: float, spacing_mm: float) -> float:
    """The image row of a geometric depth. Subretinal fluid has the index of vitreous."""
    tissue = min(max(depth_mm, column[0]), column[FLUID]) - column[0]
    tissue += max(depth_mm - column[RPE_TOP], 0.0)
    path = retina.vitreous_index * depth_mm
    return (path + (retina.refractive_index - retina.vitreous_index) * tissue) / spacing_mm - 0.5


@kernel
def _step(plane: Array, ascan: int, row: float, change: float) -> None:
    """Add `change` from `row` downwards, sharing the edge pixel by coverage."""
    edge = min(max(row + 0.5, 0.0), plane.shape[0] - 2.0)
    pixel = int(edge)
    plane[pixel, ascan] += change * (1 - (edge - pixel))
    plane[pixel + 1, ascan] += change * (edge - pixel)


@kernel
def _look_up_texture(retina: Retina, x: float, y: float, out: Array) -> None:
    u, v, tile = x / TEXTURE_CELL_MM, y / TEXTURE_CELL_MM, retina.texture
    i, j = math.floor(u), math.floor(v)
    s, t, wrap = np.float32(u - i), np.float32(v - j), TEXTURE_CELLS - 1
    a, b = tile[j & wrap, i & wrap], tile[j & wrap, (i + 1) & wrap]
    c, d = tile[(j + 1) & wrap, i & wrap], tile[(j + 1) & wrap, (i + 1) & wrap]
    for k in range(out.shape[0]):
        near, far = a[k] + (b[k] - a[k]) * s, c[k] + (d[k] - c[k]) * s
        out[k] = near + (far - near) * t


@kernel
def _lay_tissue(retina: Retina, spacing_mm: float, ascan: int, canvas: Canvas) -> None:
    """Write one A-scan's steps from `canvas.column` and `canvas.texture`."""
    column, texture = canvas.column, canvas.texture
    bright, dark = canvas.backscatter_steps, canvas.attenuation_steps
    round_trip_mm = 2 * spacing_mm / retina.refractive_index
    backscatter = attenuation = 0.0
    for k in range(BOUNDARIES):
        row = optical_row(retina, column, column[k], spacing_mm)
        below = retina.attenuation_per_mm[k] if k < BOUNDARIES - 1 else 0.0
        _step(dark, ascan, row, (below - attenuation) * round_trip_mm)
        attenuation = below
        if k == CHOROID:
            slab_rows = (column[k + 1] - column[k]) * 2 / round_trip_mm / CHOROID_SLABS
            for slab in range(CHOROID_SLABS):
                below = texture[BOUNDARIES - 1 + slab]
                _step(bright, ascan, row + slab * slab_rows, below - backscatter)
                backscatter = below
        else:
            below = texture[k] if k < BOUNDARIES - 1 else 0.0
            _step(bright, ascan, row, below - backscatter)
            backscatter = below

    for family, phase, roof_mm in (
        (retina.large_vessels, column[LARGE_PHASE], column[0] + VESSEL_WALL_MM),
        (retina.small_vessels, column[SMALL_PHASE], column[1]),
    ):
        radius, half = vessel_section(family, phase, column[CALIBRE])
        if half > 0:
            top = roof_mm + (radius - half) * (1 - family.bulge)
            for depth, sign in ((top, 1.0), (top + 2 * half, -1.0)):
                row = optical_row(retina, column, min(depth, column[FLUID]), spacing_mm)
                _step(bright, ascan, row, sign * retina.blood_backscatter)
                _step(dark, ascan, row, sign * retina.blood_attenuation_per_mm * round_trip_mm)


@kernel
def describe_ascans(
    retina: Retina, state: State, needle: PlacedNeedle, line: Line, canvas: Canvas, labels: Array
) -> tuple[int, int]:
    """Fill the steps, the needle's rays and `labels`. Returns the rows that hold tissue."""
    column, spacing, rows = canvas.column, line.optical_spacing_mm, canvas.intensity.shape[0]
    first, last = math.inf, -math.inf
    for ascan in range(labels.shape[1]):
        x, y = line.x_mm + ascan * line.step_x_mm, line.y_mm + ascan * line.step_y_mm
        column_at(retina, state, x, y, column)
        hit_mm = beam_hit_mm(needle, x, y)[0]
        if state.contact != PUNCTURED and column[0] < hit_mm < math.inf:
            press(column, hit_mm - column[0] + 1e-6, 0.0)  # an intact ILM stays under the needle
        _look_up_texture(retina, x - state.eye_mm[0], y - state.eye_mm[1], canvas.texture)
        _lay_tissue(retina, spacing, ascan, canvas)
        first = min(first, optical_row(retina, column, column[0], spacing))
        last = max(last, optical_row(retina, column, column[BOUNDARIES - 1], spacing))

        for surface in range(labels.shape[0]):
            depth = hit_mm if surface == 0 else column[LABELLED[surface - 1]]
            row = optical_row(retina, column, depth, spacing)
            seen = depth <= hit_mm and -0.5 <= row < rows - 0.5
            labels[surface, ascan] = row if seen else math.nan

        blocked, row_sum = 0, 0.0
        for ray in range(RAYS):
            offset = (ray + 0.5) / RAYS - 0.5
            depth, incidence = beam_hit_mm(
                needle, x + offset * line.step_x_mm, y + offset * line.step_y_mm
            )
            canvas.ray_incidence[ascan, ray] = incidence
            if depth < math.inf:
                row = optical_row(retina, column, depth, spacing)
                canvas.ray_row[ascan, ray] = row
                blocked, row_sum = blocked + 1, row_sum + row
        canvas.shadow_row[ascan] = row_sum / blocked if blocked else rows
        canvas.light_past_needle[ascan] = 1 - blocked / RAYS
    return int(min(max(first, 0.0), rows)), int(min(max(last + 3, 2.0), rows))


@kernel
def _descend(canvas: Canvas, row: int) -> None:
    """One row of I = backscatter * exp(-2 ∫ attenuation dz), cut off by the needle."""
    bright, dark = canvas.backscatter_steps[row], canvas.attenuation_steps[row]
    backscatter, attenuation, light = canvas.backscatter, canvas.attenuation, canvas.transmission
    zero, half, one = np.float32(0), np.float32(0.5), np.float32(1)
    ascans = light.shape[0]
    for ascan in range(ascans):
        backscatter[ascan] += bright[ascan]
        bright[ascan] = zero
    for ascan in range(ascans):
        loss = attenuation[ascan] + dark[ascan]
        attenuation[ascan], dark[ascan] = loss, zero
        light[ascan] = max(light[ascan] / (one + loss + half * loss * loss), np.float32(1e-12))
    shadow, past, lit = canvas.shadow_row, canvas.light_past_needle, canvas.light_at_needle
    out, here = canvas.intensity[row, MARGIN:], np.float32(row)
    for ascan in range(ascans):
        above, arriving, kept, passing = here < shadow[ascan], light[ascan], lit[ascan], past[ascan]
        lit[ascan] = arriving if above else kept
        out[ascan] = max(backscatter[ascan], zero) * arriving * (one if above else passing)


@kernel
def sweep(canvas: Canvas, first: int, last: int) -> None:
    """Turn the steps into `canvas.intensity`, and clear them."""
    for ascan in range(canvas.transmission.shape[0]):
        canvas.backscatter[ascan] = canvas.attenuation[ascan] = 0
        canvas.transmission[ascan] = canvas.light_at_needle[ascan] = 1
    for row in range(first, last):
        _descend(canvas, row)
    for row in range(canvas.intensity.shape[0], canvas.backscatter_steps.shape[0]):
        for ascan in range(canvas.transmission.shape[0]):
            canvas.backscatter_steps[row, ascan] = canvas.attenuation_steps[row, ascan] = 0
