"""Vessel avoidance with a real or replayed Micron."""

from typing import Any

import numpy as np

from simbench.api.algorithms import VesselBriefing
from simbench.api.errors import InputError
from simbench.api.hardware import ToolPose, WallClock
from simbench.api.stereo import StereoPair
from simbench.api.tasks import VesselAvoidance
from simbench.api.vessels import Goal, HandObservation, MicronState, VesselEstimate
from simbench.bench.clock import EventClock
from simbench.bench.plan import Plan
from simbench.bench.realtime.stand import Stand, require_still
from simbench.bench.record_writer import RecordWriter
from simbench.bench.session import algorithm_seed
from simbench.bench.supervisor.micron import MicronSupervisor
from simbench.bench.vessels.image_score import ImageScore
from simbench.bench.vessels.recorder import VesselRecorder
from simbench.bench.vessels.score import VesselScore
from simbench.formats.calibrations import read_calibration, read_transform
from simbench.geometry.balls import ball_distances_mm
from simbench.geometry.transforms import Transform, turn_between
from simbench.sim.cameras import SimulatedCameras
from simbench.sim.clay import make_clay
from simbench.world.clay.follower import FollowerWorld, hover_point_mm
from simbench.world.clay.world import Zone

_FRAME_NS = 200_000_000


class HandheldStand(Stand):
    imager_role, supervisor_type = "cameras", MicronSupervisor

    def __init__(self, plan: Plan, first: dict[str, Any], clock: EventClock) -> None:
        super().__init__(plan, first, clock)
        task, rig, platform = plan.task, plan.rig, plan.rig.micron.platform()
        assert isinstance(task, VesselAvoidance)
        self._world: FollowerWorld | None = None
        self._state: MicronState = first["micron"]
        self._reference: ToolPose | None = first.get("reference")
        self._goal: Goal | None = None
        cameras = None
        if "cameras" not in first or self._reference:
            clay_rng, _, _, camera_rng = np.random.default_rng(plan.seed).spawn(4)
            zone = Zone(task.safety_mm, *platform.travel_mm)
            self._world = world = FollowerWorld(make_clay(plan.phantom, clay_rng), zone, platform)
            self._table_from_tracker = self._place(world)
            frame = self._table_from_tracker.inverse()
            if self._reference:
                motion = plan.phantom.motion
                require_still(pulsation_um=motion.pulsation_um, drift_um=motion.drift_um)
                self._table_from_reference = read_transform(rig.reference.registration_file)
            else:
                self.imager = cameras = SimulatedCameras(
                    rig.cameras, world, frame, clock, camera_rng
                )
            self.score = VesselScore(world, frame, ImageScore(cameras, frame) if cameras else None)
            self._move()
        self._cameras = cameras
        calibration = (
            cameras.calibration if cameras else read_calibration(rig.cameras.calibration_file)
        )
        if calibration.frame != "tracker":
            raise InputError(
                f"{rig.cameras.calibration_file}: these cameras are not placed in the tracker's "
                "frame. Run `simbench calibrate tracker`."
            )
        self.briefing = VesselBriefing(task, calibration, platform, algorithm_seed(plan.seed))

    def _place(self, world: FollowerWorld) -> Transform:
        """Unless the rig says where, under the tool as it is held at the start."""
        if self.plan.rig.placement_file:
            return read_transform(self.plan.rig.placement_file)
        turn = turn_between(self._state.direction, np.array([0.64, 0.0, -0.77]))
        return Transform(turn, hover_point_mm(world) - turn @ self._state.tip_mm)

    @staticmethod
    def supervise(
        plan: Plan, devices: dict[str, Any], scanner: Any, clock: WallClock, budget_ms: float | None
    ) -> MicronSupervisor:
        rig = plan.rig
        frame_ns = round(1e9 / rig.cameras.rate_hz) if rig.cameras.driver == "sim" else _FRAME_NS
        vision_ns = rig.supervisor.vision_ns(frame_ns, budget_ms)
        return MicronSupervisor(devices["micron"], rig.supervisor, clock, vision_ns)

    def recorder(self, writer: RecordWriter) -> VesselRecorder:
        return VesselRecorder(writer, self.clock, self.briefing.cameras, self._world)

    def first_frame(self) -> StereoPair:
        assert self._cameras is not None
        self.advance_to(0)
        return self._cameras.render(self._cameras.moment(0, 0), 0, 0)

    def follow(self, observation: HandObservation) -> None:
        if observation.micron is not None:
            self._state = observation.micron if observation.micron.valid else self._state
            if observation.micron.valid and not self._reference:
                self.saw_the_tool()
            self._move(observation.micron.valid)

    def commanded(self, command: Goal | None) -> None:
        self._goal = command or self._goal

    def follow_reference(self, pose: ToolPose) -> None:
        self._reference, tip_mm = pose, self._table_from_reference.point(pose.tip_mm)
        self.saw_the_reference(pose, tip_mm, self._table_from_tracker.point(self._state.tip_mm))
        self._move()

    def _move(self, tracked: bool = True) -> None:
        if self._world is None:
            return
        state = self._state
        frame = self._table_from_tracker
        goal = self._goal and self._goal.servo_cp_mm
        tip, hand, aim = frame.point(
            np.array([state.tip_mm, state.hand_mm, state.hand_mm if goal is None else goal])
        )
        if self._reference:
            # Micron still says how far the hand is from the tip.
            error = self._table_from_reference.point(self._reference.tip_mm) - tip
            true_tip, true_hand = tip + error, hand + error
        else:
            true_tip, true_hand = tip, hand
        self._world.see(
            self.clock.now_ns,
            true_tip,
            true_hand,
            frame.vector(state.direction),
            (hand, aim),
            tracked,
        )

    def advance_to(self, time_ns: int) -> None:
        if self._world is not None:
            self._world.advance_to(time_ns)
            self.clearance_mm = self._world.last_gap_mm - self._world.zone.safety_mm

    def perceived_clearance_mm(self, estimate: VesselEstimate | None) -> float | None:
        if estimate is None:
            return None
        (gap_mm,) = ball_distances_mm(estimate.surface.table(), self._state.tip_mm[None])
        return gap_mm - self.briefing.task.safety_mm

    def headroom_um(self, metrics: dict[str, Any]) -> dict[str, float]:
        beyond_um = max(metrics["vessel_clearance_um"] - 1000 * self.briefing.task.safety_mm, 0)
        return {name: beyond_um for name in metrics if "penetration" in name}
