"""Records an injection as it goes."""

import numpy as np

from simbench.api.drivers import Clock
from simbench.api.messages import Command, Estimate, Observation, RobotState, Trace
from simbench.api.oct import BM, ILM, NEEDLE, RPE, OctScan
from simbench.bench import record
from simbench.bench.oracle import true_estimate
from simbench.bench.record_writer import LoopRecorder, RecordWriter, trace_of
from simbench.formats import ros
from simbench.formats.pictures import jpeg_of
from simbench.geometry.vectors import Array
from simbench.render.microscope.fundus import Fundus
from simbench.sim.oct import SimulatedOct
from simbench.world.injection import InjectionWorld
from simbench.world.state import STEP_S

_PICTURE_GAP_NS, _VIEW_GAP_NS = 110_000_000, 400_000_000
_SIGNALS_GAP_NS = 40_000_000  # for viewers; the step topic has every reading
_STEPS_PER_TRUTH_SAMPLE = 5


class Recorder(LoopRecorder):
    """Without a `world` there is no truth to record, and without a `scanner` no true labels."""

    def __init__(
        self,
        writer: RecordWriter,
        clock: Clock,
        world: InjectionWorld | None,
        scanner: SimulatedOct | None,
    ) -> None:
        super().__init__(writer, clock)
        self._world, self._scanner = world, scanner
        self._next_picture_ns = self._next_signals_ns = self._next_view_ns = 0
        if world is not None:
            self._fundus = Fundus(world.model.retina, world.model.needle)
            world.observers.append(self._truth)

    def scan_skipped(self, scan: OctScan) -> None:
        self._raw(scan, skipped=True)

    def _raw(self, scan: OctScan, skipped: bool) -> None:
        self.writer.json(record.SCAN, record.ScanHeader(scan.layout, scan.arrival_ns, skipped))
        for line_ns, image in zip(scan.layout.line_ns.tolist(), scan.pixels, strict=True):
            self.writer.image(line_ns, image)

    def reading_taken(self, observation: Observation) -> None:
        if (robot := observation.robot) is not None:
            self._keep("robot", *vars(robot).values())

    def scan_read(self, scan: OctScan, estimate: Estimate | None) -> None:
        self._raw(scan, skipped=False)
        if scan.arrival_ns >= self._next_picture_ns:
            self._next_picture_ns = scan.layout.line_ns[0] + _PICTURE_GAP_NS
            self._picture(scan, estimate)
        if self._world is not None and scan.arrival_ns >= self._next_view_ns:
            self._next_view_ns = scan.arrival_ns + _VIEW_GAP_NS
            image = self._fundus.look(self._world.state_at(scan.capture_ns))
            size = (image.shape[1], image.shape[0])
            self.writer.json(record.VIEWS, record.Views(scan.capture_ns, size, [], ""))
            self.writer.jpeg(
                record.CAMERA_PICTURES[0], scan.capture_ns, "camera", jpeg_of(image, size)
            )

    def estimate_ready(self, estimate: Estimate | None) -> None:
        self.writer.json(record.ESTIMATE, estimate)

    def stepped(self, observation: Observation, command: Command | None) -> None:
        robot, estimate, now_ns = observation.robot, observation.estimate, observation.now_ns
        based_on_ns = None if estimate is None else estimate.capture_ns
        writer = self.writer
        writer.now_ns = now_ns  # when the controller was asked, which a replay needs
        writer.json(record.STEP, record.Step(robot, observation.injector, based_on_ns, command))
        if robot is not None and now_ns >= self._next_signals_ns:
            self._next_signals_ns = now_ns + _SIGNALS_GAP_NS
            self._robot_signals(robot, command)
        self.flush_if_due()

    def _drain(self) -> None:
        if self._world is not None:
            self._world.flush()

    def _robot_signals(self, robot: RobotState, command: Command | None) -> None:
        zero, axis, writer = ros.si_vector((0, 0, 0)), robot.direction.tolist(), self.writer

        def publish(name: str, kind: str, time_ns: int, **fields: dict) -> None:
            writer.stamped(
                f"/robot/{name}", f"geometry_msgs/{kind}Stamped", time_ns, "robot", **fields
            )

        force = ros.si_vector(robot.measured_cf_mn.tolist())
        publish(
            "measured_cp",
            "Pose",
            robot.capture_ns,
            pose=ros.pose(robot.measured_cp_mm.tolist(), axis),
        )
        publish("measured_cf", "Wrench", robot.capture_ns, wrench={"force": force, "torque": zero})
        if command is not None and command.servo_cp_mm is not None:
            publish(
                "servo_cp", "Pose", writer.now_ns, pose=ros.pose(command.servo_cp_mm.tolist(), axis)
            )
        if command is not None and command.servo_cv_mm_s is not None:
            linear = ros.si_vector(command.servo_cv_mm_s.tolist())
            publish("servo_cv", "Twist", writer.now_ns, twist={"linear": linear, "angular": zero})

    def _truth(self, steps: Array) -> None:
        """Thinned for plots, keeping each stretch's least gap and greatest force."""
        starts = np.arange(0, len(steps), _STEPS_PER_TRUTH_SAMPLE)
        thinned = steps[starts]
        columns = {
            "time_s": thinned["tick"] * STEP_S,
            "rpe_gap_um": 1000 * np.minimum.reduceat(steps["rpe_gap_mm"], starts),
            "ilm_gap_um": 1000 * thinned["ilm_gap_mm"],
            "force_mn": np.maximum.reduceat(np.linalg.norm(steps["force_mn"], axis=1), starts),
            "trocar_force_mn": np.maximum.reduceat(steps["trocar_force_mn"], starts),
            "bleb_ul": thinned["bleb_ul"],
        }
        self.writer.json(
            record.TRUTH, {name: values.round(3).tolist() for name, values in columns.items()}
        )

    def _picture(self, scan: OctScan, estimate: Estimate | None) -> None:
        """The B-scan that the estimate drew on, or else the one nearest to the tip."""
        layout, world, bscan = scan.layout, self._world, len(scan.pixels) // 2
        if world is not None:
            x, y = (world.state_at(scan.capture_ns)["tip_mm"][:2] - layout.origin_mm).T
            bscan = int(abs(x * layout.step_mm[:, 1] - y * layout.step_mm[:, 0]).argmin())
        if estimate is not None and estimate.trace is not None:
            bscan = min(max(estimate.trace.bscan, 0), len(scan.pixels) - 1)
        time_ns = int(layout.line_ns[bscan])
        labels = self._scanner.labels if self._scanner else None
        truth = Estimate(time_ns) if world is None else true_estimate(world, max(time_ns, 0))
        tips = {"/truth/tip": truth, "/perception/tip": estimate}
        tips = {topic: each for topic, each in tips.items() if each and each.tip_mm is not None}
        centre_mm = None
        for topic, each in reversed(tips.items()):
            assert each is not None and each.tip_mm is not None
            self.writer.point(topic, each.capture_ns, each.tip_mm)
            along = (each.tip_mm[:2] - layout.origin_mm[bscan]) @ layout.step_mm[bscan]
            centre_mm = (along / layout.lateral_spacing_mm, each.tip_mm[2])
        overlay = record.Overlay(
            time_ns,
            scan.pixels.shape[1:],
            (layout.axial_spacing_mm, layout.lateral_spacing_mm),
            Trace(bscan, np.empty(0), {})
            if labels is None
            else trace_of(bscan, labels[bscan], (NEEDLE, ILM, RPE, BM)),
            estimate,
            centre_mm,
            (truth.tip_to_ilm_mm, truth.tip_to_rpe_mm),
        )
        self.writer.picture(overlay, scan.pixels[bscan])
