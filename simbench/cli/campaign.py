from pathlib import Path
from typing import Annotated

from typer import Option

from simbench.cli import options


def campaign(
    scenario: options.ScenarioName,
    episodes: Annotated[int, Option(help="How many seeds, at each point of a sweep.")],
    out: Annotated[Path, Option(metavar="DIR", help="The same command resumes a campaign there.")],
    seed: options.FirstSeed = None,
    sweep: Annotated[
        list[str] | None,
        Option(
            metavar="KEY=A,B,...",
            help="A setting, or phantom, rig, perception or controller. Repeat it for a grid.",
        ),
    ] = None,
    changes: options.Changes = None,
    phantom: options.Phantom = None,
    rig: options.Rig = None,
    perception: options.Plugin = None,
    controller: options.Plugin = None,
    device: options.Device = None,
    what_if: options.WhatIf = False,
    max_failure_rate: Annotated[
        float | None,
        Option(
            help="Pass if the 95% bound is within this, with no harm. By default all must pass."
        ),
    ] = None,
    allow_unqualified: options.AllowUnqualified = False,
    workers: options.Workers = None,
    cluster: options.Cluster = None,
    timeout_s: options.Timeout = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Run a scenario on many seeds, and bound its failure rate."""
    from simbench.report.campaign import campaign_card
    from simbench.tools import campaign as tool

    try:
        with options.progress_bar() as progress:
            result = tool.campaign(
                scenario,
                episodes=episodes,
                out=out,
                seed=seed,
                sweep=options.parse_sweep(sweep),
                settings=options.parse_changes(changes, device),
                phantom=phantom,
                rig=rig,
                perception=perception,
                controller=controller,
                what_if=what_if,
                max_failure_rate=max_failure_rate,
                allow_unqualified=allow_unqualified,
                workers=workers,
                cluster=cluster,
                timeout_s=timeout_s,
                overwrite=overwrite,
                progress=progress,
            )
    except tool.Interrupted as interrupt:
        result = interrupt.result
    options.finish(result.exit_status, campaign_card(result), f"Report: {out / 'report.html'}")
