"""Every role but Micron over OpenIGTLink, as client or server. See docs/network-drivers.md."""

import math
import time
from abc import abstractmethod
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import AfterValidator, Field

import simbench
from simbench import (
    InjectorState,
    OctScan,
    PluginError,
    RobotState,
    ScanField,
    StereoPair,
    ToolPose,
    WallClock,
    between,
)
from simbench.formats import igtl
from simbench.formats.igtl import notes, samples
from simbench.formats.igtl.endpoint import Arrived, Endpoint, ImageEndpoint, LinkSettings
from simbench.formats.igtl.mount import Mount, MountSettings
from simbench.formats.wire import WireError

_LONGEST_STEP_MM = 2.5  # beyond any step that the supervisor allows


def _name(most_bytes: int) -> AfterValidator:
    def check(name: str) -> str:
        if not 0 < len(name.encode()) <= most_bytes:
            raise ValueError(f"must be 1 to {most_bytes} bytes long")
        return name

    return AfterValidator(check)


_Device = Annotated[str, _name(20)]
_Arm = Annotated[str, _name(20 - len("/measured_cp"))]


class _PoseSettings(LinkSettings, MountSettings):
    late_ms: float = between(1, 5000, 100.0, "a sample later than `delay_ms` by this is refused")


class _Linked(simbench.Driver):
    """Subclasses turn one message into a sample, or raise `WireError` to refuse it."""

    stream: notes.Stream
    awaited: str
    endpoint_type = Endpoint

    def __init__(self, settings: Any, clock: WallClock) -> None:
        super().__init__(settings, clock)
        self._replaced = 0
        self.endpoint = self.endpoint_type(settings, clock, (self.stream,))

    @abstractmethod
    def read(self, arrived: Arrived) -> Any: ...

    def measure(self) -> Any:
        newest = None
        for arrived in self.endpoint.receive():
            try:
                if (sample := self.read(arrived)) is not None:
                    self._replaced += newest is not None
                    newest, self.endpoint.complaint = sample, ""
            except WireError as error:
                self.endpoint.refuse(error)
        return newest

    def fresh_times(self, arrived: Arrived, source: str) -> tuple[int, int]:
        """TCP delivers a backlog as if it were new, and the supervisor goes by arrival."""
        capture_ns, arrival_ns = self.endpoint.times(arrived, source)
        late_ms = (arrival_ns - capture_ns) / 1e6 - self.settings.delay_ms
        if late_ms > self.settings.late_ms:
            raise WireError(f"{source} came {late_ms:.0f} ms late. Check the link and `clock`.")
        return capture_ns, arrival_ns

    def fileno(self) -> int:
        return self.endpoint.fileno()

    def dropped(self) -> int:
        return self.endpoint.dropped() + self._replaced

    def problem(self) -> str:
        return self.endpoint.problem(self.awaited)

    @property
    def ended(self) -> bool:
        return self.endpoint.ended

    def close(self) -> None:
        self.endpoint.close()


class Scanner(_Linked, simbench.OctDevice):
    """An image's time is that of its last B-scan."""

    class Settings(simbench.OctDevice.Settings, LinkSettings):
        device: _Device | None = Field(None, description="the IMAGE's name; by default, any")
        depth_mm: float | None = Field(
            None, ge=0.2, le=12, description="geometric, in tissue; by default, as the IMAGE says"
        )
        scan_ms: float = between(0, 20_000, 0.0, "that a whole scan takes")

    stream, endpoint_type = "oct", ImageEndpoint

    def __init__(self, settings: Any, clock: WallClock) -> None:
        self._field = ScanField(
            settings.pattern,
            (settings.centre_x_mm, settings.centre_y_mm),
            math.radians(settings.angle_deg),
            settings.width_mm,
            settings.breadth_mm,
        )
        self._layout: Arrived | None = None
        self._device = settings.device
        self.awaited = f"IMAGE {settings.device or ''}".strip()
        super().__init__(settings, clock)

    @property
    def _states_its_layout(self) -> bool:
        return self.endpoint.served or self._layout is not None

    def read(self, arrived: Arrived) -> OctScan | None:
        image, settings = arrived.message, self.settings
        if not isinstance(image, igtl.ImageMessage):
            self._layout = arrived
            return None
        # The first name holds: a second stream would be placed as if it were the scanner's.
        self._device = image.device if self._device is None else self._device
        if image.device != self._device:
            return None
        if self._states_its_layout:
            layout = self._layout_of(arrived)
        else:
            scan_ns = round(settings.scan_ms * 1e6)
            layout = samples.bare_layout(image, self._field, settings.depth_mm, scan_ns)
        return samples.read_scan(image, layout, *self.endpoint.times(arrived, "the scan"))

    def steer(self, field: ScanField) -> None:
        """Only a scanner that says where it scanned is steered."""
        if self._states_its_layout:
            self.endpoint.send(notes.Steer(field=field).message(time.time_ns()))

    def _layout_of(self, image: Arrived) -> notes.Layout:
        last = self._layout
        if last and (last.connection, last.message.time_ns) == (
            image.connection,
            image.message.time_ns,
        ):
            note = notes.read_note(last.message)
            if isinstance(note, notes.Layout) and image.message.time_ns is not None:
                return note
        raise WireError(f"an image came without an {notes.Layout.DEVICE} of the same time.")


