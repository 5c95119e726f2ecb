"""A non-blocking UDP socket that talks to one host."""

import dataclasses
import ipaddress
import socket
import struct
import sys
import time
from collections.abc import Iterator
from typing import Self

from simbench.api.errors import InputError
from simbench.formats.wire import Address, resolve, resolve_peer

_SO_TIMESTAMP = 29  # Linux's; the socket module has no name for it
_TIMEVAL = struct.Struct("ll")
_LARGEST = 2048  # longer than any valid datagram, so one that is cut to this fails its length check
_MOST_AT_ONCE = 4096  # more than the socket holds: only a flood gets here, and must not trap us


@dataclasses.dataclass
class Counts:
    received: int = 0  # accepted
    foreign: int = 0  # from another host
    malformed: int = 0
    out_of_order: int = 0  # repeated, late, stray, or waiting for a jump to be confirmed
    lost: int = 0
    restarts: int = 0
    laser: int = 0  # commands that would have fired it
    sent: int = 0
    unsent: int = 0


def _is_loopback(address: Address) -> bool:
    return ipaddress.ip_address(address[0]).is_loopback


class UdpLink:
    def __init__(self, bind: Address, peer: Address) -> None:
        local, self.peer = resolve(*bind), resolve_peer(*peer)
        if _is_loopback(local) and not _is_loopback(self.peer):
            raise InputError(
                f"{peer[0]} cannot be reached from {bind[0]}. Bind this machine's address on"
                " that network."
            )
        self.counts = Counts()
        self._socket = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        self._socket.setblocking(False)
        if sys.platform == "linux":
            self._socket.setsockopt(socket.SOL_SOCKET, _SO_TIMESTAMP, 1)
        try:
            self._socket.bind(local)
        except OSError as error:
            self._socket.close()
            raise InputError(f"cannot bind UDP {bind[0]}:{bind[1]}: {error.strerror}.") from None
        self.address: Address = self._socket.getsockname()

    def fileno(self) -> int:
        return self._socket.fileno()

    def close(self) -> None:
        self._socket.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _send(self, datagram: bytes) -> bool:
        try:
            self._socket.sendto(datagram, self.peer)
        except OSError:
            self.counts.unsent += 1
            return False
        self.counts.sent += 1
        return True

    def _waiting(self) -> Iterator[tuple[bytes, int]]:
        """Each datagram from the peer, and when it arrived by `time.monotonic_ns`."""
        for _ in range(_MOST_AT_ONCE):
            try:
                datagram, stamps, _, sender = self._socket.recvmsg(_LARGEST, 64)
            except BlockingIOError:
                return
            if sender[0] != self.peer[0]:
                self.counts.foreign += 1
                continue
            # A full socket drops the newest datagrams, so after a stall even the last one is old.
            # This clock is read first, so that a pause here can only overstate the age.
            now_ns, waited_ns = time.monotonic_ns(), 0
            if stamps:
                seconds, micros = _TIMEVAL.unpack(stamps[0][2])
                waited_ns = max(time.time_ns() - seconds * 10**9 - micros * 1000, 0)
            yield datagram, now_ns - waited_ns
