"""Opens a rig's devices, or one driver, and checks them and the files that they name."""

import contextlib
import inspect
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from simbench.api.errors import InputError, PluginError
from simbench.api.hardware import ROLES, Driver, WallClock
from simbench.bench.catalog import locate, read_description, with_absolute_paths
from simbench.bench.driver_files import SIMULATED, driver_class, real_roles
from simbench.bench.plan import describe
from simbench.bench.plugins import blame
from simbench.bench.rig import HandheldRig, Rig
from simbench.bench.supervisor.base import Timeouts
from simbench.bench.supervisor.micron import MicronLimits
from simbench.formats.calibrations import read_calibration, read_transform
from simbench.formats.toml import nest
from simbench.tools.check_rig import listening
from simbench.tools.check_rig.probe import Probe
from simbench.tools.check_rig.report import DeviceReport, DriverFault, Fault, RigReport

_LONGEST_S = 600


def check_rig(
    rig: str | Path, *, settings: Mapping[str, Any] | None = None, seconds: float = 3.0
) -> RigReport:
    """Wait up to `seconds` for every real device's first sample, then listen for as long.

    `settings` maps dotted names to values, with or without `run`'s prefix "rig.".
    """
    _check_seconds(seconds)
    changes = nest({name.removeprefix("rig."): value for name, value in (settings or {}).items()})
    roles = read_description("rig", locate("rig", rig)).keys()
    handheld = bool(roles & {"cameras", "micron"}) and not roles & {"oct", "robot"}
    model: Any = HandheldRig if handheld else Rig
    values = describe(model, "rig", rig, Path(), with_absolute_paths(changes, Path()), 0)[0]
    real = real_roles(values)
    drivers = {role: (driver_class(role, each.driver), each) for role, each in real.items()}
    reports = _check(drivers, values.supervisor, seconds)
    if {"oct", "robot"} <= real.keys() and real["robot"].registration_file is None:
        message = "a real scanner needs robot.registration_file. `calibrate oct` makes it."
        reports["robot"].add(Fault("registration", message))
    devices = [
        reports.get(role) or DeviceReport(role, SIMULATED, "simulated")
        for role in ROLES
        if getattr(values, role, None) is not None
    ]
    return RigReport(str(rig), "handheld" if handheld else "injection", devices)


def check_driver(
    driver: type[Driver],
    settings: Mapping[str, Any] | None = None,
    *,
    seconds: float = 2.0,
    supervisor: Mapping[str, Any] | None = None,
) -> DeviceReport:
    """`check_rig`'s checks on one class. If one fails it raises DriverFault, an AssertionError.

    `settings` are its role's in a rig, and `supervisor` the timeouts that it has to meet.
    """
    _check_seconds(seconds)
    roles = [
        r for r, base in ROLES.items() if isinstance(driver, type) and issubclass(driver, base)
    ]
    if len(roles) != 1:
        bases = ", ".join(base.__name__ for base in ROLES.values())
        raise InputError(f"a driver must be a class that extends one of simbench's {bases}.")
    role, name = roles[0], driver.__name__
    if inspect.isabstract(driver):
        raise InputError(f"{name} lacks the method {min(driver.__abstractmethods__)}.")
    if not issubclass(driver.Settings, ROLES[role].Settings):
        raise InputError(f"{name}: its Settings must extend {ROLES[role].__name__}.Settings.")
    values = driver.Settings.checked({"driver": name, **(settings or {})}, f"{role}.")
    limits = (MicronLimits if role == "micron" else Timeouts).checked(
        supervisor or {}, "supervisor."
    )
    report = _check({role: (driver, values)}, limits, seconds)[role]
    if report.failures:
        raise DriverFault(report)
    return report


def _check_seconds(seconds: float) -> None:
    if not 0.1 <= seconds <= _LONGEST_S:
        raise InputError(f"seconds must be 0.1 to {_LONGEST_S}, got {seconds:g}.")


def _check(
    drivers: dict[str, tuple[type[Driver], Any]], limits: Timeouts, seconds: float
) -> dict[str, DeviceReport]:
    clock, reports, probes = WallClock(), {}, []
    with contextlib.ExitStack() as opened:
        for role, (factory, settings) in drivers.items():
            reports[role] = report = DeviceReport(role, settings.driver, "live")
            for fault in _setup_faults(role, settings):
                report.add(fault)
            try:
                with blame(f"{role} driver {settings.driver}", PluginError):
                    report.kind = "live" if factory.is_live(settings) else "recording"
                    driver = factory(settings, clock)
            except PluginError as error:
                report.add(Fault("open", str(error)))
                continue
            probes.append(Probe(driver, settings, clock, report, limits))
            opened.callback(listening.close, probes[-1])
        listening.listen(probes, clock, seconds)
    return reports


def _setup_faults(role: str, settings: Any) -> Iterator[Fault]:
    if role == "robot" and not settings.watchdog_ms:
        message = (
            "it has no watchdog, so it will get only short position steps. "
            "If it does stop when commands stop, set watchdog_ms."
        )
        yield Fault("watchdog", message, fails=False)
    if role == "cameras" and read_calibration(settings.calibration_file).frame != "tracker":
        yield Fault("calibration", "it is not in the tracker's frame. Run `calibrate tracker`.")
    if getattr(settings, "registration_file", None):
        try:
            read_transform(settings.registration_file)
        except InputError as error:
            yield Fault("registration", str(error))
