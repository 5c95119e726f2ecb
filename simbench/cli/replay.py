from pathlib import Path
from typing import Annotated

from typer import Argument

from simbench.cli import options


def replay(
    folder: Annotated[Path, Argument(metavar="DIR", help="A run's folder, or its run.mcap.")],
    perception: options.Plugin = None,
    controller: options.Plugin = None,
    changes: options.Changes = None,
) -> None:
    """Feed a run's recorded inputs to the algorithms, and say how their outputs differ."""
    from simbench.tools import replay as tool

    settings = options.parse_changes(changes)
    played = tool.replay(folder, perception=perception, controller=controller, settings=settings)
    source = "a run" if played.qualified else "a run that was not qualified"
    print(f"Replayed {played.recorded_s:.2f} s of {source}. Open loop, so this is not a verdict.")
    for what, found in (("estimates", played.estimates), ("commands", played.commands)):
        if found is None:
            print(f"{what}: taken from the record")
        elif found.different == 0:
            print(f"{what} from {found.name}: all {found.compared} identical")
        else:
            counts = f"{found.different} of {found.compared} differ"
            print(f"{what} from {found.name}: {counts}, first at {found.first_at_s:.3f} s")
            for field, size in found.largest.items():
                print(f"  {field}: by up to {size:.4g}")
