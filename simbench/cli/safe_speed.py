from typing import Annotated

from typer import Option

from simbench.api.errors import InputError
from simbench.cli import options


def safe_speed(
    scenario: options.ScenarioName,
    out: options.Out,
    risk: Annotated[float, Option(help="The share of episodes that may have a violation.")] = 0.05,
    confidence: Annotated[float, Option(help="That the share is under the risk.")] = 0.95,
    tolerance: Annotated[float, Option(help="Of the search, as a share of the speed.")] = 0.04,
    speed_setting: Annotated[
        str | None, Option(metavar="KEY", help="By default the controller's, or the hand's.")
    ] = None,
    limit: Annotated[
        list[str] | None,
        Option(metavar="METRIC", help="A limit that counts beside those on safety. Repeatable."),
    ] = None,
    with_map: Annotated[
        bool, Option("--map/--no-map", help="Over frame rate and perception's latency.")
    ] = True,
    frame_rates_hz: Annotated[str | None, Option(metavar="A,B,...", help="The map's.")] = None,
    latencies_ms: Annotated[str | None, Option(metavar="A,B,...", help="The map's.")] = None,
    confirm_map: Annotated[
        bool, Option("--confirm-map", help="Confirm each of its cells too.")
    ] = False,
    seed: options.FirstSeed = None,
    changes: options.Changes = None,
    phantom: options.Phantom = None,
    rig: options.Rig = None,
    perception: options.Plugin = None,
    controller: options.Plugin = None,
    device: options.Device = None,
    what_if: options.WhatIf = False,
    workers: options.Workers = None,
    cluster: options.Cluster = None,
    timeout_s: options.Timeout = None,
    require_qualified: options.RequireQualified = False,
    overwrite: options.Overwrite = False,
) -> None:
    """Find the highest approach speed with no violation, at a stated confidence."""
    from simbench.report.safe_speed_page import safe_speed_card
    from simbench.tools import safe_speed as tool

    with options.progress_bar() as progress:
        found = tool.safe_speed(
            scenario,
            risk=risk,
            confidence=confidence,
            tolerance=tolerance,
            speed_setting=speed_setting,
            limits=limit or (),
            with_map=with_map,
            frame_rates_hz=_parse_list(frame_rates_hz, "--frame-rates-hz"),
            latencies_ms=_parse_list(latencies_ms, "--latencies-ms"),
            confirm_map=confirm_map,
            seed=seed,
            settings=options.parse_changes(changes, device),
            phantom=phantom,
            rig=rig,
            perception=perception,
            controller=controller,
            what_if=what_if,
            workers=workers,
            cluster=cluster,
            timeout_s=timeout_s,
            out=out,
            overwrite=overwrite,
            progress=progress,
        )
    status = options.gated_status(found, require_qualified)
    options.finish(status, safe_speed_card(found), f"Report: {out / 'report.html'}")


def _parse_list(text: str | None, option: str) -> list[float] | None:
    try:
        return None if text is None else [float(part) for part in text.split(",")]
    except ValueError:
        raise InputError(
            f"{option} needs A,B,... with a point for decimals, got '{text}'."
        ) from None
