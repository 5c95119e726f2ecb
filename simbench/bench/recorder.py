"""Writes a run's record as it goes, flushed so that a kill loses under a second."""

import time
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from simbench.api.drivers import Clock
from simbench.api.messages import Command, Estimate, Observation, Trace
from simbench.api.oct import BM, ILM, NEEDLE, RPE, SURFACES, OctScan
from simbench.bench import record
from simbench.bench.injection import InjectionBench
from simbench.bench.loop import Listener
from simbench.bench.oracle import true_estimate
from simbench.formats import ros
from simbench.geometry.vectors import Array
from simbench.world.state import STEP_S

_FLUSH_NS = 500_000_000
_PICTURE_GAP_NS, _PICTURE_SIZE = 90_000_000, (384, 512)
_STEPS_PER_TRUTH_SAMPLE = 5


class Recorder(Listener):
    def __init__(
        self, path: Path, run: record.RunHeader, bench: InjectionBench, clock: Clock
    ) -> None:
        self._bag = ros.BagWriter(path, compress=not run.full)
        self._full, self._bench, self._clock = run.full, bench, clock
        self._next_picture_ns = self._flushed_ns = 0
        self._flushed_wall_ns = time.monotonic_ns()
        self._json(record.RUN, run)
        self._bag.flush()
        bench.world.observers.append(self._truth)

    def close(self) -> None:
        self._bag.close()

    def scan_read(self, scan: OctScan, estimate: Estimate | None) -> None:
        self._json(record.SCAN, record.ScanHeader(scan.layout, scan.arrival_ns))
        for line_ns, image in zip(scan.layout.line_ns.tolist(), scan.pixels, strict=True):
            if self._full:
                height, width = image.shape
                fields = {"height": height, "width": width, "step": width, "encoding": "mono8"}
                self._stamped(
                    record.IMAGE,
                    "sensor_msgs/Image",
                    line_ns,
                    "oct",
                    {**fields, "is_bigendian": 0, "data": image.tobytes()},
                )
        if scan.capture_ns >= self._next_picture_ns:
            self._next_picture_ns = scan.capture_ns + _PICTURE_GAP_NS
            self._picture(scan, estimate)

    def estimate_ready(self, estimate: Estimate | None) -> None:
        self._json(record.ESTIMATE, estimate)
        if estimate is not None and estimate.tip_mm is not None:
            self._point("/perception/tip", estimate.capture_ns, estimate.tip_mm)

    def stepped(self, observation: Observation, command: Command | None) -> None:
        robot, estimate, now_ns = observation.robot, observation.estimate, observation.now_ns
        based_on_ns = None if estimate is None else estimate.capture_ns
        self._json(record.STEP, record.Step(robot, observation.injector, based_on_ns, command))
        if robot is not None:
            self._robot_signals(robot.capture_ns, robot, command)
        # Simulated time can run faster or slower than the wall's; a kill may lose little of either.
        if max(now_ns - self._flushed_ns, time.monotonic_ns() - self._flushed_wall_ns) >= _FLUSH_NS:
            self._bench.world.flush()
            self._bag.flush()
            self._flushed_ns, self._flushed_wall_ns = now_ns, time.monotonic_ns()

    def latency_measured(self, latency_ms: float) -> None:
        self._bag.write(
            record.LATENCY, "std_msgs/Float64", self._clock.now_ns, {"data": latency_ms}
        )

    def _robot_signals(self, time_ns: int, robot: Any, command: Command | None) -> None:
        zero, axis = ros.si_vector((0, 0, 0)), robot.direction.tolist()
        signals = {
            "measured_cp": ("Pose", ros.pose(robot.measured_cp_mm.tolist(), axis)),
            "measured_cf": (
                "Wrench",
                {"force": ros.si_vector(robot.measured_cf_mn.tolist()), "torque": zero},
            ),
        }
        if command is not None and command.servo_cp_mm is not None:
            signals["servo_cp"] = "Pose", ros.pose(command.servo_cp_mm.tolist(), axis)
        if command is not None and command.servo_cv_mm_s is not None:
            linear = ros.si_vector(command.servo_cv_mm_s.tolist())
            signals["servo_cv"] = "Twist", {"linear": linear, "angular": zero}
        for name, (kind, content) in signals.items():
            stamp_ns = time_ns if name.startswith("measured") else self._clock.now_ns
            self._stamped(
                f"/robot/{name}",
                f"geometry_msgs/{kind}Stamped",
                stamp_ns,
                "robot",
                {kind.lower(): content},
            )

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
        self._json(
            record.TRUTH, {name: values.round(3).tolist() for name, values in columns.items()}
        )

    def _picture(self, scan: OctScan, estimate: Estimate | None) -> None:
        """The B-scan that the estimate drew on, or else the one nearest to the tip."""
        layout, labels, world = scan.layout, self._bench.oct.labels, self._bench.world
        assert labels is not None
        to_tip = world.state_at(scan.capture_ns)["tip_mm"][:2] - layout.origin_mm
        bscan = int(
            abs(to_tip[:, 0] * layout.step_mm[:, 1] - to_tip[:, 1] * layout.step_mm[:, 0]).argmin()
        )
        if estimate is not None and estimate.trace is not None:
            bscan = min(max(estimate.trace.bscan, 0), len(labels) - 1)
        time_ns = int(layout.line_ns[bscan])
        truth = true_estimate(world, time_ns)
        assert truth.tip_mm is not None
        tip_column = (truth.tip_mm[:2] - layout.origin_mm[bscan]) @ layout.step_mm[bscan]
        columns = np.arange(0, labels.shape[2], max(labels.shape[2] // 256, 1))
        rows = {
            SURFACES[k]: labels[bscan, k, columns].astype(float).round(1)
            for k in (NEEDLE, ILM, RPE, BM)
        }
        overlay = record.Overlay(
            time_ns,
            scan.pixels.shape[1:],
            (layout.axial_spacing_mm, layout.lateral_spacing_mm),
            (tip_column / layout.lateral_spacing_mm**2, truth.tip_mm[2] / layout.axial_spacing_mm),
            Trace(bscan, columns, rows),
            (truth.tip_to_ilm_mm, truth.tip_to_rpe_mm),
            estimate,
        )
        self._json(record.OVERLAY, overlay)
        self._point("/truth/tip", time_ns, truth.tip_mm)
        small = cv2.resize(scan.pixels[bscan], _PICTURE_SIZE, interpolation=cv2.INTER_AREA)
        jpeg = cv2.imencode(".jpg", small, [cv2.IMWRITE_JPEG_QUALITY, 45])[1].tobytes()
        self._stamped(
            record.PICTURE,
            "sensor_msgs/CompressedImage",
            time_ns,
            "oct",
            {"format": "jpeg", "data": jpeg},
        )

    def _json(self, topic: str, content: Any) -> None:
        self._bag.write(
            topic, "std_msgs/String", self._clock.now_ns, {"data": record.to_json(topic, content)}
        )

    def _point(self, topic: str, time_ns: int, point_mm: Array) -> None:
        self._stamped(
            topic,
            "geometry_msgs/PointStamped",
            time_ns,
            "oct",
            {"point": ros.si_vector(point_mm.tolist())},
        )

    def _stamped(
        self, topic: str, kind: str, time_ns: int, frame: str, fields: dict[str, Any]
    ) -> None:
        self._bag.write(
            topic,
            kind,
            self._clock.now_ns,
            {"header": ros.header(max(time_ns, 0), frame), **fields},
        )
