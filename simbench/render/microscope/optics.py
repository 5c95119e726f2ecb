"""The microscope's settings, and the cameras and the lamp that follow from them."""

import math
from typing import NamedTuple

import numpy as np

from simbench.api.settings import Settings, between
from simbench.api.stereo import Camera
from simbench.geometry.transforms import heading, rotation_about
from simbench.geometry.vectors import Array, Triple


class Optics(Settings):
    columns: int = between(128, 2048, 1024)
    rows: int = between(96, 2048, 768)
    field_mm: float = between(4, 60, 22.0, "across the image, in focus")
    working_distance_mm: float = between(80, 500, 200.0)
    baseline_mm: float = between(5, 80, 24.0, "the axes converge at the focus")
    focus_mm: float = between(0, 10, 2.8, "above the table")
    aperture: float = between(0, 0.05, 0.02, "numerical; it sets the depth of field")
    tilt_deg: float = between(0, 20, 3.0)
    distortion: float = between(-0.05, 0.05, -0.01, "radial, as a share at the image's corner")
    lamp_deg: float = between(0, 40, 18.0, "from the vertical")
    unevenness: float = between(0, 0.7, 0.3, "light lost at the darkest corner")
    noise_levels: float = between(0, 20, 2.0, "SD, of 255")
    exposure_ms: float = between(0.1, 100, 15.0)


class Head(NamedTuple):
    """The cameras are in the table's frame."""

    cameras: tuple[Camera, Camera]
    lamp: Triple  # toward it
    gains: tuple[Array, Array]  # a coarse map of each image's brightness


def mount(optics: Optics, rng: np.random.Generator) -> Head:
    """No two cameras are aligned perfectly, or equally bright."""
    distance_mm, size = optics.working_distance_mm, np.array([optics.columns, optics.rows])
    tilt = rotation_about(heading(rng.uniform(0, math.tau), 0), math.radians(optics.tilt_deg))
    cameras = []
    for side in (-1, 1):
        focal = optics.columns * distance_mm / optics.field_mm * rng.normal(1, 0.002)
        x, y = (size - 1) / 2 + rng.normal(0, 0.004 * optics.columns, 2)
        converge = math.asin(side * optics.baseline_mm / 2 / distance_mm)
        table_from_camera = (
            tilt
            @ rotation_about(np.array([0.0, 1.0, 0.0]), converge)
            @ rotation_about(np.array([0.0, 0.0, 1.0]), rng.normal(0, 0.004))
            @ np.diag([1.0, -1.0, -1.0])
        )
        centre = np.array([0, 0, optics.focus_mm]) - distance_mm * table_from_camera[:, 2]
        radial = optics.distortion * (2 * focal / math.hypot(*size)) ** 2
        cameras.append(
            Camera(
                (optics.columns, optics.rows),
                np.array([[focal, 0, x], [0, focal, y], [0, 0, 1]]),
                np.array([radial, 0, 0, 0]),
                table_from_camera.T,
                -centre @ table_from_camera,
            )
        )
    lamp = heading(rng.uniform(0, math.tau), math.radians(90 - optics.lamp_deg))
    spot, grid = rng.uniform(-0.4, 0.4, 2), np.moveaxis(np.mgrid[-1:1:24j, -1:1:32j], 0, -1)
    gains = []
    for _ in cameras:
        away = ((grid - spot - rng.normal(0, 0.08, 2)) ** 2).sum(-1)
        gain = rng.normal(1.05, 0.025) * (1 - optics.unevenness * away / away.max())
        gains.append(gain.astype(np.float32))
    return Head((cameras[0], cameras[1]), tuple(lamp.tolist()), (gains[0], gains[1]))
