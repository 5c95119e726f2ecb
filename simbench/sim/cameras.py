"""A simulated stereo microscope over a clay world."""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Literal

import cv2
import numpy as np

from simbench.api.drivers import Clock
from simbench.api.settings import Settings, between
from simbench.api.stereo import Camera, StereoCalibration, StereoPair
from simbench.geometry.transforms import Transform, heading, random_direction, rotation_about
from simbench.geometry.vectors import Array
from simbench.render.microscope.optics import Optics
from simbench.render.microscope.stereo import Microscope, Moment
from simbench.render.microscope.tools import Tool
from simbench.render.microscope.view import Frame
from simbench.world.clay.world import ClayWorld
from simbench.world.state import STEP_NS

_STEEL, _DARK_STEEL = (165.0, 168.0, 175.0), (95.0, 98.0, 105.0)
_SHAKE_HZ, _SHAKE_S = 14.0, 0.25
_GAMMA = 2.2


class Occluder(Settings):
    """A second tool, such as a sucker, that comes in over the vessels and sweeps about."""

    diameter_mm: float = between(0, 6, 0.0, "0 for none")
    from_s: float = between(0, 3600, 6.0)
    sweep_s: float = between(1, 600, 25.0, "there and back")


class CameraSettings(Optics):
    driver: Literal["sim"]
    rate_hz: float = between(0.2, 60, 5.0)
    transfer_ms: float = between(0, 1000, 20.0, "from the end of the exposure to its arrival")
    bumps_per_s: float = between(0, 2, 0.03, "that shake the microscope")
    bump_px: float = between(0, 30, 8.0, "amplitude")
    registration_error_um: float = between(0, 2000, 20.0, "of the cameras against the tracker")
    registration_error_deg: float = between(0, 5, 0.05)
    calibration_error_px: float = between(0, 5, 0.03, "SD, of each camera's middle")
    believed_error_um: float = between(0, 2000, 12.0, "the SD that the calibration states")
    occluder: Occluder = Occluder()


