"""`simbench serve`"""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from simbench.api.errors import InputError
from simbench.api.settings import Settings
from simbench.bench.driver_files import require_simulated
from simbench.bench.plan import Plan, make_plan
from simbench.bench.plugins import Plugin
from simbench.bench.record import FILE_NAME
from simbench.bench.result import Result
from simbench.bench.runner import run_plan
from simbench.bench.scenario import Scenario
from simbench.bench.serve import rig_file
from simbench.bench.serve.options import ServeOptions
from simbench.bench.serve.plant import Plant
from simbench.bench.serve.ports import Ports
from simbench.bench.serve.trial import PLANTS, serve_trial
from simbench.formats.wire import Address
from simbench.tools.folders import claim_folder
from simbench.tools.run_folder import VERDICT_FILES, check_record, check_room, write_outputs


class Ready(NamedTuple):
    """Where the devices can be reached. Micron's two are None in an injection."""

    igtl: Address
    status_to: Address | None
    commands: Address | None
    rig: Path | None


def serve(
    scenario: str | Path | Scenario,
    *,
    seed: int | None = None,
    settings: Mapping[str, Any] | None = None,
    phantom: str | Path | None = None,
    rig: str | Path | None = None,
    out: str | Path | None = None,
    record: str = "standard",
    overwrite: bool = False,
    allow_unqualified: bool = False,
    on_ready: Callable[[Ready], None] = lambda ready: None,
    **options: Any,
) -> Result:
    """Serve a scenario's simulated devices to one client, and judge what it does with them.

    The arguments are `run`'s, and `options` are the fields of `ServeOptions`, such as `port` and
    `lockstep`. `on_ready` is called once a client can connect, and must return at once.
    """
    if out is not None and overwrite and Path(out).is_dir():
        # First, so that no earlier pass is left for CI, and no earlier rig for a client.
        claim_folder(out, overwrite, (*VERDICT_FILES, *rig_file.FILES))
    check_record(record)
    served = ServeOptions.checked(options)
    plan = _for_a_client(
        make_plan(scenario, seed=seed, settings=settings, phantom=phantom, rig=rig), settings or {}
    )
    folder = None if out is None else claim_folder(out, overwrite)
    if folder and record == "full":
        check_room(plan, folder)

    def announce(plant: Plant, ports: Ports) -> None:
        if folder:
            rig_file.write_rig(folder, plant, ports)
        udp = ports.micron.link if ports.micron else None
        rig_path = folder / rig_file.RIG_FILE if folder else None
        on_ready(
            Ready(
                ports.hub.address, udp.peer if udp else None, udp.address if udp else None, rig_path
            )
        )

    trial_of = functools.partial(serve_trial, served, announce)
    result = run_plan(plan, folder / FILE_NAME if folder else None, record == "full", trial_of)
    if folder:
        write_outputs(result, plan, folder, allow_unqualified)
    return result


def _for_a_client(plan: Plan, settings: Mapping[str, Any]) -> Plan:
    if type(plan.task) not in PLANTS:
        raise InputError(f"{plan.name} moves nothing, so there is no loop to serve.")
    require_simulated(plan.rig, "serve")
    for name in settings:
        if name.partition(".")[0] in ("perception", "controller"):
            raise InputError(f"{name} is the client's to set: serve runs no algorithm.")
    return dataclasses.replace(
        plan,
        perception=Plugin(plan.perception.kind, "client", object, Settings()),
        controller=Plugin(plan.controller.kind, "client", object, Settings()),
    )
