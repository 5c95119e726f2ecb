"""A robot's driver to start from. Put your robot's own library in place of `StandIn`.

Check it, moving nothing:  simbench check-rig sim-rescan --set robot.driver=THIS_FILE
For another role, extend OctDevice, InjectorDevice, CameraDevice, MicronDevice or ReferenceDevice.
"""

import time
from typing import Any

import numpy as np

from simbench import DeviceClock, RobotDevice, RobotState, Stamped, WallClock, between


class StandIn:
    """A robot that never moves. It reads in metres, every 2 ms by its own clock."""

    def newest(self) -> tuple[int, np.ndarray]:
        time_ns = time.monotonic_ns() // 2_000_000 * 2_000_000
        return time_ns, np.array([0.012, 0, -0.016 + 1e-6 * np.sin(time_ns)])

    def send(self, name: str, values: np.ndarray) -> None:
        pass

    def close(self) -> None:
        pass


class MyRobot(RobotDevice):
    class Settings(RobotDevice.Settings, Stamped):
        # Add the robot's address here, with no default.
        watchdog_ms: float = between(0, 5000, 0.0, "without a command, it stops; 0 for no watchdog")

    def __init__(self, settings: Any, clock: WallClock) -> None:
        """Open the device, and move nothing."""
        super().__init__(settings, clock)
        self.robot, self.times, self.last_ns = StandIn(), DeviceClock(clock, settings), -1

    def measure(self) -> RobotState | None:
        """The newest reading, or None if it is not new. Never wait here."""
        device_ns, tip_m = self.robot.newest()
        if device_ns == self.last_ns:
            return None
        self.last_ns, arrival_ns = device_ns, self.clock.now_ns
        capture_ns = self.times.capture_ns(device_ns, arrival_ns)
        direction = tip_m / np.linalg.norm(tip_m)  # its origin is its remote centre
        return RobotState(capture_ns, arrival_ns, 1000 * tip_m, direction, np.zeros(3))

    def servo_cv(self, velocity_mm_s: np.ndarray) -> None:
        self.robot.send("servo_cv", velocity_mm_s / 1000)

    def servo_cp(self, position_mm: np.ndarray) -> None:
        self.robot.send("servo_cp", position_mm / 1000)

    def close(self) -> None:
        self.robot.close()
