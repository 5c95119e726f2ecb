"""The robot, the injector and the scanner, as a client meets them."""

import functools
from typing import Any

from simbench.api.messages import Command
from simbench.bench.clock import EventClock
from simbench.bench.injection_session import InjectionSession
from simbench.bench.loop import COAST_NS
from simbench.bench.plan import Plan
from simbench.bench.serve.plant import Order, Plant
from simbench.geometry.vectors import Array


class NeedlePlant(Plant):
    """Motion and flow each hold until their next command, or until the watchdog ends them."""

    streams, longest_period_ns = ("oct", "robot", "injector"), 5_000_000

    def __init__(
        self, plan: Plan, session: InjectionSession, clock: EventClock, lockstep: bool
    ) -> None:
        super().__init__(plan, session, clock, lockstep)
        self._world = session.bench.world
        self._watchdogs_ms = {
            "motion": plan.rig.robot.watchdog_ms,
            "flow": plan.rig.injector.watchdog_ms,
        }
        self._held: dict[str, Order] = {}

    @property
    def has_reading(self) -> bool:
        return self.observation.robot is not None

    def true_pose(self) -> tuple[Array, Array]:
        self._world.advance_to(self.clock.now_ns)
        return self._world.state["tip_mm"].copy(), self._world.state["direction"].copy()

    def stop_scoring(self) -> None:
        super().stop_scoring()
        self._world.observers.clear()

    def _obey(self, orders: list[Order]) -> None:
        extras: dict[str, Any] = {}
        for order in orders:
            if order.kind in ("servo_cv", "servo_cp", "flow"):
                part = "flow" if order.kind == "flow" else "motion"
                self._held[part], self.commanded = order, True
                if watchdog_ns := round(self._watchdogs_ms[part] * 1e6):
                    bark = functools.partial(self._bark, part, order)
                    self.clock.at(self.clock.now_ns + watchdog_ns, bark)
            elif order.kind == "steer":
                extras["scan"] = order.value
            elif order.kind == "done":
                extras["done"] = self.done = True
                self.end_at(self.clock.now_ns + COAST_NS)
        if any(order.kind != "ack" for order in orders):
            self._send(**extras)

    def _bark(self, part: str, order: Order) -> None:
        if self._held.get(part) is order and not self.done:
            del self._held[part]
            self.tell(f"The watchdog stopped the {part}, since no command came in time.")
            self._send()

    def _send(self, **extras: Any) -> None:
        held = dict(self._held.values())
        self._command = Command(
            held.get("servo_cv"), held.get("servo_cp"), held.get("flow", 0.0), **extras
        )
        self.supervisor.apply(self._command)
