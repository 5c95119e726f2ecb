"""Describes each A-scan by the steps in backscatter and attenuation along it, and labels it."""

import math

import numpy as np

from simbench.geometry.compiled import kernel
from simbench.geometry.needle import PlacedNeedle, beam_hit_mm
from simbench.geometry.vectors import Array
from simbench.render.canvas import RAYS, Canvas, Line
from simbench.world import retina as parts
from simbench.world.noise import TEXTURE_CELL_MM, TEXTURE_CELLS
from simbench.world.occluders import occlusion_db
from simbench.world.retina import BOUNDARIES, CHOROID, CHOROID_SLABS, FLUID, RPE_TOP, Retina
from simbench.world.state import PUNCTURED, STEP_S, State
from simbench.world.surfaces import VESSEL_WALL_MM, column_at, press, vessel_section

_MEMBRANE_MM, _BRUCH_MM, _BRUCH_BACKSCATTER = 0.009, 0.006, 0.2
_ILM_SHARE = 0.15  # of the nerve fibres' backscatter
_FOCUS_BACKSCATTER, _FOCUS_PER_MM = 0.4, 12.0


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
    rows = plane.shape[0] // 2 - 1
    edge = min(max(row + 0.5 + rows, 0.0), 2.0 * rows)
    pixel = np.uint32(edge)
    plane[pixel, ascan] += change * (1 - (edge - pixel))
    plane[pixel + np.uint32(1), ascan] += change * (edge - pixel)


@kernel
def _look_up_texture(retina: Retina, x: float, y: float, out: Array) -> None:
    u, v, tile = x / TEXTURE_CELL_MM, y / TEXTURE_CELL_MM, retina.texture
    i, j = math.floor(u), math.floor(v)
    s, t, wrap = np.float32(u - i), np.float32(v - j), TEXTURE_CELLS - 1
    a, b = tile[j & wrap, i & wrap], tile[j & wrap, (i + 1) & wrap]
    c, d = tile[(j + 1) & wrap, i & wrap], tile[(j + 1) & wrap, (i + 1) & wrap]
    for k in range(parts.TEXTURES):
        near, far = a[k] + (b[k] - a[k]) * s, c[k] + (d[k] - c[k]) * s
        out[k] = near + (far - near) * t


@kernel
def _lay_layers(retina: Retina, rows_per_mm: float, ascan: int, canvas: Canvas) -> None:
    rows, texture = canvas.boundary_rows, canvas.texture
    bright, dark = canvas.backscatter_steps, canvas.attenuation_steps
    backscatter = attenuation = 0.0
    for k in range(BOUNDARIES - 1):
        height = rows[k + 1] - rows[k]
        if height < 1e-3:
            continue
        if retina.attenuation_per_mm[k] != attenuation:
            _step(
                dark, ascan, rows[k], 2 * (retina.attenuation_per_mm[k] - attenuation) / rows_per_mm
            )
            attenuation = retina.attenuation_per_mm[k]
        slabs = CHOROID_SLABS if k == CHOROID else 1
        for slab in range(slabs):
            below = texture[BOUNDARIES - 1 + slab if k == CHOROID else k]
            _step(bright, ascan, rows[k] + slab * height / CHOROID_SLABS, below - backscatter)
            backscatter = below
        if retina.fade_mm[k] > 0:
            blend = math.sqrt(backscatter * texture[k + 1])
            fade = min(retina.fade_mm[k] * rows_per_mm, 0.45 * height)
            _step(bright, ascan, rows[k + 1] - fade, blend - backscatter)
            backscatter = blend
    if retina.ilm_mm > 0:
        half = min(retina.ilm_mm * rows_per_mm, 0.5 * (rows[1] - rows[0])) / 2
        include(canvas, ascan, rows[0] + half, half, (_ILM_SHARE - 1) * texture[0], 0.0)
    _step(bright, ascan, rows[BOUNDARIES - 1], -backscatter)
    _step(dark, ascan, rows[BOUNDARIES - 1], -2 * attenuation / rows_per_mm)


@kernel
def include(
    canvas: Canvas, ascan: int, middle: float, half: float, backscatter: float, loss: float
) -> None:
    """Add backscatter, and loss per row, over `half` rows on each side of the row `middle`."""
    for row, sign in ((middle - half, 1.0), (middle + half, -1.0)):
        _step(canvas.backscatter_steps, ascan, row, sign * backscatter)
        _step(canvas.attenuation_steps, ascan, row, sign * loss)


@kernel
def _lay_vessels(retina: Retina, rows_per_mm: float, ascan: int, canvas: Canvas) -> None:
    column, rows = canvas.column, canvas.boundary_rows
    large, small = retina.large_vessels, retina.small_vessels
    # A large vessel lies under the ILM, or at the base of the nerve fibres where they are thick.
    roof = rows[0] + VESSEL_WALL_MM * rows_per_mm
    roof = max(roof, rows[1] - 1.6 * large.radius_mm * rows_per_mm) if large.bulge < 0.2 else roof
    for family, phase, top in (
        (large, column[parts.LARGE_PHASE], min(roof, rows[0] + 0.1 * rows_per_mm)),
        (small, column[parts.SMALL_PHASE], rows[1]),
    ):
        radius, half = vessel_section(family, phase, column[parts.CALIBRE])
        if half > 0:
            start = top + (radius - half) * (1 - family.bulge) * rows_per_mm
            half = max(min(half * rows_per_mm, (rows[FLUID] - start) / 2), 0.0)
            loss = 2 * retina.blood_attenuation_per_mm / rows_per_mm
            include(canvas, ascan, start + half, half, retina.blood_backscatter, loss)


