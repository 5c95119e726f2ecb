"""Draws tools, out of focus and smeared by their motion, and their shadows."""

import math
from typing import Any, NamedTuple

import numpy as np

from simbench.geometry.compiled import kernel
from simbench.geometry.vectors import Array, Triple, add, dot, scale
from simbench.render.microscope.raster import Lens, to_screen

TABLE, VESSEL, TOOL = 0, 1, 2
_TILE, _MEASURED_MM = 16, 8.0
_F = np.float32  # throughout the loops over pixels, which then run sixteen at a time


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
    """A tool in an image. Triples are column, row and depth."""

    tip: Any
    per_mm: Any  # their change along the shaft
    shear: Any  # of a pixel, for each mm that it lies deeper than the tip
    px_per_mm: Any
    radius_mm: Any
    taper_mm: Any
    widening_mm: Any


@kernel
def _stroke(tool: Tool, tip: Triple, per_mm: Triple, shear: Triple, px_per_mm: float) -> _Stroke:
    return _Stroke(
        (_F(tip[0]), _F(tip[1]), _F(tip[2])),
        (_F(per_mm[0]), _F(per_mm[1]), _F(per_mm[2])),
        (_F(shear[0]), _F(shear[1])),
        _F(px_per_mm),
        _F(tool.radius_mm),
        _F(tool.taper_mm),
        _F(tool.shaft_radius_mm - tool.radius_mm),
    )


@kernel
def _share(value: Any) -> Any:
    return min(max(value, _F(0)), _F(1))


@kernel
def _locate(stroke: _Stroke, column: int, row: int, depth: Any) -> tuple[Any, Any, Any]:
    """A pixel's distance from the axis, and the radius there, in pixels; and the axis's depth."""
    below, step = depth - stroke.tip[2], stroke.per_mm
    x = _F(column) - stroke.tip[0] - stroke.shear[0] * below
    y = _F(row) - stroke.tip[1] - stroke.shear[1] * below
    along = (x * step[0] + y * step[1]) / (step[0] ** 2 + step[1] ** 2 + _F(1e-9))
    along = min(max(along, stroke.radius_mm), _F(60))
    radius = stroke.radius_mm + _share(_F(0.5) * (along - stroke.taper_mm)) * stroke.widening_mm
    off = np.sqrt((x - along * step[0]) ** 2 + (y - along * step[1]) ** 2)
    return off, radius * stroke.px_per_mm, stroke.tip[2] + along * step[2]


@kernel
def _cover(off: Any, radius: Any, blur: Any) -> Any:
    """The share of a pixel that a bar hides, with edges that ramp over 3 SD."""
    per_px = _F(1 / 3) / blur
    return _share((radius - off) * per_px + _F(0.5)) - _share((-radius - off) * per_px + _F(0.5))


@kernel
def _penumbra(stroke: _Stroke, gap_mm: Any) -> Any:
    return stroke.px_per_mm * (_F(0.03) + _F(0.04) * max(gap_mm, _F(0)))


@kernel
def _blur(focus: Focus, least: Any, depth: Any) -> Any:
    return np.sqrt(least + (_F(focus.blur_px_per_mm) * (depth - _F(focus.depth_mm))) ** 2)


@kernel
def draw_tool(
    tool: Tool, lens: Lens, focus: Focus, depth: Array, image: Array, labels: Array
) -> None:
    """Draw on `image`, whose rows are flat, and on `labels`, and bring `depth` forward."""
    tip = to_screen(lens, tool.tip_mm)
    back = add(to_screen(lens, add(tool.tip_mm, tool.direction, -_MEASURED_MM)), tip, -1.0)
    step, px_per_mm = scale(back, 1 / _MEASURED_MM), lens.focal_px / tip[2]
    moved = add(to_screen(lens, add(tool.tip_mm, tool.smear_mm, 1.0)), tip, -1.0)
    smear = (moved[0] * back[1] - moved[1] * back[0]) ** 2 / (back[0] ** 2 + back[1] ** 2 + 1e-9)
    # Sheared along the lamp's rays, the shadow lies where the tool does.
    lit = add(to_screen(lens, add(tool.tip_mm, focus.lamp, 1.0)), tip, -1.0)
    shear, least = (lit[0] / lit[2], lit[1] / lit[2], 0.0), _F(0.5 + smear / 12)
    shadow = _stroke(tool, tip, add(step, shear, -step[2]), shear, px_per_mm)
    body = _stroke(tool, tip, step, (0.0, 0.0, 0.0), px_per_mm)
    slack = _TILE + 2 * math.sqrt(dot(shear, shear))

    rows, columns = depth.shape
    for top in range(0, rows, _TILE):
        # The columns of this band that the shadow and the tool can reach.
        y, shaded, covered = min(top + _TILE // 2, rows - 1), (columns, 0), (columns, 0)
        for x in range(_TILE // 2, columns, _TILE):
            left, right = max(x - _TILE, 0), min(x + _TILE, columns)
            off, radius, at = _locate(shadow, x, y, depth[y, x])
            if off < radius + slack + 1.5 * _penumbra(shadow, depth[y, x] - at):
                shaded = (min(shaded[0], left), right)
            off, radius, at = _locate(body, x, y, depth[y, x])
            if off < radius + 1.5 * (_TILE + _blur(focus, least, at)):
                covered = (min(covered[0], left), right)
        for row in range(top, min(top + _TILE, rows)):
            _darken(shadow, row, shaded, depth[row], image[row])
            _paint(body, tool.colour, focus, least, (row, *covered), depth, image, labels)


@kernel
def _darken(shadow: _Stroke, row: int, span: tuple[int, int], depth: Array, image: Array) -> None:
    depth, image = depth[span[0] : span[1]], image[3 * span[0] :]
    for k in range(len(depth)):
        off, radius, at = _locate(shadow, span[0] + k, row, depth[k])
        cover = _cover(off, radius, _penumbra(shadow, depth[k] - at)) * _F(at < depth[k])
        for channel in range(3):
            level = _F(image[3 * k + channel]) * (_F(1) - _F(0.45) * cover)
            image[3 * k + channel] = np.int32(level + _F(0.5))


@kernel
def _paint(
    body: _Stroke, colour: Triple, focus: Focus, least: Any, run: tuple[int, int, int],
    depth: Array, image: Array, labels: Array,
) -> None:  # fmt: skip
    row, left, right = run
    depth, image, labels = depth[row][left:right], image[row][3 * left :], labels[row][left:]
    for k in range(len(depth)):
        off, radius, at = _locate(body, left + k, row, _F(0))
        blur, bulge = _blur(focus, least, at), np.sqrt(_share(_F(1) - (off / radius) ** 2))
        at -= bulge * radius / body.px_per_mm
        cover = _cover(off, radius, blur) * _F(at < depth[k])
        gleam = _F(110) * _cover(off, _F(0.15) * radius, blur + _F(0.1) * radius)
        lit = _F(0.45) + _F(0.55) * bulge
        for channel, tint in enumerate(colour):
            behind, metal = _F(image[3 * k + channel]), min(_F(tint) * lit + gleam, _F(255))
            image[3 * k + channel] = np.int32(behind + cover * (metal - behind) + _F(0.5))
        hit = (off < radius) & (at < depth[k])
        labels[k], depth[k] = np.uint8(TOOL) if hit else labels[k], at if hit else depth[k]
