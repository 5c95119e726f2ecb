"""Sets up the bench for an injection: the world, its devices, and what the algorithms are told."""

import math
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from simbench.api.algorithms import Briefing, Calibration
from simbench.api.drivers import Clock, Devices
from simbench.api.errors import InputError, unknown_name
from simbench.api.oct import ScanField
from simbench.api.tasks import Injection
from simbench.bench.catalog import bundled
from simbench.bench.rig import Rig
from simbench.bench.session import algorithm_seed
from simbench.geometry.vectors import Array
from simbench.sim.faults.kinds import Fault, TipOutOfScan
from simbench.sim.faults.schedule import Schedule
from simbench.sim.faults.slip import Slip, SlippedRobot
from simbench.sim.faults.worlds import afflict_needle
from simbench.sim.oct import OctSettings, SimulatedOct
from simbench.sim.robot import SimulatedInjector, SimulatedRobot
from simbench.world.arm.settings import ArmSettings
from simbench.world.injection import InjectionWorld, Setup
from simbench.world.phantom import RetinaPhantom


class InjectionBench:
    def __init__(
        self,
        task: Injection,
        phantom: RetinaPhantom,
        rig: Rig,
        seed: int,
        clock: Clock,
        faults: Mapping[str, Fault] | None = None,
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
        if rig.robot.arm is not None:
            mount_arm(self.world, rig.robot.arm)
        robot = SimulatedRobot(rig.robot, self.world, clock, robot_rng)
        self.faults = Schedule(faults or {}, seed, clock)
        afflict_needle(self.faults, self.world)
        slip = Slip(self.faults, robot.tip_mm)
        field = first_field(task, rig.oct, *robot.believed_pose(slip.now() if slip else None))
        self.oct = SimulatedOct(rig.oct, self.world, clock, field, int(oct_rng.integers(2**63)))
        self.oct.aside_mm = lambda: sum(
            math.copysign(each.fault.aside_um / 1000, each.way[0])
            for each in self.faults.acting(TipOutOfScan)
        )
        injector = SimulatedInjector(rig.injector, self.world, clock)
        self.devices = Devices(self.oct, SlippedRobot(robot, slip) if slip else robot, injector)

        believed = robot.believed_oct_from_robot
        calibration = Calibration(
            believed.rotation,
            believed.translation_mm,
            phantom.needle.shape(),
            rig.vitreous_index,
            rig.retina_index,
        )
        self.briefing = Briefing(task, calibration, field, algorithm_seed(seed))

    def close(self) -> None:
        """Free the arm's physics clients now, and not when the bench is collected."""
        if self.world.arm is not None:
            self.world.arm.close()


def mount_arm(world: InjectionWorld, settings: ArmSettings) -> None:
    # Here, so that a run without an arm does not wait for SciPy's optimisers to load.
    from simbench.world.arm.arm import Arm

    model = world.model
    world.mount(Arm(_locate_urdf(settings.urdf), settings, model.servo, model.globe, world.state))


def _locate_urdf(name: str) -> Path:
    """A bare name is one of the URDFs that lie beside the bundled rigs."""
    ours = {path.stem: path for path in bundled("rig")["sim-arm"].parent.glob("*.urdf")}
    path = ours.get(name, Path(name).expanduser())
    if path.is_file():
        return path
    if path.suffix or len(path.parts) > 1:
        raise InputError(f"{path}: no such URDF file.")
    raise unknown_name("URDF", name, ours)


def first_field(task: Injection, scanner: OctSettings, tip: Array, direction: Array) -> ScanField:
    """Along the needle and level with the site, as far as the registration can tell."""
    heading = direction[:2] / math.hypot(*direction[:2])
    ahead = (np.array([task.site_x_mm, task.site_y_mm]) - tip[:2]) @ heading
    centre = (tip[:2] + heading * min(ahead, scanner.width_mm / 3)).clip(-5, 5)
    angle = math.atan2(heading[1], heading[0])
    return ScanField(scanner.pattern, tuple(centre), angle, scanner.width_mm, scanner.breadth_mm)
