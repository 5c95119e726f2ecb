"""Sets up the bench for an injection: the world, its devices, and what the algorithms are told."""

import hashlib
import math

import numpy as np

from simbench.api.algorithms import Briefing, Calibration
from simbench.api.drivers import Clock, Devices
from simbench.api.oct import ScanField
from simbench.api.tasks import Injection
from simbench.bench.rig import Rig
from simbench.sim.oct import SimulatedOct
from simbench.sim.robot import SimulatedInjector, SimulatedRobot
from simbench.world.injection import InjectionWorld, Setup
from simbench.world.phantom import RetinaPhantom


class InjectionBench:
    def __init__(
        self, task: Injection, phantom: RetinaPhantom, rig: Rig, seed: int, clock: Clock
    ) -> None:
        world_rng, robot_rng, oct_rng = np.random.default_rng(seed).spawn(3)
        setup = Setup(
            (task.site_x_mm, task.site_y_mm),
            task.start_above_ilm_mm,
            rig.robot.bandwidth_hz,
            rig.robot.speed_mm_s,
            rig.robot.acceleration_mm_s2,
            rig.robot.pivot_error_um / 1000,
            rig.injector.ramp_ul_s2,
        )
        self.world = InjectionWorld(phantom, setup, world_rng)
        robot = SimulatedRobot(rig.robot, self.world, clock, robot_rng)
        field = _first_field(task, rig, robot)
        self.oct = SimulatedOct(rig.oct, self.world, clock, field, int(oct_rng.integers(2**63)))
        self.devices = Devices(self.oct, robot, SimulatedInjector(rig.injector, self.world, clock))

        believed = robot.believed_oct_from_robot
        calibration = Calibration(
            believed.rotation,
            believed.translation_mm,
            phantom.needle.shape(),
            rig.vitreous_index,
            rig.retina_index,
        )
        own_seed = int.from_bytes(hashlib.sha256(f"algorithms {seed}".encode()).digest()[:4])
        self.briefing = Briefing(task, calibration, field, own_seed)


def _first_field(task: Injection, rig: Rig, robot: SimulatedRobot) -> ScanField:
    """Along the needle and level with the site, as far as the registration can tell."""
    tip, direction = robot.believed_pose()
    heading = direction[:2] / math.hypot(*direction[:2])
    ahead = (np.array([task.site_x_mm, task.site_y_mm]) - tip[:2]) @ heading
    centre = (tip[:2] + heading * min(ahead, rig.oct.width_mm / 3)).clip(-5, 5)
    angle = math.atan2(heading[1], heading[0])
    return ScanField(rig.oct.pattern, tuple(centre), angle, rig.oct.width_mm, rig.oct.breadth_mm)