@kernel
def _lay_lesions(retina: Retina, rows_per_mm: float, ascan: int, canvas: Canvas) -> float:
    """Cysts, bright foci, membranes, and Bruch's membrane where it is bare. Returns the top row."""
    column, rows, texture = canvas.column, canvas.boundary_rows, canvas.texture
    if column[parts.CYSTS] > 0.05:
        for layer, field in ((parts.INL, parts.INNER_CYST), (parts.ONL, parts.OUTER_CYST)):
            # Thin walls stand where the field crosses zero, so the cysts pack like a honeycomb.
            fullness = min(abs(texture[field]) - 1.9 + 1.9 * column[parts.CYSTS], 0.9)
            if fullness > 0:
                height = max(
                    rows[layer + 1] - rows[layer] - retina.fade_mm[layer] * rows_per_mm, 0.0
                )
                loss = -2 * retina.attenuation_per_mm[layer] / rows_per_mm
                half = 0.5 * height * math.sqrt(fullness)
                include(canvas, ascan, rows[layer] + height / 2, half, -0.97 * texture[layer], loss)
    size = texture[parts.FOCUS] - 2.6 + 1.6 * min(column[parts.FOCI], 1.0)
    if column[parts.FOCI] > 0.05 and size > 0:
        share = 0.6 + 0.35 * math.tanh(texture[parts.FOCUS_DEPTH])
        middle, half = (
            rows[1] + share * (rows[FLUID] - rows[1]),
            0.022 * math.sqrt(size) * rows_per_mm,
        )
        include(canvas, ascan, middle, half, _FOCUS_BACKSCATTER, 2 * _FOCUS_PER_MM / rows_per_mm)
    lifted_mm = column[CHOROID] - column[parts.DEPOSIT]
    bare = max(min(lifted_mm / 0.02, 1.0), 1 - (column[parts.DEPOSIT] - column[RPE_TOP]) / 0.015)
    if bare > 1e-3 and column[parts.DISC] < 0.5:
        half = _BRUCH_MM / 2 * rows_per_mm
        include(canvas, ascan, rows[CHOROID] - half, half, bare * _BRUCH_BACKSCATTER, 0.0)
    if column[parts.MEMBRANE] <= 0:
        return rows[0]
    top, half = rows[0] - column[parts.MEMBRANE_GAP] * rows_per_mm, _MEMBRANE_MM / 2 * rows_per_mm
    include(canvas, ascan, top + half, half, column[parts.MEMBRANE], 0.0)
    return min(top, rows[0])


@kernel
def _cast_rays(
    retina: Retina, needle: PlacedNeedle, line: Line, ascan: int, canvas: Canvas
) -> None:
    blocked, row_sum = 0, 0.0
    for ray in range(RAYS):
        place = ascan + (ray + 0.5) / RAYS - 0.5
        x, y = line.x_mm + place * line.step_x_mm, line.y_mm + place * line.step_y_mm
        depth, incidence = beam_hit_mm(needle, x, y)
        canvas.ray_incidence[ascan, ray] = incidence
        if depth < math.inf:
            row = optical_row(retina, canvas.column, depth, line.optical_spacing_mm)
            canvas.ray_row[ascan, ray] = row
            blocked, row_sum = blocked + 1, row_sum + row
    canvas.shadow_row[ascan] = row_sum / blocked if blocked else canvas.intensity.shape[0]
    canvas.light_past_needle[ascan] = 1 - blocked / RAYS


@kernel
def describe_ascans(
    retina: Retina, state: State, needle: PlacedNeedle, line: Line, canvas: Canvas, labels: Array
) -> tuple[int, int]:
    """Fill the steps, the needle's rays and `labels`. Returns the rows that hold tissue."""
    column, rows, spacing = canvas.column, canvas.boundary_rows, line.optical_spacing_mm
    height, rows_per_mm = canvas.intensity.shape[0], retina.refractive_index / spacing
    first, last = math.inf, -math.inf
    for ascan in range(labels.shape[1]):
        x, y = line.x_mm + ascan * line.step_x_mm, line.y_mm + ascan * line.step_y_mm
        column_at(retina, state, x, y, column)
        hit_mm = beam_hit_mm(needle, x, y)[0]
        if state.contact != PUNCTURED and column[0] < hit_mm < math.inf:
            press(column, hit_mm - column[0] + 1e-6, 0.0)  # an intact ILM stays under the needle
        for k in range(BOUNDARIES):
            rows[k] = optical_row(retina, column, column[k], spacing)
        _look_up_texture(retina, x - state.eye_mm[0], y - state.eye_mm[1], canvas.texture)
        canvas.texture[parts.DEPOSIT] *= column[parts.DEPOSIT_GLOW]
        _lay_layers(retina, rows_per_mm, ascan, canvas)
        _lay_vessels(retina, rows_per_mm, ascan, canvas)
        first = min(first, _lay_lesions(retina, rows_per_mm, ascan, canvas))
        last = max(last, rows[BOUNDARIES - 1])
        shade_db = column[parts.SHADE] + occlusion_db(retina.occluders, state.tick * STEP_S, x, y)
        canvas.transmission[ascan] = 10 ** (-shade_db / 10) if shade_db != 0 else 1.0
        _cast_rays(retina, needle, line, ascan, canvas)

        hit_row = optical_row(retina, column, hit_mm, spacing) if hit_mm < math.inf else math.inf
        for surface in range(labels.shape[0]):
            row = hit_row if surface == 0 else rows[parts.LABELLED[surface - 1]]
            exists = surface <= 1 or column[parts.DISC] < 0.5
            seen = exists and row <= hit_row and -0.5 <= row < height - 0.5
            labels[surface, ascan] = row if seen else math.nan
    return math.floor(min(max(first, -height), height)), int(
        min(max(last + 3, 2.0 - height), height)
    )
