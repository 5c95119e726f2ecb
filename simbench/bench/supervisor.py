"""The only path from a controller to the devices."""

import numpy as np

from simbench.api.drivers import Devices
from simbench.api.messages import Command


class Supervisor:
    """A `Command` cannot hold a non-finite number, and each device keeps to its own limits."""

    def __init__(self, devices: Devices) -> None:
        self._devices = devices

    def apply(self, command: Command) -> None:
        devices = self._devices
        if command.done:
            self.halt()
            return
        if command.servo_cp_mm is not None:
            devices.robot.servo_cp(command.servo_cp_mm)
        else:
            velocity = command.servo_cv_mm_s
            devices.robot.servo_cv(np.zeros(3) if velocity is None else velocity)
        devices.injector.set_flow(command.flow_ul_s)
        if command.scan is not None:
            devices.oct.steer(command.scan)

    def halt(self) -> None:
        self._devices.robot.servo_cv(np.zeros(3))
        self._devices.injector.set_flow(0.0)
