"""Messages between our own processes. Sending never waits, whatever the other end is doing."""

import contextlib
import os
import pickle
import select
import signal
import socket
import struct
import traceback
from collections.abc import Callable, Sequence
from typing import Any

_LENGTH = struct.Struct("<I")
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT, signal.SIGTSTP)


class Channel:
    def __init__(self, end: socket.socket) -> None:
        self._chunk = memoryview(bytearray(2**18))
        self._end, self._incoming, self.backlog = end, bytearray(), bytearray()
        self.fileno, self.close, self.is_open = end.fileno, end.close, True

    def send(self, message: Any) -> None:
        content = pickle.dumps(message, 5)
        self.backlog += _LENGTH.pack(len(content)) + content
        self.push()

    def push(self) -> None:
        """Send what there is room for."""
        try:
            if self.backlog:
                del self.backlog[: self._end.send(self.backlog, socket.MSG_DONTWAIT)]
        except BlockingIOError:
            pass
        except OSError:
            self.backlog.clear()

    def drain(self, timeout_s: float) -> None:
        while self.backlog and select.select([], [self], [], timeout_s)[1]:
            self.push()

    def receive(self, flags: int = socket.MSG_DONTWAIT) -> list[Any]:
        """Whatever has come whole. `is_open` turns false once the other end has gone."""
        try:
            count = self._end.recv_into(self._chunk, 0, flags)
        except BlockingIOError:
            return []
        except OSError:
            count = 0
        self.is_open, incoming, messages = count > 0, self._incoming, []
        incoming += self._chunk[:count]
        while len(incoming) >= 4 and len(incoming) >= (end := 4 + _LENGTH.unpack_from(incoming)[0]):
            messages.append(pickle.loads(incoming[4:end]))
            del incoming[:end]
        return messages

    def wait(self, timeout_s: float | None = None) -> list[Any]:
        """Until something comes, or nothing has for this long."""
        self.drain(1.0)
        while self.is_open and (timeout_s is None or select.select([self], [], [], timeout_s)[0]):
            if messages := self.receive(0):
                return messages
        return []


def channel_pair() -> tuple[Channel, Channel]:
    first, second = socket.socketpair()
    return Channel(first), Channel(second)


def spawn(work: Callable[[], None], not_its_own: Sequence[Channel]) -> int:
    """Fork. The terminal's signals do not reach the child, since the servo decides the order."""
    pid = os.fork()
    if pid:
        return pid
    try:
        os.setsid()
        for number in STOP_SIGNALS:
            signal.signal(number, signal.SIG_IGN)
        for channel in not_its_own:
            channel.close()
        work()
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(0)


def kill(pid: int) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.kill(pid, signal.SIGKILL)


def hurry(priority: int) -> None:
    """Ask for real-time scheduling. Without the right to it, missed deadlines tell the cost."""
    with contextlib.suppress(AttributeError, PermissionError):
        os.sched_setscheduler(0, os.SCHED_FIFO | os.SCHED_RESET_ON_FORK, os.sched_param(priority))