class Cameras(_Linked, simbench.CameraDevice):
    class Settings(simbench.CameraDevice.Settings, LinkSettings):
        left: _Device = samples.LEFT
        right: _Device = samples.RIGHT
        pair_ms: float = between(0, 100, 5.0, "between the two images of a pair, at most")

    stream, endpoint_type = "cameras", ImageEndpoint

    def __init__(self, settings: Any, clock: WallClock) -> None:
        self._unpaired: dict[str, tuple[Arrived, np.ndarray]] = {}
        self.awaited = f"IMAGE {settings.left} and {settings.right}, taken together"
        super().__init__(settings, clock)

    def read(self, arrived: Arrived) -> StereoPair | None:
        image, sides = arrived.message, (self.settings.left, self.settings.right)
        if not isinstance(image, igtl.ImageMessage) or image.device not in sides:
            return None
        self._unpaired[image.device] = arrived, samples.read_picture(image)
        if len(self._unpaired) < 2:
            return None
        (first, left), (second, right) = (self._unpaired[side] for side in sides)
        first_ns, second_ns = (
            each.monotonic_ns if each.message.time_ns is None else each.message.time_ns
            for each in (first, second)
        )
        apart_ms = abs(first_ns - second_ns) / 1e6
        if first.connection != second.connection or apart_ms > self.settings.pair_ms:
            return None
        self._unpaired.clear()
        return StereoPair(left, right, *self.endpoint.times(arrived, "the pair"))


class Tracker(_Linked, simbench.ReferenceDevice):
    class Settings(simbench.ReferenceDevice.Settings, _PoseSettings):
        length_unit: Literal["mm", "m"] = "mm"
        farthest_mm: float = between(1, 10_000, 4000.0, "a pose farther off is in the wrong unit")
        tool: _Device = Field(samples.REFERENCE, description="a TRANSFORM, POSITION or TDATA tool")
        request_tdata: bool = Field(False, description="send STT_TDATA on connecting")

    stream = "reference"

    def __init__(self, settings: Any, clock: WallClock) -> None:
        self._mount, self._asked = Mount(settings), 0
        self.awaited = f"the pose {settings.tool}"
        super().__init__(settings, clock)

    def measure(self) -> ToolPose | None:
        pose, connection = super().measure(), self.endpoint.connection
        if self.settings.request_tdata and connection not in (0, self._asked):
            self._asked = connection
            self.endpoint.send(igtl.StartTracking("simbench"))
        return pose

    def read(self, arrived: Arrived) -> ToolPose | None:
        sent = samples.read_pose(arrived.message, self.settings.tool)
        if sent is None:
            return None
        times = self.fresh_times(arrived, self.settings.tool)
        tool = self._mount.tool(sent, arrived.connection)
        return ToolPose(*times, tool.translation_mm, self._mount.direction(tool))

    def close(self) -> None:
        if self._asked:
            self.endpoint.send(igtl.StopTracking("simbench"))
        super().close()


class Injector(_Linked, simbench.InjectorDevice):
    class Settings(simbench.InjectorDevice.Settings, LinkSettings):
        late_ms: float = between(1, 5000, 100.0, "as for a robot")

    stream, awaited = "injector", f"STRING {notes.Dispensed.DEVICE}"

    def __init__(self, settings: Any, clock: WallClock) -> None:
        self._connection, self._zero_ul, self._last_ul, self._flowed = 0, 0.0, 0.0, False
        super().__init__(settings, clock)

    def read(self, arrived: Arrived) -> InjectorState | None:
        note = notes.read_note(arrived.message)
        if not isinstance(note, notes.Dispensed):
            return None
        times, count_ul = self.fresh_times(arrived, note.DEVICE), note.dispensed_ul
        if not self._connection:
            self._zero_ul = count_ul
        elif arrived.connection != self._connection and count_ul < self._last_ul:
            self._zero_ul -= self._last_ul  # it counts from zero again, but the dose was given
        self._connection, self._last_ul = arrived.connection, count_ul
        return InjectorState(*times, count_ul - self._zero_ul)

    def set_flow(self, flow_ul_s: float) -> None:
        if flow_ul_s and (self.endpoint.fault or self._connection != self.endpoint.connection):
            return
        self._flowed |= flow_ul_s > 0
        self.endpoint.send(notes.Flow(flow_ul_s=flow_ul_s).message(time.time_ns()))

    def close(self) -> None:
        if self._flowed:
            self.set_flow(0.0)
        super().close()


