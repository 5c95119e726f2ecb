"""The simulated Micron's end of its UDP link."""

import numpy as np

from simbench.api.errors import InputError
from simbench.api.vessels import MicronState
from simbench.bench.serve.options import MICRON_VERSIONS, ServeOptions
from simbench.bench.serve.plant import Order
from simbench.formats.micron import Flags, Mode, Point, Status
from simbench.formats.micron_link import DeviceLink
from simbench.formats.wire import LOOPBACK, resolve
from simbench.geometry.vectors import Array
from simbench.world.clay.micron import SHAFT_POINT_MM

_FLAGS = {
    (valid, saturated): Flags(Flags.POSITION_VALID * valid + Flags.POSITION_SATURATED * saturated)
    for valid in (False, True)
    for saturated in (False, True)
}


class MicronPort:
    """It is an older controller, so float 4 of a command fires its laser, as float 7 does."""

    def __init__(self, options: ServeOptions) -> None:
        if options.client_host is None and not resolve(options.bind_host)[0].startswith("127."):
            raise InputError("Micron's status goes to one host. Name it with --client-host.")
        self.link = DeviceLink(
            options.client_host or LOOPBACK,
            bind_host=options.bind_host,
            status_port=options.status_port,
            command_port=options.command_port,
        )
        self._version, self.sequence = MICRON_VERSIONS[options.micron_version], 0

    @property
    def datagrams(self) -> int:
        """From the client, good or bad."""
        counts = self.link.counts
        return counts.received + counts.malformed + counts.laser

    def orders(self) -> list[Order]:
        command = self.link.receive()
        if command is None:
            return []
        return [Order("goal", None if command.mode is Mode.NORMAL else np.array(command.goal_mm))]

    def publish(self, state: MicronState, goal_mm: Array | None) -> None:
        # Before the tracker first sees the tool, there is no direction.
        a, b, c = state.direction.tolist() if state.direction.any() else (0.0, 0.0, 1.0)
        points: list[Point] = []
        for point in (state.tip_mm, state.hand_mm, state.hand_mm if goal_mm is None else goal_mm):
            x, y, z = point.tolist()
            shaft = (x - SHAFT_POINT_MM * a, y - SHAFT_POINT_MM * b, z - SHAFT_POINT_MM * c)
            points += (x, y, z), shaft
        self.sequence += 1
        flags = _FLAGS[state.valid, state.saturated]
        self.link.send(Status._make((self._version, self.sequence, flags, *points, (), ())))
