"""Draws tools, out of focus and smeared by their motion, and their shadows."""

import math
from typing import NamedTuple

import numpy as np

from simbench.geometry.compiled import kernel
from simbench.geometry.vectors import Array, Triple, add, dot
from simbench.render.microscope.raster import Lens, to_screen

TABLE, VESSEL, TOOL = 0, 1, 2
_TILE, _MEASURED_MM = 16, 8.0


class Tool(NamedTuple):
    """A rod with a round end, which widens from `taper_mm` behind its tip."""

    tip_mm: Triple
    direction: Triple  # that it points in
    smear_mm: Triple  # how far it moves during the exposure
    radius_mm: float
    taper_mm: float
    shaft_radius_mm: float
    colour: Triple


class Focus(NamedTuple):
    depth_mm: float
    blur_px_per_mm: float  # SD, away from that depth
    lamp: Triple


class _Stroke(NamedTuple):
    """A tool's axis in an image."""

    tip: Triple  # column, row and depth
    per_mm: Triple  # their change along the shaft
    px_per_mm: float


@kernel
def _locate(stroke: _Stroke, tool: Tool, x: float, y: float) -> tuple[float, float, float]:
    """A pixel's distance from the axis, and the radius there, in pixels; and the axis's depth."""
    x, y, step = x - stroke.tip[0], y - stroke.tip[1], stroke.per_mm
    along = (x * step[0] + y * step[1]) / (step[0] ** 2 + step[1] ** 2 + 1e-9)
    along = min(max(along, tool.radius_mm), 60.0)
    widened = min(max(0.5 * (along - tool.taper_mm), 0.0), 1.0)
    radius = tool.radius_mm + widened * (tool.shaft_radius_mm - tool.radius_mm)
    off = math.sqrt((x - along * step[0]) ** 2 + (y - along * step[1]) ** 2)
    return off, radius * stroke.px_per_mm, stroke.tip[2] + along * step[2]


@kernel
def _cover(off: float, radius: float, blur: float) -> float:
    """The share of a pixel that a bar hides, with edges that ramp over about 3 SD."""
    near, far = (radius - off) / (3 * blur) + 0.5, (-radius - off) / (3 * blur) + 0.5
    return min(max(near, 0.0), 1.0) - min(max(far, 0.0), 1.0)


@kernel
def draw_tool(
    tool: Tool, lens: Lens, focus: Focus, depth: Array, image: Array, labels: Array
) -> None:
    """Draw on `image` and `labels`, and bring `depth` forward."""
    tip = to_screen(lens, tool.tip_mm)
    back = add(to_screen(lens, add(tool.tip_mm, tool.direction, -_MEASURED_MM)), tip, -1.0)
    body = _Stroke(tip, add((0.0, 0.0, 0.0), back, 1 / _MEASURED_MM), lens.focal_px / tip[2])
    moved = add(to_screen(lens, add(tool.tip_mm, tool.smear_mm, 1.0)), tip, -1.0)
    smear = (moved[0] * back[1] - moved[1] * back[0]) ** 2 / (back[0] ** 2 + back[1] ** 2 + 1e-9)
    # Sheared along the lamp's rays, the shadow lies where the tool does.
    lit = add(to_screen(lens, add(tool.tip_mm, focus.lamp, 1.0)), tip, -1.0)
    shear, step = (lit[0] / lit[2], lit[1] / lit[2], 0.0), body.per_mm
    shadow = _Stroke(tip, add(step, shear, -step[2]), body.px_per_mm)
    slack = _TILE + 2 * math.sqrt(dot(shear, shear))

    rows, columns = depth.shape
    for top in range(0, rows, _TILE):
        for left in range(0, columns, _TILE):
            bottom, right = min(top + _TILE, rows), min(left + _TILE, columns)
            x, y = (left + right) // 2, (top + bottom) // 2
            below = depth[y, x] - tip[2]
            off, radius, at = _locate(shadow, tool, x - shear[0] * below, y - shear[1] * below)
            if off < radius + slack + 1.5 * _penumbra(shadow, depth[y, x] - at):
                _darken(shadow, tool, shear, (top, bottom, left, right), depth, image)
            off, radius, at = _locate(body, tool, x, y)
            blur = math.sqrt(0.5 + smear / 12 + (focus.blur_px_per_mm * (at - focus.depth_mm)) ** 2)
            if off < radius + 1.5 * (_TILE + blur):
                _paint(body, tool, blur, (top, bottom, left, right), depth, image, labels)


@kernel
def _penumbra(stroke: _Stroke, gap_mm: float) -> float:
    return stroke.px_per_mm * (0.03 + 0.04 * max(gap_mm, 0.0))


@kernel
def _darken(
    shadow: _Stroke, tool: Tool, shear: Triple, tile: tuple[int, int, int, int], depth: Array,
    image: Array,
) -> None:  # fmt: skip
    for row in range(tile[0], tile[1]):
        for column in range(tile[2], tile[3]):
            below = depth[row, column] - shadow.tip[2]
            off, radius, at = _locate(
                shadow, tool, column - shear[0] * below, row - shear[1] * below
            )
            cover = _cover(off, radius, _penumbra(shadow, depth[row, column] - at))
            if cover > 0 and at < depth[row, column]:
                for channel in range(3):
                    image[row, column, channel] = image[row, column, channel] * (1 - 0.45 * cover)


@kernel
def _paint(
    body: _Stroke, tool: Tool, blur: float, tile: tuple[int, int, int, int], depth: Array,
    image: Array, labels: Array,
) -> None:  # fmt: skip
    for row in range(tile[0], tile[1]):
        for column in range(tile[2], tile[3]):
            off, radius, at = _locate(body, tool, column, row)
            cover, bulge = _cover(off, radius, blur), math.sqrt(max(1 - (off / radius) ** 2, 0.0))
            at -= bulge * radius / body.px_per_mm
            if cover > 0 and at < depth[row, column]:
                gleam = 110 * _cover(off, 0.15 * radius, blur + 0.1 * radius)
                for channel in range(3):
                    metal = min(tool.colour[channel] * (0.45 + 0.55 * bulge) + gleam, 255.0)
                    behind = np.float64(image[row, column, channel])
                    image[row, column, channel] = behind + cover * (metal - behind) + 0.5
                if off < radius:
                    labels[row, column], depth[row, column] = TOOL, at
