"""Records vessel avoidance as it goes."""

import cv2
import numpy as np

from simbench.api.drivers import Clock
from simbench.api.stereo import StereoCalibration, StereoPair
from simbench.api.vessels import Goal, HandObservation, VesselEstimate
from simbench.bench import record
from simbench.bench.record_writer import LoopRecorder, RecordWriter
from simbench.bench.vessels.steps import pack_steps
from simbench.formats import ros
from simbench.formats.pictures import jpeg_of
from simbench.geometry.vectors import Array
from simbench.world.clay.world import ClayWorld
from simbench.world.state import STEP_S

_PICTURE_GAP_NS, _PICTURE_COLUMNS, _SIGNALS_STRIDE = 990_000_000, 512, 50
_STEPS_PER_TRUTH_SAMPLE, _SKETCH_CELL_MM = 20, 0.45


class VesselRecorder(LoopRecorder):
    """Without a `world` there is no truth to record."""

    def __init__(
        self,
        writer: RecordWriter,
        clock: Clock,
        cameras: StereoCalibration,
        world: ClayWorld | None,
    ) -> None:
        super().__init__(writer, clock)
        self._cameras, self._next_picture_ns = cameras, 0
        self._steps: list[tuple[HandObservation, Goal | None]] = []
        self._newest: tuple[HandObservation, Goal | None] | None = None
        if world is not None:
            world.observers.append(self._truth)
            self.writer.json(record.CLAY, _sketch(world))

    def scan_skipped(self, scan: StereoPair) -> None:
        self._raw(scan, skipped=True)

    def _raw(self, pair: StereoPair, skipped: bool) -> None:
        self.writer.json(record.PAIR, record.PairHeader(pair.capture_ns, pair.arrival_ns, skipped))
        for topic, image in zip(record.CAMERA_IMAGES, (pair.left, pair.right), strict=True):
            self.writer.image(pair.capture_ns, image, topic, "camera")

    def reading_taken(self, observation: HandObservation) -> None:
        if (state := observation.micron) is not None:
            self._keep("micron", *state[:5], int(state.valid), int(state.saturated))

    def scan_read(self, scan: StereoPair, estimate: VesselEstimate | None) -> None:
        self._raw(scan, skipped=False)
        if scan.capture_ns >= self._next_picture_ns:
            self._next_picture_ns = scan.capture_ns + _PICTURE_GAP_NS
            self._picture(scan, estimate)

    def estimate_ready(self, estimate: VesselEstimate | None) -> None:
        self._drain()
        self.writer.json(record.VESSELS, estimate)

    def stepped(self, observation: HandObservation, command: Goal | None) -> None:
        self._newest = (observation, command)
        self._steps.append(self._newest)
        if len(self._steps) % _SIGNALS_STRIDE == 0:
            self.flush_if_due()

    def _drain(self) -> None:
        if not self._steps:
            return
        steps, self._steps = self._steps, []
        self.writer.json(record.STEPS, pack_steps(steps))
        for observation, command in steps[::_SIGNALS_STRIDE]:
            state, goal = observation.micron, command.servo_cp_mm if command else None
            if state is not None and state.valid:
                for name, point in (
                    ("measured_cp", state.tip_mm),
                    ("hand", state.hand_mm),
                    ("servo_cp", goal),
                ):
                    if point is not None:
                        pose = ros.pose(point.tolist(), state.direction.tolist())
                        self.writer.stamped(
                            f"/micron/{name}",
                            "geometry_msgs/PoseStamped",
                            state.capture_ns,
                            "tracker",
                            pose=pose,
                        )

    def _truth(self, steps: Array) -> None:
        """Thinned for plots, keeping each stretch's least gaps."""
        starts = np.flatnonzero(np.diff(steps["tick"] // _STEPS_PER_TRUTH_SAMPLE, prepend=-1))
        thinned = steps[starts]
        columns = {"time_s": thinned["tick"] * STEP_S}
        for name in ("tip_gap", "hand_gap", "free_gap"):
            columns[f"{name}_um"] = 1000 * np.fmin.reduceat(steps[f"{name}_mm"], starts)
        columns["within_travel"] = np.minimum.reduceat(steps["within_travel"], starts)
        for name in ("tip", "free_tip"):
            points = thinned[f"{name}_mm"] - thinned["shift_mm"]
            columns |= {f"{name}_{axis}_mm": points[:, k] for k, axis in enumerate("xyz")}
        self.writer.json(record.TRUTH, {name: v.round(3).tolist() for name, v in columns.items()})

    def _picture(self, pair: StereoPair, estimate: VesselEstimate | None) -> None:
        observation, command = self._newest or (None, None)
        state = observation.micron if observation else None
        points = {"tip": state.tip_mm[None], "hand": state.hand_mm[None]} if state else {}
        if estimate is not None:
            tubes = estimate.tubes
            every = slice(None, None, max(len(tubes.radii_mm) // 80, 1))
            sides = np.cross(tubes.axes[every], self._cameras.left.rotation[2])
            sides *= tubes.radii_mm[every, None] / np.linalg.norm(sides + 1e-9, axis=1)[:, None]
            points["centreline"] = centres = tubes.centres_mm[every]
            points["edges"] = np.concatenate([centres + sides, centres - sides])
        views = [
            {name: camera.project(each).round(1).tolist() for name, each in points.items()}
            for camera in (self._cameras.left, self._cameras.right)
        ]
        if estimate is not None and estimate.mask is not None:
            outlines = cv2.findContours(estimate.mask.astype(np.uint8), cv2.RETR_LIST, 1)[0]
            views[0]["outline"] = [point for each in outlines for point in each[::8, 0].tolist()][
                :1000
            ]
        rows, columns = pair.left.shape[:2]
        caption = "" if estimate else "No estimate from this pair. "
        caption += command.alarm if command else ""
        self.writer.json(
            record.VIEWS, record.Views(pair.capture_ns, (columns, rows), views, caption)
        )
        size = (_PICTURE_COLUMNS, _PICTURE_COLUMNS * rows // columns)
        for topic, image in zip(record.CAMERA_PICTURES, (pair.left, pair.right), strict=True):
            self.writer.jpeg(topic, pair.capture_ns, "camera", jpeg_of(image, size))


def _sketch(world: ClayWorld) -> record.Sketch:
    """The clay with its vertices merged by cell, small enough for a page."""
    vertices, faces = world.body.mesh
    cells = np.floor(vertices / _SKETCH_CELL_MM).astype(np.int64) @ (1 << 40, 1 << 20, 1)
    _, merged, counts = np.unique(cells, return_inverse=True, return_counts=True)
    middles = np.column_stack([np.bincount(merged, axis) / counts for axis in vertices.T])
    faces = merged[faces]
    kept = (faces != np.roll(faces, 1, axis=1)).all(1) & (abs(middles[faces, :2]) < (12, 10)).all(
        (1, 2)
    )
    return record.Sketch(middles.round(2).T.tolist(), faces[kept].T.tolist())
