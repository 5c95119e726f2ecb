"""One camera's image."""

import functools
import math
from typing import NamedTuple

import cv2
import numpy as np

from simbench.api.stereo import Camera
from simbench.geometry.compiled import kernel
from simbench.geometry.vectors import Array, Triple
from simbench.render.microscope import raster
from simbench.render.microscope.lighting import SHADOW_CELL_MM
from simbench.render.microscope.optics import Optics
from simbench.render.microscope.tools import Focus, Tool, draw_tool
from simbench.world.clay.background import Picture

_SHARP_PX, _SOFT_PX = 0.7, 2.0  # SDs; every depth's blur is a blend of these two
_NOISE_SPARE = 1 << 20


class Frame(NamedTuple):
    """An image with its exact truth."""

    image: Array  # uint8 (row, column, RGB)
    labels: Array  # TABLE, VESSEL or TOOL
    depth_mm: Array  # along the camera's axis


class Surface(NamedTuple):
    vertices_mm: Array
    faces: Array
    skin: Array
    grain: Array
    colour: Array
    gloss: float


class View:
    """It keeps the scene without its tools, so a still phantom is drawn only once."""

    def __init__(self, optics: Optics, camera: Camera, lamp: Triple, gain: Array) -> None:
        self._optics, self._camera, self._lamp = optics, camera, lamp
        x_axis, y_axis, z_axis = map(tuple, camera.rotation.tolist())
        (focal, _, x), (_, _, y), _ = camera.matrix.tolist()
        centre = tuple(camera.centre_mm.tolist())
        radial = float(camera.distortion[0])
        self.lens = raster.Lens(x_axis, y_axis, z_axis, centre, focal, (x, y), radial)
        px_per_mm = optics.columns / optics.field_mm
        # A blur circle is 2 NA dz across, and its SD is a quarter of that.
        self._focus = Focus(optics.working_distance_mm, optics.aperture / 2 * px_per_mm, lamp)
        self._gain = cv2.resize(gain, camera.size, interpolation=cv2.INTER_CUBIC)
        self._border = 8 * math.ceil(px_per_mm / 6)  # more than the phantom can sway

    def lay_table(self, picture: Picture, shade: Array | None) -> None:
        size = np.array(self._camera.size) + 2 * self._border
        knots = (np.mgrid[: size[1] // 8, : size[0] // 8][::-1].reshape(2, -1).T + 0.5) * (
            size / (size // 8)
        )
        rays = self._camera.rays(knots - 0.5 - self._border)
        depth = -self.lens.centre_mm[2] / rays[:, 2:]
        hits: Array = np.column_stack(
            [(self.lens.centre_mm + depth * rays)[:, :2] * (1, -1), depth]
        )
        hits = cv2.resize(hits.reshape(*size[::-1] // 8, 3).astype(np.float32), size.tolist())
        self._table_depth, flat_mm = hits[..., 2].copy(), hits[..., :2].copy()

        pixels = picture.pixels
        if shade is not None:
            zoom = picture.texel_mm / SHADOW_CELL_MM
            origin = (np.array(shade.shape) - 1 - zoom * (np.array(pixels.shape[1::-1]) - 1)) / 2
            to_cells = np.column_stack([zoom * np.eye(2), origin])
            flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
            shade = cv2.warpAffine(shade, to_cells, pixels.shape[1::-1], None, flags, 0, 1)
            pixels = cv2.multiply(pixels, cv2.merge([shade] * 3), dtype=cv2.CV_8U)
        middle = (pixels.shape[1] - 1) / 2, (pixels.shape[0] - 1) / 2
        texels = cv2.transform(flat_mm, np.column_stack([np.eye(2) / picture.texel_mm, middle]))
        self._table = cv2.remap(pixels, texels, None, cv2.INTER_LINEAR, None, cv2.BORDER_REFLECT)

    def set_scene(self, surface: Surface | None, shift_mm: Triple, swell_mm: float) -> None:
        columns, rows = self._camera.size
        rest = raster.to_screen(self.lens, (0.0, 0.0, 0.0))
        moved = np.subtract(raster.to_screen(self.lens, shift_mm), rest)
        x, y = (self._border - moved[:2]).clip(0, 2 * self._border)
        image = cv2.warpAffine(self._table, np.array([[1, 0, -x], [0, 1, -y]]), (columns, rows))
        depth = self._table_depth[round(y) :, round(x) :][:rows, :columns] + np.float32(moved[2])
        owner = np.full((rows, columns), -1, np.int32)
        if surface is not None:
            screen = np.empty(surface.vertices_mm.shape, np.float32)
            raster.project(self.lens, surface.vertices_mm, surface.skin, shift_mm, swell_mm, screen)
            raster.rasterise(screen, surface.faces, depth, owner)
            halfway = np.subtract(self._lamp, self.lens.z_axis)
            paint = raster.Paint(
                tuple((surface.colour**2).tolist()),
                surface.gloss,
                self._lamp,
                tuple((halfway / np.linalg.norm(halfway)).tolist()),
            )
            work = np.empty((raster.SKIN_COLUMNS + 3, columns + 16), np.float32)
            raster.shade(
                screen, surface.faces, surface.skin, owner, surface.grain, paint, work, image
            )
        sharp = cv2.GaussianBlur(image, (3, 3), _SHARP_PX)
        soft = cv2.blur(image, (7, 7))
        _defocus(sharp.ravel(), soft.ravel(), depth.ravel(), self._gain.ravel(), self._focus)
        self.scene = Frame(sharp, (owner >= 0).view(np.uint8), depth)

    def expose(self, tools: list[Tool], shake_px: Array | None, rng: np.random.Generator) -> Frame:
        """`shake_px` is the path that the whole image takes during the exposure."""
        image, labels, depth = (each.copy() for each in self.scene)
        for tool in tools:
            draw_tool(tool, self.lens, self._focus, depth, image.reshape(len(image), -1), labels)
        if shake_px is not None:
            image = cv2.filter2D(image, -1, _smear(shake_px), borderType=cv2.BORDER_REPLICATE)
        noise = _noise(image.size, self._optics.noise_levels)[rng.integers(_NOISE_SPARE) :]
        _add_noise(image.ravel(), noise)
        return Frame(image, labels, depth)


@kernel
def _defocus(sharp: Array, soft: Array, depth: Array, gain: Array, focus: Focus) -> None:
    """Blend in as much of `soft` as gives each pixel the variance of its blur."""
    per_mm2 = np.float32(focus.blur_px_per_mm**2 / (_SOFT_PX**2 - _SHARP_PX**2))
    for pixel in range(len(depth)):
        share = min(per_mm2 * (depth[pixel] - np.float32(focus.depth_mm)) ** 2, np.float32(1))
        for channel in range(3):
            level = np.float32(sharp[3 * pixel + channel])
            level = (level + share * (np.float32(soft[3 * pixel + channel]) - level)) * gain[pixel]
            sharp[3 * pixel + channel] = np.int32(min(level + np.float32(0.5), np.float32(255)))


def _smear(path_px: Array) -> Array:
    reach = math.ceil(abs(path_px).max()) + 1
    taps = np.arange(-reach, reach + 1)
    x, y = (1 - abs(taps + path_px.T[..., None])).clip(0)
    return y.T @ x / len(path_px)


@functools.lru_cache(maxsize=2)
def _unit_noise(count: int) -> Array:
    return np.random.default_rng(count).standard_normal(count + _NOISE_SPARE, np.float32)


@functools.lru_cache(maxsize=4)
def _noise(count: int, levels: float) -> Array:
    """Each image takes a window of this table. Past the camera's gamma, shot noise is even."""
    return cv2.multiply(_unit_noise(count)[None], levels, dtype=cv2.CV_8S).ravel()


@kernel
def _add_noise(levels: Array, noise: Array) -> None:
    for index in range(len(levels)):
        levels[index] = min(max(np.int16(levels[index]) + np.int16(noise[index]), 0), 255)
