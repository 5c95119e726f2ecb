"""An injection with a real or replayed robot."""

from typing import Any

import numpy as np

from simbench.api.algorithms import Briefing, Calibration
from simbench.api.drivers import Devices
from simbench.api.hardware import ToolPose, WallClock
from simbench.api.messages import Estimate, Observation, RobotState
from simbench.api.oct import OctScan
from simbench.api.tasks import Injection
from simbench.bench.clock import EventClock
from simbench.bench.injection import first_field
from simbench.bench.injection_score import InjectionScore
from simbench.bench.plan import Plan
from simbench.bench.realtime.devices import Pump
from simbench.bench.realtime.stand import Stand, require_still
from simbench.bench.record_writer import RecordWriter
from simbench.bench.recorder import Recorder
from simbench.bench.session import algorithm_seed
from simbench.bench.supervisor.needle import NeedleSupervisor
from simbench.formats.calibrations import read_transform
from simbench.formats.layouts import scan_field
from simbench.geometry.transforms import Transform, turn_between
from simbench.sim.oct import SimulatedOct
from simbench.world.follower import FollowerWorld

_FRAME_NS = 100_000_000
_LOW_START_MM = 0.1  # so that a known phantom is not lowered to bring a simulated tip into view


class NeedleStand(Stand):
    imager_role, supervisor_type = "oct", NeedleSupervisor

    def __init__(self, plan: Plan, first: dict[str, Any], clock: EventClock) -> None:
        super().__init__(plan, first, clock)
        task, rig, robot = plan.task, plan.rig, first["robot"]
        assert isinstance(task, Injection)
        self._robot: RobotState = robot
        self._world: FollowerWorld | None = None
        self._oct: SimulatedOct | None = None
        self._by_reference, file = "reference" in first, rig.robot.registration_file
        world_rng, _, oct_rng = np.random.default_rng(plan.seed).spawn(3)
        site = (task.site_x_mm, task.site_y_mm)
        if file:
            self._oct_from_robot = read_transform(file)
        if self._by_reference:
            motion = plan.phantom.motion
            require_still(
                **{
                    name: getattr(motion, name)
                    for name in ("heartbeat_um", "breathing_um", "drift_um_s")
                }
            )
            self._oct_from_reference = read_transform(rig.reference.registration_file)
            self._world = FollowerWorld(plan.phantom, site, _LOW_START_MM, world_rng, bends=False)
            self.follow_reference(first["reference"])
        elif "oct" not in first:
            self._world = world = FollowerWorld(
                plan.phantom, site, task.start_above_ilm_mm, world_rng, bends=True
            )
            if not file:
                # The simulated eye goes where the real needle points.
                turn = turn_between(robot.direction, world.state["direction"])
                self._oct_from_robot = Transform(
                    turn, world.state["robot_mm"] - turn @ robot.measured_cp_mm
                )
            self.follow(Observation(0, None, robot, None))
            field = first_field(task, rig.oct, world.state["robot_mm"], world.state["direction"])
            self.imager = self._oct = SimulatedOct(
                rig.oct, world, clock, field, int(oct_rng.integers(2**63))
            )
        if "oct" in first:
            field = scan_field(rig.oct)
        if self._world is not None:
            self.score = InjectionScore(task, self._world)
        frame, needle = self._oct_from_robot, plan.phantom.needle.shape()
        calibration = Calibration(
            frame.rotation, frame.translation_mm, needle, rig.vitreous_index, rig.retina_index
        )
        self.briefing = Briefing(task, calibration, field, algorithm_seed(plan.seed))

    @staticmethod
    def supervise(
        plan: Plan, devices: dict[str, Any], scanner: Any, clock: WallClock, budget_ms: float | None
    ) -> NeedleSupervisor:
        rig = plan.rig
        assert isinstance(plan.task, Injection)
        pump = devices.get("injector") or Pump.of(clock, rig.injector)
        frame_ns = rig.oct.frame_ns(rig.oct.pattern) if rig.oct.driver == "sim" else _FRAME_NS
        return NeedleSupervisor(
            Devices(scanner, devices["robot"], pump),
            rig.supervisor,
            clock,
            rig.supervisor.vision_ns(frame_ns, budget_ms),
            rig.robot.watchdog_ms > 0,
            plan.task.volume_ul,
        )

    def recorder(self, writer: RecordWriter) -> Recorder:
        return Recorder(writer, self.clock, self._world, self._oct)

    def first_frame(self) -> OctScan:
        assert self._oct is not None and self._world is not None
        layout = self._oct.plan(0)
        return self._oct.render(layout, self._world.states_at(0 * layout.line_ns), 0)

    def follow(self, observation: Observation) -> None:
        robot, world = observation.robot, self._world
        self._robot = robot or self._robot
        if world is not None and observation.injector is not None:
            world.dose_to(self.clock.now_ns, observation.injector.dispensed_ul)
        if world is not None and robot is not None and not self._by_reference:
            self.saw_the_tool()
            self._move(self._oct_from_robot, robot.measured_cp_mm, robot.direction)

    def follow_reference(self, pose: ToolPose) -> None:
        by_robot_mm = self._oct_from_robot.point(self._robot.measured_cp_mm)
        self.saw_the_reference(pose, self._oct_from_reference.point(pose.tip_mm), by_robot_mm)
        self._move(self._oct_from_reference, pose.tip_mm, pose.direction)

    def _move(self, frame: Transform, tip_mm: Any, direction: Any) -> None:
        assert self._world is not None
        self._world.see(self.clock.now_ns, frame.point(tip_mm), frame.vector(direction))

    def advance_to(self, time_ns: int) -> None:
        if self._world is not None:
            self._world.advance_to(time_ns)
            self.clearance_mm = float(self._world.state["rpe_clearance_mm"])

    def perceived_clearance_mm(self, estimate: Estimate | None) -> float | None:
        return estimate.tip_to_rpe_mm if estimate else None

    def headroom_um(self, metrics: dict[str, Any]) -> dict[str, float]:
        return {"rpe_penetration_um": max(metrics["rpe_clearance_um"], 0)}
