"""Drivers as a lab would write them, for devices that only log what they are told."""

import json
import os
import signal
import time
from pathlib import Path

import numpy as np

from simbench import MicronDevice, MicronState, RobotDevice, RobotState

DOWN = np.array([0.0, 0.6, -0.8])


class _Logs:
    def log(self, name, value):
        value = None if value is None else np.asarray(value).tolist()
        with self.settings.log_file.open("a") as file:
            print(json.dumps([self.clock.now_ns / 1e9, name, value, self.tip.tolist()]), file=file)

    def mishap(self):
        """Once, a second into the run."""
        marker = self.settings.log_file.with_suffix(".happened")
        if (
            self.settings.mishap
            and self.commanded
            and self.clock.now_ns > 1e9
            and not marker.exists()
        ):
            marker.touch()
            if self.settings.mishap == "dies":
                os.kill(os.getpid(), signal.SIGKILL)
            self.broken = self.settings.mishap
        if self.settings.mishap == "blocks" and marker.exists():
            time.sleep(600)
        if self.broken == "raises":
            self.broken = ""
            raise OSError("cable out")
        return self.broken == "silent"

    commanded, broken = False, ""

    @property
    def ended(self):
        return self.broken == "ends"


class Robot(_Logs, RobotDevice):
    class Settings(RobotDevice.Settings):
        log_file: Path
        mishap: str = ""

    def __init__(self, settings, clock):
        super().__init__(settings, clock)
        self.tip, self.velocity, self.then_ns = np.array([1.0, 20.0, -5.0]), np.zeros(3), 0

    def measure(self):
        now_ns = self.clock.now_ns
        self.tip = self.tip + self.velocity * max(now_ns - self.then_ns, 0) / 1e9
        self.then_ns = now_ns
        return None if self.mishap() else RobotState(now_ns, now_ns, self.tip, DOWN, np.zeros(3))

    def servo_cv(self, velocity_mm_s):
        self.commanded, self.velocity = True, velocity_mm_s
        self.log("cv", velocity_mm_s)

    def servo_cp(self, position_mm):
        self.log("cp", position_mm)
        self.commanded, self.tip = True, position_mm


class Micron(_Logs, MicronDevice):
    class Settings(MicronDevice.Settings):
        log_file: Path
        mishap: str = ""

    tip, tick = np.array([3.0, -26.0, -60.0]), None

    def measure(self):
        now_ns = self.clock.now_ns
        if now_ns // 10**6 == self.tick or self.mishap():
            return None
        self.tick = now_ns // 10**6
        return MicronState(now_ns, now_ns, self.tip, self.tip, DOWN, True, False)

    def servo_cp(self, goal_mm):
        self.commanded = True
        self.log("cp", goal_mm)
