"""Polls open drivers as a run does: a first sample, a move of the clock's zero, then the rest."""

import threading
import time
from collections.abc import Callable

from simbench.api.hardware import WallClock
from simbench.tools.check_rig.probe import Probe
from simbench.tools.check_rig.report import Fault
from simbench.tools.check_rig.samples import IMAGERS

_POLL_S, _LEAST_WARM_UP_S = 0.0002, 0.05
HUNG_S = 3.0


def listen(probes: list[Probe], clock: WallClock, seconds: float) -> None:
    def warm(waited_s: float) -> bool:
        return waited_s > _LEAST_WARM_UP_S and all(each.heard or each.done for each in probes)

    if probes and _poll(probes, seconds, warm) and any(each.heard for each in probes):
        clock.zero_ns = time.monotonic_ns()
        for probe in probes:
            probe.restart()
        _poll(probes, seconds, lambda waited_s: all(each.done for each in probes))
    for probe in probes:
        probe.judge()


def _poll(probes: list[Probe], seconds: float, enough: Callable[[float], bool]) -> bool:
    """An imager has a thread to itself, as in a run it has a process. False if a call hung."""
    stopping, started = threading.Event(), time.monotonic()

    def loop(group: list[Probe]) -> None:
        while group and not stopping.is_set():
            for probe in group:
                probe.poll()
            time.sleep(_POLL_S)

    groups = ([p for p in probes if (p.report.role in IMAGERS) == side] for side in (True, False))
    threads = [threading.Thread(target=loop, args=(group,), daemon=True) for group in groups]
    try:
        for thread in threads:
            thread.start()
        while (waited_s := time.monotonic() - started) < seconds and not enough(waited_s):
            time.sleep(0.01)
    finally:
        stopping.set()
        for thread in threads:
            thread.join(HUNG_S)
    return not any(thread.is_alive() for thread in threads)


def close(probe: Probe) -> None:
    thread = threading.Thread(target=probe.close, daemon=True)
    thread.start()
    thread.join(HUNG_S)
    if thread.is_alive():
        probe.report.add(Fault("close", f"close() did not return in {HUNG_S:g} s."))
