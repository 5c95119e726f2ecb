"""Sets up the bench for vessel avoidance: the world, its devices, and what algorithms are told."""

import numpy as np

from simbench.api.algorithms import VesselBriefing
from simbench.api.drivers import MicronDriver
from simbench.api.stereo import StereoPair
from simbench.api.tasks import VesselAvoidance
from simbench.api.vessels import Balls, Tubes, VesselEstimate
from simbench.bench.clock import EventClock
from simbench.bench.plan import Plan
from simbench.bench.record_writer import RecordWriter
from simbench.bench.session import Session, algorithm_seed
from simbench.bench.supervisor.micron import MicronSupervisor
from simbench.bench.vessels.image_score import ImageScore
from simbench.bench.vessels.recorder import VesselRecorder
from simbench.bench.vessels.score import VesselScore
from simbench.geometry.tubes import unit_rows
from simbench.sim.cameras import SimulatedCameras
from simbench.sim.clay import make_clay
from simbench.sim.faults.link import behind_link
from simbench.sim.faults.schedule import Schedule
from simbench.sim.faults.slip import Slip, SlippedMicron
from simbench.sim.faults.worlds import afflict_handheld
from simbench.sim.micron import SimulatedMicron, place_tracker, read_hand_path
from simbench.world.clay.surgeon import SurgeonWorld
from simbench.world.clay.world import Zone

_ORACLE_BALL_MM, _ORACLE_BALLS = 0.6, 5000
_FIELD_MM = (0.0, 0.0, 5.0)  # the middle of where the tip works


class VesselSession(Session):
    runs_to_the_end = True

    def __init__(self, plan: Plan, clock: EventClock) -> None:
        task, rig = plan.task, plan.rig
        assert isinstance(task, VesselAvoidance)
        self._rig, self._clock, spec = rig, clock, rig.micron.platform()
        clay_rng, hand_rng, tracker_rng, camera_rng = np.random.default_rng(plan.seed).spawn(4)
        self.tracker_from_table = frame = place_tracker(tracker_rng)
        zone = Zone(task.safety_mm, *spec.travel_mm)
        body, path = make_clay(plan.phantom, clay_rng), read_hand_path(rig.micron.hand)
        self.world = SurgeonWorld(body, zone, rig.micron, frame, path, hand_rng)
        self.cameras = SimulatedCameras(rig.cameras, self.world, frame, clock, camera_rng)
        self.faults = Schedule(plan.faults, plan.seed, clock)
        self.imager = behind_link(self.cameras, self.faults)
        micron = SimulatedMicron(rig.micron, self.world, clock)
        slip = Slip(self.faults, frame.point(np.array(_FIELD_MM)))
        self.micron: MicronDriver = SlippedMicron(micron, slip) if slip else micron
        self.score = VesselScore(self.world, frame, ImageScore(self.cameras, frame))
        self.briefing = VesselBriefing(
            task, self.cameras.calibration, spec, algorithm_seed(plan.seed)
        )
        afflict_handheld(self.faults, self.world)

    def supervise(self, budget_ms: float | None, watch_vision: bool = True) -> MicronSupervisor:
        limits = self._rig.supervisor
        vision_ns = limits.vision_ns(self.cameras.period_ns, budget_ms) if watch_vision else None
        return MicronSupervisor(self.micron, limits, self._clock, vision_ns)

    def recorder(self, writer: RecordWriter) -> VesselRecorder:
        return VesselRecorder(writer, self._clock, self.briefing.cameras, self.world)

    def first_frame(self) -> StereoPair:
        self.world.advance_to(0)
        return self.cameras.render(self.cameras.moment(0, 0), 0, 0)

    def truth(self, time_ns: int) -> VesselEstimate:
        """Balls that touch the true surface from inside, and the tubes that it was rolled from."""
        body, frame = self.world.body, self.tracker_from_table
        (shift, later), (swell, _) = self.world.movement(time_ns / 1e9 + np.array([0, 0.1]))
        near = np.flatnonzero(
            (abs(body.mesh.vertices_mm[:, :2]) < (12, 10)).all(1) & (body.normals[:, 2] > -0.3)
        )
        near = near[:: 1 + 2 * (len(near) // (2 * _ORACLE_BALLS))]
        centres = body.mesh.vertices_mm[near] - _ORACLE_BALL_MM * body.normals[near]
        radii, sure = np.full(len(near), _ORACLE_BALL_MM + swell), np.full(len(near), 0.002)
        solid = Balls(frame.point(centres + shift), radii, sure)
        axes = body.normals[near][:, [1, 0, 2]] * (1, -1, 0) + (1e-6, 0, 0)
        if body.vessels:
            centres, radii = (np.concatenate(each) for each in zip(*body.vessels, strict=True))
            axes = np.concatenate([np.gradient(each.centres_mm, axis=0) for each in body.vessels])
        lumps = np.full(len(radii), body.phantom.tubes.lumps_um / 1000)
        tubes = Tubes(frame.point(centres + shift), radii, lumps, frame.vector(unit_rows(axes)))
        return VesselEstimate(time_ns, tubes, solid, frame.vector(10 * (later - shift)))

    def advance_to(self, time_ns: int) -> None:
        self.world.advance_to(time_ns)
