"""A simulated OCT scanner."""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any, Literal, Self

import numpy as np
from pydantic import model_validator

from simbench.api.drivers import Clock
from simbench.api.errors import PluginError
from simbench.api.oct import OctScan, Pattern, ScanField, ScanLayout
from simbench.api.settings import between
from simbench.geometry.transforms import heading
from simbench.geometry.vectors import Array
from simbench.render.oct import render_oct
from simbench.render.scanner import PROFILES, QUALITIES, Scanner
from simbench.world.injection import InjectionWorld

MOST_VOXELS, LONGEST_SCAN_S = 2**28, 20


class OctSettings(Scanner):
    """A profile and a quality give each scanner value that is not set."""

    driver: Literal["sim"]
    profile: Literal["rescan", "4d", "leica", "spectralis"]
    quality: Literal["high", "low"]
    pattern: Pattern
    width_mm: float = between(0.2, 10, about="of each B-scan")
    breadth_mm: float = between(0.01, 10, about="from the first B-scan to the last")
    transfer_ms: float = between(0, 1000, 2.0, "from the end of a scan to its arrival")
    frame_rate_hz: float = between(0, 1000, 0.0, "of scans, at most; 0 for back to back")

    @model_validator(mode="before")
    @classmethod
    def _fill_from_profile(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        # An unknown name is reported by its own field.
        profile = PROFILES.get(str(values.get("profile")), PROFILES["rescan"])
        return {**profile, **QUALITIES.get(str(values.get("quality")), QUALITIES["high"]), **values}

    @model_validator(mode="after")
    def _within_limits(self) -> Self:
        if self.cube_lines * self.ascans * self.samples > MOST_VOXELS:
            raise ValueError(f"cube_lines × ascans × samples may be {MOST_VOXELS:,} at most")
        if 0 < self.frame_rate_hz < 1 / LONGEST_SCAN_S:
            raise ValueError(f"frame_rate_hz must be 0, or {1 / LONGEST_SCAN_S:g} at least")
        self.check_duration(self.pattern)
        return self

    def line_count(self, pattern: Pattern) -> int:
        return len(ScanField(pattern, (0, 0), 0, 1, 1).lines(self.ascans, self.cube_lines)[0])

    def frame_ns(self, pattern: Pattern) -> int:
        """From the start of one scan to the start of the next."""
        shortest_ns = round(1e9 / self.frame_rate_hz) if self.frame_rate_hz else 0
        return max(self.line_count(pattern) * self.line_ns, shortest_ns)

    def check_duration(self, pattern: Pattern) -> None:
        seconds = self.line_count(pattern) * self.line_ns / 1e9
        if seconds > LONGEST_SCAN_S:
            raise ValueError(f"a {pattern} scan takes {seconds:.0f} s; {LONGEST_SCAN_S} s at most")


class SimulatedOct:
    """Renders a scan only if somebody reads it."""

    def __init__(
        self,
        settings: OctSettings,
        world: InjectionWorld,
        clock: Clock,
        field: ScanField,
        seed: int,
    ) -> None:
        self._settings, self._world, self._clock, self._seed = settings, world, clock, seed
        self._field = field
        self.labels: Array | None = None  # of the last scan rendered
        self.aside_mm: Callable[[], float] = lambda: 0.0  # of where it is steered
        self.is_watched = True  # if nobody will look at the pixels, scans come without any

    def steer(self, field: ScanField) -> None:
        if field.pattern != self._field.pattern:
            try:
                self._settings.check_duration(field.pattern)
            except ValueError as error:
                raise PluginError(f"the scanner refused a field: {error}.") from None
        self._field = field

    def start(self, on_scan: Callable[[Callable[[], OctScan]], None]) -> None:
        settings, clock = self._settings, self._clock
        layout = self.plan(clock.now_ns)
        end_ns = clock.now_ns + len(layout.line_ns) * settings.line_ns
        next_ns = clock.now_ns + settings.frame_ns(layout.field.pattern)

        def finish() -> None:
            self._world.advance_to(end_ns)
            arrival_ns = end_ns + round(settings.transfer_ms * 1e6)
            states = self._world.states_at(layout.line_ns)
            fetch = functools.partial(self.render, layout, states, arrival_ns)
            clock.at(arrival_ns, lambda: on_scan(fetch))
            if next_ns == end_ns:
                self.start(on_scan)
            else:
                clock.at(next_ns, lambda: self.start(on_scan))

        clock.at(end_ns, finish)

    def plan(self, start_ns: int) -> ScanLayout:
        settings, field = self._settings, self._field
        if aside_mm := self.aside_mm():
            centre = field.centre_mm + aside_mm * heading(field.angle_rad + math.pi / 2, 0)[:2]
            field = dataclasses.replace(field, centre_mm=tuple(centre.clip(-5, 5)))
        origins, steps = field.lines(settings.ascans, settings.cube_lines)
        line_ns = start_ns + settings.line_ns // 2 + settings.line_ns * np.arange(len(origins))
        return ScanLayout(field, line_ns, origins, steps, settings.optical_spacing_mm)

    def render(
        self, layout: ScanLayout, states: Array, arrival_ns: int, loss_db: float = 0.0
    ) -> OctScan:
        if not self.is_watched:
            return OctScan(np.empty((len(states), 0, 0), np.uint8), layout, arrival_ns)
        model, lines = self._world.model, (layout.origin_mm, layout.step_mm)
        rng = np.random.default_rng([self._seed, arrival_ns])
        scanner = self._settings
        if loss_db:
            scanner = scanner.model_copy(update={"snr_db": scanner.snr_db - loss_db})
        pixels, self.labels = render_oct(scanner, model.retina, model.needle, states, lines, rng)
        pixels.flags.writeable = False
        return OctScan(pixels, layout, arrival_ns)
