"""Turns Ctrl-C, SIGTERM and a plug-in that hangs into an error that ends the run in order."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from simbench.api.errors import PluginError
from simbench.bench.timing import Stage

HUNG_AFTER_S = 60.0
INTERRUPTED = "The run was interrupted by"


@contextlib.contextmanager
def interrupts(
    on_interrupt: Callable[[PluginError], None],
    stages: Sequence[Stage] = (),
    signals: Sequence[int] = (signal.SIGINT, signal.SIGTERM),
) -> Iterator[None]:
    """A signal is raised only inside a plug-in. Anywhere else it could tear the record, so it goes
    to `on_interrupt`. Signals reach the main thread only; on another, this does nothing."""
    calls = -1

    def on_signal(number: int, frame: Any) -> None:
        error = PluginError(f"{INTERRUPTED} {signal.Signals(number).name}.")
        if any(stage.busy for stage in stages):
            raise error
        on_interrupt(error)

    def on_timer(number: int, frame: Any) -> None:
        nonlocal calls
        before, calls = calls, sum(len(stage.samples_ms) for stage in stages)
        if calls == before and any(stage.busy for stage in stages):
            raise PluginError(f"it did not return within {HUNG_AFTER_S:g} s.")

    with contextlib.ExitStack() as undo:
        if threading.current_thread() is threading.main_thread():
            for number in signals:
                undo.callback(signal.signal, number, signal.signal(number, on_signal))
            # Windows has no such timer, and a test runner may be using it.
            if (
                stages
                and hasattr(signal, "SIGALRM")
                and not signal.getitimer(signal.ITIMER_REAL)[0]
            ):
                undo.callback(
                    signal.signal, signal.SIGALRM, signal.signal(signal.SIGALRM, on_timer)
                )
                undo.callback(signal.setitimer, signal.ITIMER_REAL, 0)
                signal.setitimer(signal.ITIMER_REAL, HUNG_AFTER_S, HUNG_AFTER_S)
        yield
