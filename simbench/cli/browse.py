from simbench.cli import options


def list_available() -> None:
    """List the scenarios, phantoms, rigs, pipelines and controllers."""
    from simbench.tools import browse

    for kind, entries in browse.list_available().items():
        print(f"{kind}:")
        width = max(map(len, entries))
        for name, about in entries.items():
            print(f"  {name:<{width}}  {about}")


def show(
    scenario: options.ScenarioName,
    seed: options.OwnSeed = None,
    changes: options.Changes = None,
    phantom: options.Phantom = None,
    rig: options.Rig = None,
    perception: options.Plugin = None,
    controller: options.Plugin = None,
) -> None:
    """Show a scenario's limits, and every setting with its unit."""
    from rich.table import Column, Table

    from simbench.formats.toml import is_range
    from simbench.tools import browse

    plan, settings = browse.show(
        scenario,
        seed=seed,
        settings=options.parse_changes(changes),
        phantom=phantom,
        rig=rig,
        perception=perception,
        controller=controller,
    )
    names = plan.settings()
    print(options.inert(f"{plan.name}: {plan.about}"))
    print(
        ", ".join(
            f"{kind} {names[kind]}" for kind in ("phantom", "rig", "perception", "controller")
        )
    )
    for title, limits in (
        ("Limits", plan.scenario.limits),
        ("If stopped", plan.scenario.if_stopped),
    ):
        if limits:
            print(f"\n{title}:", *(f"  {limit.metric} {limit.bound}" for limit in limits), sep="\n")
    headings = ("setting", "value", "unit", "allowed", "meaning")
    table = Table(*(Column(name, overflow="fold") for name in headings), box=None, pad_edge=False)
    for row in settings:
        sampled = seed is not None and is_range(row.value)
        table.add_row(*map(str, row._replace(value=f"{names[row.name]:.6g}") if sampled else row))
    ranges = (
        f"A value [low, high] is sampled by the seed, which is {plan.seed} unless one is given."
    )
    options.print_rich(f"\n{ranges if seed is None else f'As seed {seed} samples them.'}", table)
