"""The two ends of Micron's UDP link. No call waits."""

from simbench.formats import micron
from simbench.formats.micron import COMMAND_PORT, STATUS_PORT, Command, LaserError, Status
from simbench.formats.sequence import SequenceFilter
from simbench.formats.udp import UdpLink
from simbench.formats.wire import LOOPBACK, WireError


class HostLink(UdpLink):
    """The computer's end: status in, commands out."""

    def __init__(
        self,
        device_host: str,
        *,
        bind_host: str = LOOPBACK,
        status_port: int = STATUS_PORT,
        command_port: int = COMMAND_PORT,
        newer_layout: bool = False,
    ) -> None:
        super().__init__((bind_host, status_port), (device_host, command_port))
        self.arrived_ns: int | None = None  # of the newest status, by `time.monotonic_ns`
        self._newer_layout = newer_layout
        self._sequence = SequenceFilter()

    def receive(self) -> Status | None:
        """The newest status, or None if nothing new has come."""
        statuses = self.receive_all()
        return statuses[-1][0] if statuses else None

    def receive_all(self) -> list[tuple[Status, int]]:
        """Every new status with its arrival time, oldest first: for a record."""
        statuses, counts = [], self.counts
        for datagram, arrived_ns in self._waiting():
            try:
                status = micron.decode_status(datagram)
            except WireError:
                counts.malformed += 1
                continue
            if self._sequence.is_new(status.sequence, arrived_ns):
                statuses.append((status, arrived_ns))
                self.arrived_ns = arrived_ns
            else:
                counts.out_of_order += 1
        counts.received += len(statuses)
        counts.lost, counts.restarts = self._sequence.lost, self._sequence.restarts
        return statuses

    def send(self, command: Command) -> bool:
        """Whether it left this machine. Raises `WireError` for a command that must not."""
        return self._send(micron.encode_command(command, newer_layout=self._newer_layout))


class DeviceLink(UdpLink):
    """A simulated Micron's end: commands in, status out."""

    def __init__(
        self,
        client_host: str,
        *,
        bind_host: str = LOOPBACK,
        status_port: int = STATUS_PORT,
        command_port: int = COMMAND_PORT,
        newer_layout: bool = False,
    ) -> None:
        super().__init__((bind_host, command_port), (client_host, status_port))
        self.arrived_ns: int | None = None  # of the newest command, by `time.monotonic_ns`
        self._newer_layout = newer_layout

    def receive(self) -> Command | None:
        """The last valid command to arrive, if any. Commands have no sequence number."""
        command = None
        for datagram, arrived_ns in self._waiting():
            try:
                command = micron.decode_command(datagram, newer_layout=self._newer_layout)
            except LaserError:
                self.counts.laser += 1
            except WireError:
                self.counts.malformed += 1
            else:
                self.counts.received += 1
                self.arrived_ns = arrived_ns
        return command

    def send(self, status: Status) -> bool:
        return self._send(micron.encode_status(status))
