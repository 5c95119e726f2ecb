"""Projects, rasterises and shades the clay."""

import math
from typing import NamedTuple

import numpy as np

from simbench.geometry.compiled import kernel
from simbench.geometry.vectors import Array, Triple, add, dot, row_of

GRAIN_TEXELS, GRAIN_TEXEL_MM = 512, 0.022
# A vertex's row in `skin`: its normal, its place on the grain in texels, and the light on it.
SKIN_COLUMNS = 7
_F = np.float32


class Lens(NamedTuple):
    x_axis: Triple
    y_axis: Triple
    z_axis: Triple
    centre_mm: Triple
    focal_px: float
    middle_px: tuple[float, float]
    radial: float


class Paint(NamedTuple):
    colour: Triple  # linear: the square of the level
    gloss: float
    lamp: Triple
    halfway: Triple  # between the lamp and the camera


@kernel
def to_screen(lens: Lens, point: Triple) -> Triple:
    """Column, row and depth."""
    offset = add(point, lens.centre_mm, -1.0)
    depth = dot(offset, lens.z_axis)
    x, y = dot(offset, lens.x_axis) / depth, dot(offset, lens.y_axis) / depth
    zoom = lens.focal_px * (1 + lens.radial * min(x * x + y * y, 0.25 / (abs(lens.radial) + 1e-9)))
    return lens.middle_px[0] + zoom * x, lens.middle_px[1] + zoom * y, depth


@kernel
def project(
    lens: Lens, vertices: Array, skin: Array, shift: Triple, swell_mm: float, screen: Array
) -> None:
    for index in range(len(vertices)):
        point = add(add(row_of(vertices, index), shift, 1.0), row_of(skin, index), swell_mm)
        screen[index, 0], screen[index, 1], screen[index, 2] = to_screen(lens, point)


@kernel
def _span(start: float, slope: float, low: int, high: int) -> tuple[int, int]:
    """Narrow the columns low to high to those where start + slope * column >= 0."""
    edge = min(max(-start / (slope + math.copysign(1e-12, slope)), -1.0), 1e6)
    if math.copysign(1.0, slope) > 0:
        return max(low, math.ceil(edge - 1e-3)), high
    return low, min(high, math.floor(edge + 1e-3))


@kernel
def rasterise(screen: Array, faces: Array, depth: Array, owner: Array) -> None:
    """Note at each pixel the nearest front face, and its depth."""
    rows, columns = depth.shape
    for face in range(len(faces)):
        a, b = row_of(screen, faces[face, 0]), row_of(screen, faces[face, 1])
        c = row_of(screen, faces[face, 2])
        area = (b[0] - a[0]) * (c[1] - a[1]) - (b[1] - a[1]) * (c[0] - a[0])
        left = max(math.ceil(min(a[0], b[0], c[0])), 0)
        right = min(math.floor(max(a[0], b[0], c[0])), columns - 1)
        if area > -1e-6 or left > right:
            continue
        # The weights of b and c, as planes over the image.
        b_x, b_y = (c[1] - a[1]) / area, (a[0] - c[0]) / area
        c_x, c_y = (a[1] - b[1]) / area, (b[0] - a[0]) / area
        deepen = b_x * (b[2] - a[2]) + c_x * (c[2] - a[2])
        top = max(math.ceil(min(a[1], b[1], c[1])), 0)
        for row in range(top, min(math.floor(max(a[1], b[1], c[1])), rows - 1) + 1):
            of_b, of_c = b_y * (row - a[1]) - b_x * a[0], c_y * (row - a[1]) - c_x * a[0]
            low, high = _span(of_b, b_x, left, right)
            low, high = _span(of_c, c_x, low, high)
            low, high = _span(1 - of_b - of_c, -b_x - c_x, low, high)
            start = a[2] + of_b * (b[2] - a[2]) + of_c * (c[2] - a[2])
            for column in range(low, high + 1):
                here = start + deepen * column
                if here < depth[row, np.uint64(column)]:
                    depth[row, np.uint64(column)], owner[row, np.uint64(column)] = here, face