class Robot(_Linked, simbench.RobotDevice):
    """It commands motion only while it has a good pose from the present connection."""

    class Settings(simbench.RobotDevice.Settings, _PoseSettings):
        arm: _Arm = Field(samples.ARM, description="as in ARM/measured_cp")
        pivot_mm: tuple[float, float, float] | None = Field(
            None, description="that the needle turns about; without one, its orientation holds"
        )
        force_unit: Literal["N", "mN", "none"] = Field("N", description="none: no force sensor")
        force_frame: Literal["robot", "tool"] = "robot"
        force_device: _Device | None = Field(None, description="by default, ARM/measured_cf")
        force_host: str | None = Field(None, description="of a sensor with its own connection")
        force_port: int | None = Field(None, ge=1, le=65535, description="likewise")

    stream = "robot"

    def __init__(self, settings: Any, clock: WallClock) -> None:
        self._topics, self._mount = samples.Topics.of(settings.arm), Mount(settings)
        self._force_device = settings.force_device or self._topics.measured_cf
        self._force: tuple[np.ndarray, int] | None = None  # and when it came
        self._tool: Any = None  # the newest good pose
        self._connection, self._moving = 0, False
        self.awaited = f"TRANSFORM {self._topics.measured_cp}"
        super().__init__(settings, clock)
        self._sensor = None
        if settings.force_host or settings.force_port:
            host, port = settings.force_host or settings.host, settings.force_port or igtl.PORT
            self._sensor = Endpoint(
                settings.model_copy(update={"host": host, "port": port}), clock, ("robot",)
            )

    def measure(self) -> RobotState | None:
        for arrived in self._sensor.receive() if self._sensor else ():
            try:
                self._read_force(arrived)
            except WireError as error:
                self.endpoint.refuse(error)
        return super().measure()

    def read(self, arrived: Arrived) -> RobotState | None:
        if self._sensor is None:
            self._read_force(arrived)
        sent = samples.read_pose(arrived.message, self._topics.measured_cp)
        if sent is None:
            return None
        times = self.fresh_times(arrived, self._topics.measured_cp)
        tool, force_mn = self._mount.tool(sent, arrived.connection), self._force_mn(arrived)
        if self.settings.force_frame == "tool":
            force_mn = tool.vector(force_mn)
        self._connection, self._tool = arrived.connection, tool
        return RobotState(*times, tool.translation_mm, self._mount.direction(tool), force_mn)

    def servo_cv(self, velocity_mm_s: np.ndarray) -> None:
        if velocity_mm_s.any() and not self._may_move:
            velocity_mm_s = np.zeros(3)
        self._moving = bool(velocity_mm_s.any())
        velocity = velocity_mm_s / self._mount.mm_per_unit
        self.endpoint.send(samples.six_values(self._topics.servo_cv, velocity, time.time_ns()))

    def servo_cp(self, position_mm: np.ndarray) -> None:
        if not self._may_move:
            return
        step_mm = math.dist(position_mm, self._tool.translation_mm)
        if not step_mm <= _LONGEST_STEP_MM:
            raise PluginError(f"a goal {step_mm:.3g} mm from the robot's tip was refused.")
        goal = self._mount.goal(position_mm, self._tool, self.settings.pivot_mm)
        self.endpoint.send(
            igtl.TransformMessage(self._topics.servo_cp, goal, time_ns=time.time_ns())
        )

    def report_done(self) -> None:
        """Tell `simbench serve` that the controller has said `done`."""
        if self.endpoint.served:
            self.endpoint.send(notes.Done().message())

    def dropped(self) -> int:
        return super().dropped() + (self._sensor.dropped() if self._sensor else 0)

    def close(self) -> None:
        if self._moving:
            self.servo_cv(np.zeros(3))
        super().close()
        if self._sensor is not None:
            self._sensor.close()

    @property
    def _may_move(self) -> bool:
        return 0 < self._connection == self.endpoint.connection and not self.endpoint.fault

    def _read_force(self, arrived: Arrived) -> None:
        unit = self.settings.force_unit
        if arrived.message.device == self._force_device and unit != "none":
            self.fresh_times(arrived, self._force_device)
            force_mn = samples.read_linear(arrived.message) * (1000 if unit == "N" else 1)
            self._force = force_mn, arrived.monotonic_ns

    def _force_mn(self, pose: Arrived) -> np.ndarray:
        if self.settings.force_unit == "none":
            return np.zeros(3)
        if self._force is None or pose.monotonic_ns - self._force[1] > self.settings.late_ms * 1e6:
            why = self._sensor.problem("it") if self._sensor else 'Or set force_unit = "none".'
            raise WireError(f"a pose came, but no recent SENSOR {self._force_device}. {why}")
        return self._force[0]
