"""Records an injection as it goes."""

import numpy as np

from simbench.api.drivers import Clock
from simbench.api.messages import Command, Estimate, Observation, RobotState
from simbench.api.oct import BM, ILM, NEEDLE, RPE, OctScan
from simbench.bench import record
from simbench.bench.injection import InjectionBench
from simbench.bench.oracle import true_estimate
from simbench.bench.record_writer import LoopRecorder, RecordWriter, trace_of
from simbench.formats import ros
from simbench.formats.pictures import jpeg_of
from simbench.geometry.vectors import Array
from simbench.render.microscope.fundus import Fundus
from simbench.world.state import STEP_S

_PICTURE_GAP_NS, _VIEW_GAP_NS = 110_000_000, 400_000_000
_SIGNALS_GAP_NS = 40_000_000  # for viewers; the step topic has every reading
_STEPS_PER_TRUTH_SAMPLE = 5


class Recorder(LoopRecorder):
    def __init__(self, writer: RecordWriter, bench: InjectionBench, clock: Clock) -> None:
        super().__init__(writer, clock)
        self._bench = bench
        self._next_picture_ns = self._next_signals_ns = 0
        self._fundus, self._next_view_ns = (
            Fundus(bench.world.model.retina, bench.world.model.needle),
            0,
        )
        bench.world.observers.append(self._truth)

    def scan_read(self, scan: OctScan, estimate: Estimate | None) -> None:
        self.writer.json(record.SCAN, record.ScanHeader(scan.layout, scan.arrival_ns))
        for line_ns, image in zip(scan.layout.line_ns.tolist(), scan.pixels, strict=True):
            self.writer.image(line_ns, image)
        if scan.arrival_ns >= self._next_picture_ns:
            self._next_picture_ns = scan.layout.line_ns[0] + _PICTURE_GAP_NS
            self._picture(scan, estimate)
        if scan.arrival_ns >= self._next_view_ns:
            self._next_view_ns = scan.arrival_ns + _VIEW_GAP_NS
            self._view_from_above(scan.capture_ns)

    def _view_from_above(self, time_ns: int) -> None:
        image = self._fundus.look(self._bench.world.state_at(time_ns))
        size = (image.shape[1], image.shape[0])
        self.writer.json(record.VIEWS, record.Views(time_ns, size, [], ""))
        self.writer.jpeg(record.CAMERA_PICTURES[0], time_ns, "camera", jpeg_of(image, size))

    def estimate_ready(self, estimate: Estimate | None) -> None:
        self.writer.json(record.ESTIMATE, estimate)

    def stepped(self, observation: Observation, command: Command | None) -> None:
        robot, estimate, now_ns = observation.robot, observation.estimate, observation.now_ns
        based_on_ns = None if estimate is None else estimate.capture_ns
        self.writer.json(
            record.STEP, record.Step(robot, observation.injector, based_on_ns, command)
        )
        if robot is not None and now_ns >= self._next_signals_ns:
            self._next_signals_ns = now_ns + _SIGNALS_GAP_NS
            self._robot_signals(robot, command)
        self.flush_if_due()

    def _drain(self) -> None:
        self._bench.world.flush()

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
        layout, labels, world = scan.layout, self._bench.oct.labels, self._bench.world
        assert labels is not None
        x, y = (world.state_at(scan.capture_ns)["tip_mm"][:2] - layout.origin_mm).T
        bscan = int(abs(x * layout.step_mm[:, 1] - y * layout.step_mm[:, 0]).argmin())
        if estimate is not None and estimate.trace is not None:
            bscan = min(max(estimate.trace.bscan, 0), len(labels) - 1)
        time_ns = int(layout.line_ns[bscan])
        truth = true_estimate(world, time_ns)
        assert truth.tip_mm is not None
        along = (truth.tip_mm[:2] - layout.origin_mm[bscan]) @ layout.step_mm[bscan]
        overlay = record.Overlay(
            time_ns,
            scan.pixels.shape[1:],
            (layout.axial_spacing_mm, layout.lateral_spacing_mm),
            trace_of(bscan, labels[bscan], (NEEDLE, ILM, RPE, BM)),
            estimate,
            (along / layout.lateral_spacing_mm, truth.tip_mm[2]),
            (truth.tip_to_ilm_mm, truth.tip_to_rpe_mm),
        )
        self.writer.picture(overlay, scan.pixels[bscan])
        self.writer.point("/truth/tip", time_ns, truth.tip_mm)
        if estimate is not None and estimate.tip_mm is not None:
            self.writer.point("/perception/tip", estimate.capture_ns, estimate.tip_mm)
