"""Faults between an imager and the pipeline: which frames arrive, when, and looking how."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

from simbench.api.drivers import Imager
from simbench.api.oct import OctScan
from simbench.sim.faults import kinds
from simbench.sim.faults.pictures import spoil
from simbench.sim.faults.schedule import Schedule

Fetch = Callable[..., Any]
_LONGEST_HOLD_NS = 10**10


class FaultyLink:
    """The imager's own `fetch` must take `loss_db`. Frames that nobody reads stay unrendered."""

    def __init__(self, imager: Imager, faults: Schedule) -> None:
        self._imager, self._faults = imager, faults
        self._last: tuple[Fetch, int] | None = None  # the newest real frame, and when it was sent
        self._free_ns = 0  # when the frames that are queued will have arrived

    def start(self, on_scan: Callable[[Fetch], None]) -> None:
        self._imager.start(lambda fetch: self._send(fetch, on_scan))

    def _send(self, fetch: Fetch, on_scan: Callable[[Fetch], None]) -> None:
        acting, clock = self._faults.acting, self._faults.clock
        if self._last is None or not acting(kinds.FrozenFrames):
            self._last = self._spoiled(fetch), clock.now_ns
        fetch, sent_ns = self._last
        if sum(each.rng.random() < each.fault.rate for each in acting(kinds.DroppedFrames)):
            return
        queued_ms = sum(each.fault.ms for each in acting(kinds.Delay))
        queued_ms += sum(each.fault.ms * each.rng.random() for each in acting(kinds.Jitter))
        held_ms = sum(
            each.fault.ms * (each.rng.random() < each.fault.rate)
            for each in acting(kinds.ReorderedFrames)
        )
        self._free_ns = max(self._free_ns, clock.now_ns + round(queued_ms * 1e6))
        arrival_ns = min(self._free_ns + round(held_ms * 1e6), clock.now_ns + _LONGEST_HOLD_NS)
        late = functools.partial(_stamped, fetch, clock.now_ns - sent_ns, arrival_ns)
        clock.at(arrival_ns, lambda: on_scan(late))

    def _spoiled(self, fetch: Fetch) -> Fetch:
        acting = self._faults.acting
        loss_db = sum(each.fault.db for each in acting(kinds.SignalLoss))
        blurs = [each.fault for each in acting(kinds.Blur)]
        stripes = [(each.fault, int(each.rng.integers(2**63))) for each in acting(kinds.Stripes)]
        index_share = 1.0
        for each in acting(kinds.WrongIndex):
            index_share *= 1 + each.fault.error_pct / 100

        @functools.cache  # a frozen frame is read many times
        def fetch_spoiled() -> Any:
            frame = fetch(loss_db=loss_db)
            if not isinstance(frame, OctScan):
                left, right = spoil([frame.left, frame.right], blurs, stripes)
                return dataclasses.replace(frame, left=left, right=right)
            spacing_mm = frame.layout.optical_spacing_mm / index_share
            layout = dataclasses.replace(frame.layout, optical_spacing_mm=spacing_mm)
            return OctScan(spoil(frame.pixels, blurs, stripes), layout, frame.arrival_ns)

        return fetch_spoiled


def behind_link(imager: Imager, faults: Schedule) -> Imager:
    return FaultyLink(imager, faults) if faults.of(kinds.FrameFault) else imager


def _stamped(fetch: Fetch, later_ns: int, arrival_ns: int) -> Any:
    """The frame, claiming to have been taken `later_ns` after it was."""
    frame = fetch()
    if isinstance(frame, OctScan):
        layout = dataclasses.replace(frame.layout, line_ns=frame.layout.line_ns + later_ns)
        return OctScan(frame.pixels, layout, arrival_ns)
    return dataclasses.replace(frame, capture_ns=frame.capture_ns + later_ns, arrival_ns=arrival_ns)