class SimulatedCameras:
    """Renders a pair only if somebody reads it."""

    def __init__(
        self,
        settings: CameraSettings,
        world: ClayWorld,
        tracker_from_table: Transform,
        clock: Clock,
        rng: np.random.Generator,
    ) -> None:
        self._settings, self._world, self._clock = settings, world, clock
        optics_rng, error_rng, self._bump_rng = rng.spawn(3)
        self.microscope = Microscope(settings, world.body, optics_rng)
        self.calibration = _believed(
            settings, self.microscope.cameras, tracker_from_table, error_rng
        )
        self.period_ns = round(1e9 / settings.rate_hz)
        self._exposure_ns = round(1e6 * settings.exposure_ms)
        self._seed, self._bearing = int(rng.integers(2**63)), rng.uniform(0, math.tau)
        self._above_mm = float(world.body.mesh.vertices_mm[:, 2].max()) + 6
        self._last_bump_s, self._next_bump_s = -math.inf, self._until_a_bump_s()
        self.frames: tuple[Frame, Frame] | None = None  # the last pair rendered, with its truth

    def start(self, on_scan: Callable[[Callable[[], StereoPair]], None]) -> None:
        clock, start_ns = self._clock, self._clock.now_ns
        end_ns = start_ns + self._exposure_ns

        def finish() -> None:
            self._world.advance_to(end_ns)
            arrival_ns = end_ns + round(self._settings.transfer_ms * 1e6)
            moment, capture_ns = self.moment(start_ns, end_ns), (start_ns + end_ns) // 2
            fetch = functools.partial(self.render, moment, capture_ns, arrival_ns)
            clock.at(arrival_ns, lambda: on_scan(fetch))

        clock.at(end_ns, finish)
        clock.at(start_ns + max(self.period_ns, self._exposure_ns), lambda: self.start(on_scan))

    def moment(self, start_ns: int, end_ns: int) -> Moment:
        first, last = self._world.step_at(start_ns), self._world.step_at(end_ns)
        tip, time_s = (first["tip_mm"] + last["tip_mm"]) / 2, (start_ns + end_ns) / 2e9
        direction = last["tip_mm"] - last["shaft_mm"]
        tool = Tool(
            tuple(tip.tolist()),
            tuple((direction / math.hypot(*direction)).tolist()),
            tuple((last["tip_mm"] - first["tip_mm"]).tolist()),
            0.2,
            8.0,
            0.6,
            _STEEL,
        )
        middle = self._world.step_at((start_ns + end_ns) // 2 // STEP_NS * STEP_NS)
        return Moment(
            [tool, *self._occluders(time_s)],
            tuple(middle["shift_mm"].tolist()),
            float(middle["swell_mm"]),
            self._shake_px(np.linspace(start_ns, end_ns, 16) / 1e9),
        )

    def render(
        self, moment: Moment, capture_ns: int, arrival_ns: int, loss_db: float = 0.0
    ) -> StereoPair:
        rng = np.random.default_rng([self._seed, capture_ns])
        self.frames = left, right = self.microscope.render(moment, rng)
        images = [left.image, right.image]
        if loss_db:
            images = [self._dimmed(each, loss_db, rng) for each in images]
        images[0].flags.writeable = images[1].flags.writeable = False
        return StereoPair(images[0], images[1], capture_ns, arrival_ns)

    def _dimmed(self, image: Array, loss_db: float, rng: np.random.Generator) -> Array:
        """Scaling dims the noise too, so what it takes of that is put back."""
        gain, noise = 10 ** (-loss_db / 10 / _GAMMA), np.empty(image.shape, np.int16)
        cv2.setRNGSeed(int(rng.integers(2**31)))
        sd = self._settings.noise_levels * math.sqrt(1 - gain**2)
        cv2.randn(noise.reshape(-1), np.zeros(1), np.full(1, sd))
        return cv2.addWeighted(image, gain, noise, 1, 0, dtype=cv2.CV_8U)

    def _occluders(self, time_s: float) -> list[Tool]:
        occluder = self._settings.occluder
        since_s, radius = time_s - occluder.from_s, occluder.diameter_mm / 2
        if not radius or since_s < 0:
            return []
        inward, sideways = heading(self._bearing, 0), heading(self._bearing + math.pi / 2, 0)
        tip = inward * (7 - 25 * math.exp(-since_s / 1.5)) + (0, 0, self._above_mm)
        tip += sideways * 4 * math.sin(math.tau * since_s / occluder.sweep_s)
        direction = tuple(heading(self._bearing, -0.45).tolist())
        return [Tool(tuple(tip.tolist()), direction, (0.0,) * 3, radius, 0.0, radius, _DARK_STEEL)]

    def _until_a_bump_s(self) -> float:
        return self._bump_rng.exponential(1 / max(self._settings.bumps_per_s, 1e-9))

    def _shake_px(self, times_s: Array) -> Array | None:
        while self._next_bump_s < times_s[-1]:
            self._last_bump_s = self._next_bump_s
            self._next_bump_s += self._until_a_bump_s()
        since_s = (times_s - self._last_bump_s).clip(0, 100)
        size = self._settings.bump_px * np.exp(-since_s / _SHAKE_S)
        if size.max() < 0.02:
            return None
        phase = math.tau * _SHAKE_HZ * since_s
        return size[:, None] * np.column_stack([np.sin(phase), 0.6 * np.sin(1.3 * phase)])


def _believed(
    settings: CameraSettings,
    cameras: tuple[Camera, Camera],
    tracker_from_table: Transform,
    rng: np.random.Generator,
) -> StereoCalibration:
    """It comes from tip sightings, so its error turns about the field and not the cameras."""
    turn = rotation_about(random_direction(rng), math.radians(settings.registration_error_deg))
    shift, middle = random_direction(rng) * settings.registration_error_um / 1000, (0, 0, 5)
    table_from_tracker = (
        Transform(turn, middle - turn @ middle + shift) @ tracker_from_table.inverse()
    )
    believed = []
    for camera in cameras:
        pose, matrix = camera.camera_from_world @ table_from_tracker, camera.matrix.copy()
        matrix[:2, 2] += rng.normal(0, settings.calibration_error_px, 2)
        believed.append(
            dataclasses.replace(
                camera, matrix=matrix, rotation=pose.rotation, translation_mm=pose.translation_mm
            )
        )
    return StereoCalibration(believed[0], believed[1], sigma_mm=settings.believed_error_um / 1000)
