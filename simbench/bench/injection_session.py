"""An injection, as the runner sees it."""

from simbench.api.messages import Estimate
from simbench.api.oct import OctScan
from simbench.api.tasks import Injection
from simbench.bench.clock import EventClock
from simbench.bench.injection import InjectionBench
from simbench.bench.injection_score import InjectionScore
from simbench.bench.oracle import true_estimate
from simbench.bench.plan import Plan
from simbench.bench.record_writer import RecordWriter
from simbench.bench.recorder import Recorder
from simbench.bench.session import Session
from simbench.bench.supervisor.needle import NeedleSupervisor
from simbench.sim.faults.link import behind_link


class InjectionSession(Session):
    def __init__(self, plan: Plan, clock: EventClock) -> None:
        assert isinstance(plan.task, Injection)
        self._rig, self._clock = plan.rig, clock
        self.bench = bench = InjectionBench(
            plan.task, plan.phantom, plan.rig, plan.seed, clock, plan.faults
        )
        self.briefing, self.faults = bench.briefing, bench.faults
        self.imager = behind_link(bench.oct, bench.faults)
        self.score = InjectionScore(plan.task, bench.world)

    def skip_pixels(self) -> None:
        self.bench.oct.is_watched = False

    def supervise(self, budget_ms: float | None, watch_vision: bool = True) -> NeedleSupervisor:
        rig, limits = self._rig, self._rig.supervisor
        limits = limits.model_copy(update={"speed_mm_s": limits.speed_mm_s or rig.robot.speed_mm_s})
        vision_ns = limits.vision_ns(rig.oct.frame_ns(rig.oct.pattern), budget_ms)
        return NeedleSupervisor(
            self.bench.devices,
            limits,
            self._clock,
            vision_ns if watch_vision else None,
            rig.robot.watchdog_ms > 0,
            self.briefing.task.volume_ul,
        )

    def recorder(self, writer: RecordWriter) -> Recorder:
        self.bench.oct.is_watched = True
        return Recorder(writer, self._clock, self.bench.world, self.bench.oct)

    def first_frame(self) -> OctScan:
        bench = self.bench
        layout = bench.oct.plan(0)
        self.truth(0)
        return bench.oct.render(layout, bench.world.states_at(0 * layout.line_ns), 0)

    def truth(self, time_ns: int) -> Estimate:
        return true_estimate(self.bench.world, time_ns)

    def advance_to(self, time_ns: int) -> None:
        self.bench.world.advance_to(time_ns)

    def close(self) -> None:
        self.bench.close()
