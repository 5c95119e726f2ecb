from simbench.cli import options


def list_available() -> None:
    """List the scenarios, phantoms, rigs, pipelines and controllers."""
    from simbench.tools import browse

    for kind, entries in browse.list_available().items():
        print(f"{kind}:")
        for name, about in entries.items():
            print(f"  {name:<29} {about}")


def show(
    scenario: options.ScenarioName,
    changes: options.Changes = None,
    phantom: options.Phantom = None,
    rig: options.Rig = None,
    perception: options.Plugin = None,
    controller: options.Plugin = None,
) -> None:
    """Show a scenario's limits, and every setting with its unit."""
    from rich.table import Column, Table

    from simbench.tools import browse

    plan, settings = browse.show(
        scenario,
        settings=options.parse_changes(changes),
        phantom=phantom,
        rig=rig,
        perception=perception,
        controller=controller,
    )
    names = plan.settings()
    print(f"{plan.name}: {plan.about}")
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
        table.add_row(*map(str, row))
    options.print_rich("\nA value [low, high] is sampled by the seed.", table)
