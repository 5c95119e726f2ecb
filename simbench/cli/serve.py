from contextlib import nullcontext, suppress
from typing import Annotated, Any

from typer import Option

from simbench.api.errors import InputError
from simbench.cli import options

_Theirs = Annotated[str | None, Option(hidden=True)]


def serve(
    scenario: options.ScenarioName,
    seed: options.OwnSeed = None,
    changes: options.Changes = None,
    phantom: options.Phantom = None,
    rig: options.Rig = None,
    perception: _Theirs = None,
    controller: _Theirs = None,
    device: _Theirs = None,
    out: options.RunFolder = None,
    record: Annotated[str, Option(help="standard, or full to keep the raw images.")] = "standard",
    overwrite: options.Overwrite = False,
    allow_unqualified: options.GreenIfUnqualified = False,
    require_qualified: options.RequireQualified = False,
    lockstep: Annotated[
        bool, Option("--lockstep", help="Wait for the client to acknowledge each step.")
    ] = False,
    reference: Annotated[
        bool, Option("--reference", help="Also stream the tool's pose from a reference tracker.")
    ] = False,
    wait_s: Annotated[float, Option(help="For a client. With 0, time starts at once.")] = 120.0,
    bind_host: Annotated[str, Option(help="This machine's address to serve on.")] = "127.0.0.1",
    client_host: Annotated[
        str | None, Option(help="The only host to hear. Micron's status goes to it.")
    ] = None,
    port: Annotated[int, Option(help="OpenIGTLink's; 0 for any free one.")] = 18944,
    status_port: Annotated[int, Option(help="The client's, for Micron's status.")] = 61557,
    command_port: Annotated[int, Option(help="For Micron's commands; 0 for any.")] = 61558,
    micron_version: Annotated[str, Option(help="1.2, 1.3-short or 1.3.")] = "1.3",
) -> None:
    """Present a scenario's simulated devices on their protocols, and score the client."""
    from simbench.tools import serve as tool
    from simbench.tools.run_folder import new_run_folder

    for name, value in {
        "perception": perception,
        "controller": controller,
        "device": device,
    }.items():
        if value not in (None, "none"):
            raise InputError(f"--{name} is the client's to choose: serve runs no algorithm.")
    with nullcontext(out) if out else new_run_folder(scenario) as folder:
        result = tool.serve(
            scenario,
            seed=seed,
            settings=options.parse_changes(changes),
            phantom=phantom,
            rig=rig,
            out=folder,
            record=record,
            overwrite=overwrite,
            allow_unqualified=allow_unqualified,
            on_ready=_announce,
            lockstep=lockstep,
            reference=reference,
            wait_s=wait_s,
            bind_host=bind_host,
            client_host=client_host,
            port=port,
            status_port=status_port,
            command_port=command_port,
            micron_version=micron_version,
        )
    options.finish_run(result, folder, require_qualified)


def _announce(ready: Any) -> None:
    places = {"OpenIGTLink on": ready.igtl}
    if ready.commands:
        places |= {"Micron status to": ready.status_to, "commands on": ready.commands}
    listed = ", ".join(f"{what} {host}:{port}" for what, (host, port) in places.items())
    with suppress(BrokenPipeError):
        print(f"Ready: {listed}. Rig: {ready.rig}", flush=True)