@kernel
def shade(
    screen: Array, faces: Array, skin: Array, owner: Array, grain: Array, paint: Paint,
    work: Array, image: Array,
) -> None:  # fmt: skip
    """Colour the pixels that a face owns. `work` is (SKIN_COLUMNS + 3, columns).

    Each row's clay is first gathered into `work`, so that the lighting runs in vector registers.
    """
    rows, columns = owner.shape
    for row in range(rows):
        count = column = 0
        while column < columns:
            face, first = owner[row, column], column
            while column < columns and owner[row, np.uint64(column)] == face:
                column += 1
            if face >= 0:
                _interpolate(screen, faces, skin, face, (row, first, column - first), work, count)
                count += column - first
        _sample_grain(work, count, grain)
        _light(work, count, paint)
        count = 0
        for column in range(columns):
            if owner[row, column] >= 0:
                for channel in range(3):
                    level = np.int32(work[SKIN_COLUMNS + channel, np.uint64(count)])
                    image[row, column, channel] = level
                count += 1


@kernel
def _interpolate(
    screen: Array, faces: Array, skin: Array, face: int, run: tuple[int, int, int], work: Array,
    at: int,
) -> None:  # fmt: skip
    row, first, count = run
    i, j, k = np.uint32(faces[face, 0]), np.uint32(faces[face, 1]), np.uint32(faces[face, 2])
    ab_x, ab_y = screen[j, 0] - screen[i, 0], screen[j, 1] - screen[i, 1]
    ac_x, ac_y = screen[k, 0] - screen[i, 0], screen[k, 1] - screen[i, 1]
    x, y = _F(first) - screen[i, 0], _F(row) - screen[i, 1]
    per_area = _F(1) / (ab_x * ac_y - ab_y * ac_x)
    of_b, of_c = (x * ac_y - y * ac_x) * per_area, (y * ab_x - x * ab_y) * per_area
    for value in range(SKIN_COLUMNS):
        to_b, to_c = skin[j, value] - skin[i, value], skin[k, value] - skin[i, value]
        start = skin[i, value] + of_b * to_b + of_c * to_c
        step = (ac_y * to_b - ab_y * to_c) * per_area
        # Eight at a time, whatever the run's length: the next run overwrites the excess.
        for block in range(0, count, 8):
            for lane in range(8):
                work[value, np.uint64(at + block) + np.uint64(lane)] = start + step * _F(lane)
            start += _F(8) * step


@kernel
def _sample_grain(work: Array, count: int, grain: Array) -> None:
    """A texel is four uint16 in a uint64, so one multiplication weighs its tone and both slopes."""
    wrap, whole = GRAIN_TEXELS - 1, np.uint64(16)
    for k in range(count):
        u, v = np.int32(_F(16) * work[3, k] + _F(0.5)), np.int32(_F(16) * work[4, k] + _F(0.5))
        left, right = np.uint64(u >> 4 & wrap), np.uint64((u >> 4) + 1 & wrap)
        upper, lower = np.uint64(v >> 4 & wrap), np.uint64((v >> 4) + 1 & wrap)
        across, down = np.uint64(u & 15), np.uint64(v & 15)
        above = (whole - across) * grain[upper, left] + across * grain[upper, right]
        below = (whole - across) * grain[lower, left] + across * grain[lower, right]
        texel = np.int64((whole - down) * above + down * below)
        for part in range(3):
            work[SKIN_COLUMNS + part, k] = np.int32(texel >> 16 * part & 0xFFFF)


@kernel
def _light(work: Array, count: int, paint: Paint) -> None:
    lamp = _F(paint.lamp[0]), _F(paint.lamp[1]), _F(paint.lamp[2])
    half = _F(paint.halfway[0]), _F(paint.halfway[1]), _F(paint.halfway[2])
    red, green, blue = _F(paint.colour[0]), _F(paint.colour[1]), _F(paint.colour[2])
    gloss, one, per_level = _F(paint.gloss * 255**2), _F(1), _F(1 / (128 * 256))
    for k in range(count):
        x, y = work[0, k] + work[8, k] * per_level - one, work[1, k] + work[9, k] * per_level - one
        z = work[2, k]
        per_length = one / np.sqrt(x * x + y * y + z * z)
        facing = max((x * lamp[0] + y * lamp[1] + z * lamp[2]) * per_length, _F(0))
        off_mirror = one - (x * half[0] + y * half[1] + z * half[2]) * per_length
        glint = one / (one + _F(110) * off_mirror)
        shine = gloss * glint * glint * glint * work[5, k]
        matt = (_F(0.72) * facing * work[5, k] + _F(0.28) * work[6, k]) * (
            work[7, k] * per_level
        ) ** 2
        work[7, k] = min(np.sqrt(red * matt + shine) + _F(0.5), _F(255))
        work[8, k] = min(np.sqrt(green * matt + shine) + _F(0.5), _F(255))
        work[9, k] = min(np.sqrt(blue * matt + shine) + _F(0.5), _F(255))
