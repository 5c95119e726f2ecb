"""Micron and the microscope, as a client meets them."""

from simbench.api.vessels import Goal
from simbench.bench.clock import EventClock
from simbench.bench.plan import Plan
from simbench.bench.serve.plant import GONE_NS, Order, Plant
from simbench.bench.vessels.session import VesselSession
from simbench.geometry.vectors import Array
from simbench.world.clay.handheld import HISTORY_STEPS
from simbench.world.state import STEP_NS


class HandheldPlant(Plant):
    """A goal holds until the next one, since Micron is not known to drop a stale goal."""

    streams, longest_period_ns = ("cameras",), STEP_NS

    def __init__(
        self, plan: Plan, session: VesselSession, clock: EventClock, lockstep: bool
    ) -> None:
        super().__init__(plan, session, clock, lockstep)
        self._world, self._alarm = session.world, ""
        self.goal_mm: Array | None = None
        # A client that times the run itself started a little before we did, and lets go early.
        self._closing_ns = self.duration_ns - (0 if lockstep else min(GONE_NS, self.end_ns // 20))

    @property
    def has_reading(self) -> bool:
        return self.observation.micron is not None

    def true_pose(self) -> tuple[Array, Array]:
        self._world.advance_to(self.clock.now_ns)
        step = self._world.past[self._world.tick % HISTORY_STEPS]
        along = step["tip_mm"] - step["shaft_mm"]
        return step["tip_mm"].copy(), along / (along @ along) ** 0.5

    def draw_ahead(self) -> None:
        self._world.draw_ahead(self.duration_ns)

    def stop_scoring(self) -> None:
        """Measuring a batch of steps takes many periods, and the hand never feels the clay."""
        super().stop_scoring()
        self._world.measuring = False

    def _obey(self, orders: list[Order]) -> None:
        for kind, value in orders:
            if kind == "alarm":
                self._alarm = value
            elif kind == "goal":
                if value is None and self.commanded and self.clock.now_ns >= self._closing_ns:
                    return self.end_at(self.clock.now_ns)
                self.goal_mm, self.commanded = value, self.commanded or value is not None
            else:
                continue
            self._command = Goal(self.goal_mm, self._alarm)
            if kind == "goal":
                self.supervisor.apply(self._command)

    def _tick(self) -> None:
        state = self.observation and self.observation.micron
        if state and not state.valid:  # with the tool lost, there is nothing for a client to say
            self.goal_mm, self._heard_ns = None, self._heard_ns + self.period_ns
        super()._tick()
