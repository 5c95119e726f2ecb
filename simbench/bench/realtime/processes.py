"""Starts, hurries and ends the processes of a real-time run."""

import contextlib
import os
import signal
import traceback
from collections.abc import Callable, Sequence

from simbench.bench.realtime.channel import Channel

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT, signal.SIGTSTP)


def spawn(work: Callable[[], None], not_its_own: Sequence[Channel]) -> int:
    """Fork. The terminal's signals do not reach the child, since one of us decides the order."""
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
