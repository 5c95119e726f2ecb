"""Turns a pair into what matching needs: masks, and the clay's grain without its highlights."""

import dataclasses
from typing import NamedTuple

import cv2
import numpy as np

from simbench.api.errors import InputError
from simbench.api.stereo import Camera, StereoCalibration
from simbench.geometry.compiled import kernel
from simbench.geometry.vectors import Array
from simbench.perception.dense_stereo import rectified_cameras
from simbench.perception.runtime import Network

COLUMNS, NETWORK_COLUMNS = 1024, 256
SHRINK = COLUMNS // NETWORK_COLUMNS
_PALER = 0.22  # than the clay, in least over most channel: a highlight's core, or a missed tool
_F = np.float32


class View(NamedTuple):
    """`seen` is in the camera's own image, and the rest are rectified."""

    seen: Array  # the network's score for vessel that no tool hides, at its own size
    vessel: Array  # its score for vessel, hidden or not
    near_tool: Array  # uint8: where the vessel's score cannot be trusted
    clay: Array  # uint8: clear of outlines and tools
    usable: Array  # uint8: and of highlights
    grain: Array  # float32, the logarithm of the clay's colourfulness


def network_input(image: Array, columns: int = NETWORK_COLUMNS) -> Array:
    size = (columns, max(round(columns * image.shape[0] / image.shape[1]), 1))
    while image.shape[1] >= 4 * columns:  # OpenCV halves several times faster than it quarters
        image = cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA).transpose(2, 0, 1)


def where_positive(scores: Array, shape: tuple[int, ...]) -> Array:
    """Enlarged as bytes, which is several times faster than as floats."""
    levels = cv2.convertScaleAbs(scores.clip(-8, 8), alpha=15, beta=127.5)
    return cv2.resize(levels, shape[::-1]) > 127


def check_network(network: Network) -> Network:
    if network.inputs != 3 or network.outputs != 2 or not network.per_pixel:
        raise InputError(f"{network.path}: must take RGB, and give two scores for each pixel.")
    return network


def working_cameras(cameras: StereoCalibration) -> StereoCalibration:
    """Rectified, and scaled to the width that windows and cells are sized for."""
    ideal, (columns, rows) = rectified_cameras(cameras), cameras.left.size
    zoom = COLUMNS / columns
    scaled = np.array([[zoom, 0, (zoom - 1) / 2], [0, zoom, (zoom - 1) / 2], [0, 0, 1]])
    size = (COLUMNS, SHRINK * round(rows * zoom / SHRINK))
    left, right = (
        dataclasses.replace(each, size=size, matrix=scaled @ each.matrix)
        for each in (ideal.left, ideal.right)
    )
    return StereoCalibration(left, right)


class Viewer:
    def __init__(self, network: Network, camera: Camera, ideal: Camera) -> None:
        self._network, self._size = network, camera.size
        small = (ideal.size[0] // SHRINK, ideal.size[1] // SHRINK)
        # A border of knots, so that enlarging the map never has to extrapolate.
        knots = np.mgrid[-1 : small[1] + 1, -1 : small[0] + 1][::-1].reshape(2, -1).T
        rays = ideal.rays(SHRINK * (knots + 0.5) - 0.5)
        pixels = camera.project(camera.centre_mm + rays).reshape(small[1] + 2, -1, 2).astype(_F)
        enlarged = cv2.resize(pixels, None, fx=SHRINK, fy=SHRINK)[SHRINK:-SHRINK, SHRINK:-SHRINK]
        self._map = enlarged.copy()
        self._nearest = np.rint(enlarged).clip(-1, 2**14).astype(np.int16)
        self._small_map = (pixels[1:-1, 1:-1] + 0.5) * _F(NETWORK_COLUMNS / camera.size[0]) - 0.5
        edge = np.array(camera.size) - 2
        self._in_view = ((self._map > 1) & (self._map < edge)).all(2).view(np.uint8)

    def look(self, image: Array) -> View:
        if image.shape != (*self._size[::-1], 3):
            raise InputError(
                f"the calibration is for RGB images of {self._size}, got {image.shape[1::-1]}."
            )
        small = network_input(image)
        vessel, tool = self._network.run_any_size(small, 16)
        seen = np.minimum(vessel, -tool)
        tints = small[:, ::4, ::4][:, seen[::4, ::4] > 0] + 1.0
        palest = np.median(tints.min(0) / tints.max(0)) + _PALER if tints.size else 1.0
        vessel, tool = (
            cv2.remap(each, self._small_map, None, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
            for each in (vessel, tool)
        )
        # A tool that is out of focus veils more than it hides.
        clear = np.minimum(vessel - 1.5, -2 - cv2.dilate(tool, np.ones((5, 5), np.uint8)))
        clay = where_positive(clear, self._in_view.shape).view(np.uint8) & self._in_view
        grain, matt = np.empty(image.shape[:2], _F), np.empty(image.shape[:2], np.uint8)
        _colourfulness(image.ravel(), float(palest), grain.ravel(), matt.ravel())
        matt = cv2.remap(matt, self._nearest, None, cv2.INTER_NEAREST)
        usable = clay & cv2.erode(matt, np.ones((3, 3), np.uint8))
        cv2.GaussianBlur(grain, (3, 3), 0.9, grain)
        grain = cv2.remap(grain, self._map, None, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
        near_tool = cv2.dilate((tool > -1).view(np.uint8), np.ones((11, 11), np.uint8))
        return View(seen, vessel, near_tool, clay, usable, grain)


@kernel
def _colourfulness(rgb: Array, palest: float, grain: Array, matt: Array) -> None:
    """Highlights move with the viewpoint, but they are white, so in linear light they cancel here.

    The logarithm turns a difference in gain into an offset. A float's bits, bent by a parabola,
    are near enough to it.
    """
    for pixel in range(len(grain)):
        red = _F(rgb[3 * pixel]) ** 2
        green = _F(rgb[3 * pixel + 1]) ** 2
        blue = _F(rgb[3 * pixel + 2]) ** 2
        matt[pixel] = min(red, green, blue) < _F(palest**2) * max(red, green, blue)
        white = _F(0.95 / 3) * (red + green + blue)
        power = (red - white) ** 2 + (green - white) ** 2 + (blue - white) ** 2 + _F(4e4)
        bits = _F(power).view(np.int32)
        part = _F(bits & 0x7FFFFF) * _F(2**-23)
        octaves = _F((bits >> 23) - 150) + part + _F(0.3431) * part * (_F(1) - part)
        grain[pixel] = octaves * _F(0.1733)  # ln 2 / 4: the log of a level
