"""The simulated devices behind their supervisor, driven by a client's orders.

Nothing here reads the wall's clock, so the same orders at the same times give the same run.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, Literal, NamedTuple

from simbench.api.errors import PluginError
from simbench.bench.clock import EventClock
from simbench.bench.loop import Listener
from simbench.bench.plan import Plan
from simbench.bench.session import Session
from simbench.formats.igtl.notes import Stream
from simbench.geometry.vectors import Array

GONE_NS = 250_000_000  # a client that is silent for this long at the end did not see the run out
_ABANDONED_NS = 5_000_000_000  # and after this long the run ends


class Order(NamedTuple):
    kind: Literal["servo_cv", "servo_cp", "flow", "steer", "done", "goal", "alarm", "ack"]
    value: Any = None


class Plant(ABC):
    streams: ClassVar[tuple[Stream, ...]]  # the first is the imager's
    longest_period_ns: ClassVar[int]  # between readings, in real time

    def __init__(self, plan: Plan, session: Session, clock: EventClock, lockstep: bool) -> None:
        self.session, self.clock, self.rig = session, clock, plan.rig
        self.end_ns = self.duration_ns = clock.end_ns
        period_ns = round(1e9 / plan.rig.control_rate_hz)
        self.period_ns = period_ns if lockstep else min(period_ns, self.longest_period_ns)
        self.listeners: list[Listener] = []
        self.on_reading: Callable[[Any], None] = lambda observation: None
        self.on_frame: Callable[[Callable[[], Any]], None] = lambda fetch: None
        self.supervisor = session.supervise(None, watch_vision=False)
        self.supervisor.on_event = self.tell
        self.observation: Any = None
        self.commanded = self.done = False
        self.error: str | None = None
        self._command: Any = None  # that the client has given since that observation
        self._heard_ns = self._horizon_ns = 0
        latency = plan.run.latency
        self._frame_delay_ns = round((latency.perception_ms or 0) * 1e6)
        self._order_delay_ns = round((latency.controller_ms or 0) * 1e6)

    @property
    @abstractmethod
    def has_reading(self) -> bool: ...

    @abstractmethod
    def true_pose(self) -> tuple[Array, Array]:
        """The tip and its direction now, in the phantom's frame."""

    @abstractmethod
    def _obey(self, orders: list[Order]) -> None: ...

    def draw_ahead(self) -> None:  # noqa: B027
        """Do now whatever would later hold up a step."""

    def stop_scoring(self) -> None:
        """For the twin that only keeps time."""
        self.listeners = []

    @property
    def over(self) -> bool:
        return self.clock.now_ns >= self.end_ns

    @property
    def silent_ns(self) -> int:
        return 0 if self.done else self.clock.now_ns - self._heard_ns

    def begin(self) -> None:
        clock = self.clock
        self.session.imager.start(
            lambda fetch: clock.at(
                clock.now_ns + self._frame_delay_ns, lambda: self.on_frame(fetch)
            )
        )
        clock.at(0, self._tick)
        self.run_to(0)

    def run_to(self, time_ns: int) -> None:
        self._horizon_ns = max(time_ns, self.clock.now_ns)
        self.end_at(self.end_ns)
        self.clock.run()

    def end_at(self, time_ns: int) -> None:
        self.end_ns, self.clock.end_ns = time_ns, min(time_ns, self._horizon_ns)

    def take(self, orders: list[Order]) -> None:
        """Orders that have arrived just now."""
        if orders and not self.over:
            self._heard_ns = self.clock.now_ns
            self.clock.at(self.clock.now_ns + self._order_delay_ns, lambda: self._apply(orders))

    def tell(self, text: str) -> None:
        for listener in self.listeners:
            listener.supervisor_said(text)

    def _apply(self, orders: list[Order]) -> None:
        try:
            if not self.done:
                self._obey(orders)
        except PluginError as error:
            self.error = f"client: {error}"
            self.end_at(self.clock.now_ns)

    def _tick(self) -> None:
        if self.observation is not None:
            for listener in self.listeners:
                listener.stepped(self.observation, self._command)
        self.observation, self._command = self.supervisor.observe(None), None
        self.on_reading(self.observation)
        self.clock.at(self.clock.now_ns + self.period_ns, self._tick)
        # The supervisor does not draw the tool clear: that would do a lost client's work for it.
        if self.commanded and self.silent_ns >= _ABANDONED_NS:
            self.end_at(self.clock.now_ns)
