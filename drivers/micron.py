"""Micron and its ASAP tracker, over their UDP protocol. See docs/network-drivers.md."""

import math
import time
from typing import Any

import numpy as np
from pydantic import Field

from simbench import MicronDevice, MicronState, WallClock, between
from simbench.formats.igtl import notes
from simbench.formats.igtl.endpoint import Endpoint, LinkSettings
from simbench.formats.micron import COMMAND_PORT, STATUS_PORT, Command, Flags, Mode, Status
from simbench.formats.micron_link import HostLink

_VALID = int(Flags.POSITION_VALID)
_SATURATED = int(Flags.TIP_GOAL_SATURATED | Flags.POSITION_SATURATED | Flags.OUTPUT_SATURATED)
_SILENT_NS, _BENCH_POLL_NS = 2_000_000, 100_000_000


class Micron(MicronDevice):
    """It sends only tip goals, whose laser fields are zero in every layout."""

    class Settings(MicronDevice.Settings):
        host: str = Field(description="the controller's name or IPv4 address")
        bind_host: str = Field("127.0.0.1", description="this machine's address on its network")
        status_port: int = between(1, 65535, STATUS_PORT)
        command_port: int = between(1, 65535, COMMAND_PORT)
        delay_ms: float = between(0, 100, 1.0, "from a measurement to its status's arrival")
        serve_port: int | None = Field(
            None, ge=1, le=65535, description="only for `simbench serve`: its OpenIGTLink port"
        )

    def __init__(self, settings: Any, clock: WallClock) -> None:
        super().__init__(settings, clock)
        self._link = HostLink(
            settings.host,
            bind_host=settings.bind_host,
            status_port=settings.status_port,
            command_port=settings.command_port,
        )
        self._delay_ns = round(settings.delay_ms * 1e6)
        self._status: Status | None = None
        self._replaced = 0
        self._tracked = self._sent_a_goal = False
        self._alarm, self._polled_ns = "", 0
        self._bench: Endpoint | None = None
        if settings.serve_port is not None:
            address = LinkSettings.checked({"host": settings.host, "port": settings.serve_port})
            self._bench = Endpoint(address, clock, ())

    def measure(self) -> MicronState | None:
        statuses = self._link.receive_all()
        if not statuses:
            return None
        status, self._replaced = statuses[-1][0], self._replaced + len(statuses) - 1
        self._status, flags = status, int(status.flags)
        (x, y, z), (a, b, c) = status.hand_mm, status.hand_shaft_mm
        length = math.hypot(x - a, y - b, z - c)
        self._tracked = bool(flags & _VALID and length)
        arrival_ns = self.clock.of(self._link.arrived_ns or 0)
        return MicronState(
            arrival_ns - self._delay_ns,
            arrival_ns,
            np.array(status.tip_mm),
            np.array(status.hand_mm),
            np.array(
                ((x - a) / length, (y - b) / length, (z - c) / length) if length else (0, 0, 1.0)
            ),
            self._tracked,
            bool(flags & _SATURATED),
        )

    def servo_cp(self, goal_mm: np.ndarray | None) -> None:
        if goal_mm is None:
            # Mode 0 should ignore the goal. In case a controller does not, it is the hand.
            hand_mm = self._status.hand_mm if self._status else (0.0, 0.0, 0.0)
            self._link.send(Command(Mode.NORMAL, hand_mm))
        elif self._tracked:
            self._sent_a_goal = True
            self._link.send(Command(Mode.FOLLOW_TIP, goal_mm.tolist()))

    def report_alarm(self, text: str) -> None:
        """Tell `simbench serve`, which scores alarms. Micron's own protocol has none."""
        if text != self._alarm and self._bench is not None:
            self._alarm = text
            self._bench.send(notes.Alarm(text=text[:1000]).message())

    def fileno(self) -> int:
        return self._link.fileno()

    def dropped(self) -> int:
        return self._link.counts.lost + self._link.counts.malformed + self._replaced

    def problem(self) -> str:
        counts, settings = self._link.counts, self.settings
        if counts.received:
            return "" if self._tracked else "the tracker does not see the tool."
        if counts.malformed:
            return f"{settings.host} sends datagrams that are not Micron's status 1.2 or 1.3."
        if counts.foreign:
            return f"datagrams come, but from another host than {settings.host}."
        return f"no status from {settings.host} on UDP {settings.bind_host}:{settings.status_port}."

    @property
    def ended(self) -> bool:
        if self._bench is None:
            return False
        now_ns = time.monotonic_ns()
        silent = now_ns - (self._link.arrived_ns or 0) > _SILENT_NS
        if silent or now_ns - self._polled_ns > _BENCH_POLL_NS:
            self._polled_ns = now_ns
            self._bench.receive()
        return self._bench.ended

    def close(self) -> None:
        if self._sent_a_goal:
            self._sent_a_goal = False
            self.servo_cp(None)
        self._link.close()
        if self._bench is not None:
            self._bench.close()
