"""Which mixes of simulated, real and replayed devices make sense."""

from typing import Any

from simbench.api.errors import InputError
from simbench.bench.driver_files import driver_class, real_roles
from simbench.bench.oracle import ReadsTruth
from simbench.bench.plan import Plan
from simbench.bench.sessions import SESSIONS


def kinds_of(rig: Any) -> dict[str, str]:
    """`real` or `replayed`, for each role that is not simulated."""
    return {
        role: "real" if driver_class(role, settings.driver).is_live(settings) else "replayed"
        for role, settings in real_roles(rig).items()
    }


def check_mix(plan: Plan, enable_motion: bool) -> None:
    kinds = kinds_of(plan.rig)
    if type(plan.task) not in SESSIONS:
        raise InputError(f"{plan.name} renders its own scans. For real ones, use `evaluate`.")
    imager, mover = ("cameras", "micron") if hasattr(plan.rig, "micron") else ("oct", "robot")
    sees, moves, pumps = (kinds.get(role, "simulated") for role in (imager, mover, "injector"))
    refusals = {
        f"a simulated {mover} needs every other device simulated: nothing real can see it.": (
            moves == "simulated"
        ),
        f"a {moves} {mover} cannot go with {sees} {imager}: the images would not show it.": (
            sees not in ("simulated", moves)
        ),
        f"a {pumps} injector cannot go with a {moves} robot and {sees} oct.": (
            mover == "robot" and pumps != moves and (pumps, sees) != ("simulated", "simulated")
        ),
        "a reference is for a rig that is all real. Simulated images have their own truth.": (
            "reference" in kinds and (sees, kinds["reference"]) != ("real", "real")
        ),
        "a real or replayed scanner needs robot.registration_file, from `calibrate oct`.": (
            imager == "oct"
            and sees != "simulated"
            and not getattr(plan.rig.robot, "registration_file", 1)
        ),
        "a reference needs placement_file, which places the phantom in Micron's tracker.": (
            mover == "micron" and "reference" in kinds and not plan.rig.placement_file
        ),
        "a real injector must stop by itself on a lost link. State its injector.watchdog_ms.": (
            pumps == "real" and not plan.rig.injector.watchdog_ms
        ),
        "faults are injected into simulated devices only.": bool(plan.faults),
        "the oracle runs on simulated devices only.": issubclass(
            plan.perception.factory, ReadsTruth
        ),
        "it can move a real tool. Try `simbench check-rig` first, then add --enable-motion.": (
            moves == "real" and not enable_motion
        ),
    }
    for reason, applies in refusals.items():
        if applies:
            raise InputError(f"rig {plan.sources['rig']}: {reason}")
