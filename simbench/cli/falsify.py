from typing import Annotated

from typer import Option

from simbench.api.errors import InputError
from simbench.cli import options


def falsify(
    scenario: options.ScenarioName,
    out: options.Out,
    episodes: Annotated[int, Option(help="Of the search, at most.")] = 200,
    ranges: Annotated[
        list[str] | None,
        Option("--range", metavar="KEY=LOW,HIGH", help="Search this setting too. Repeatable."),
    ] = None,
    only: Annotated[
        list[str] | None,
        Option(metavar="PATTERN", help="The declared ranges to search, as 'faults.*'. Repeatable."),
    ] = None,
    limit: Annotated[
        list[str] | None,
        Option(metavar="METRIC", help="Count only harm, errors and this limit. Repeatable."),
    ] = None,
    shrink_episodes: Annotated[int, Option(help="For shrinking a failure, at most.")] = 100,
    batch: Annotated[int, Option(help="Episodes proposed at once; more workers stay idle.")] = 4,
    seed: options.FirstSeed = None,
    changes: options.Changes = None,
    phantom: options.Phantom = None,
    rig: options.Rig = None,
    perception: options.Plugin = None,
    controller: options.Plugin = None,
    device: options.Device = None,
    workers: options.Workers = None,
    cluster: options.Cluster = None,
    timeout_s: options.Timeout = None,
    require_qualified: options.RequireQualified = False,
    overwrite: options.Overwrite = False,
) -> None:
    """Search a scenario's ranges for a failure, and write it as a scenario."""
    from simbench.report.falsify import falsify_card
    from simbench.tools import falsify as tool

    with options.progress_bar() as progress:
        found = tool.falsify(
            scenario,
            out=out,
            episodes=episodes,
            ranges=_parse_ranges(ranges or []),
            only=only or (),
            limits=limit or (),
            shrink_episodes=shrink_episodes,
            batch=batch,
            seed=seed,
            settings=options.parse_changes(changes, device),
            phantom=phantom,
            rig=rig,
            perception=perception,
            controller=controller,
            workers=workers,
            cluster=cluster,
            timeout_s=timeout_s,
            overwrite=overwrite,
            progress=progress,
        )
    status = options.gated_status(found, require_qualified)
    options.finish(status, falsify_card(found))


def _parse_ranges(texts: list[str]) -> dict[str, tuple[float, ...]]:
    ranges = {}
    for text in texts:
        key, equals, ends = (part.strip() for part in text.partition("="))
        if not (key and equals):
            raise InputError(f"--range needs KEY=LOW,HIGH, got '{text}'.")
        ranges[key] = options.parse_numbers(ends.strip("[]"), f"--range {key}", "LOW,HIGH")
    return ranges
