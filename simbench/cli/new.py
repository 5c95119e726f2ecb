from typing import Annotated

from typer import Argument


def new(
    kind: Annotated[str, Argument(help="scenario, phantom, rig, controller or pipeline.")],
    name: Annotated[str, Argument(help="The file to write; its extension is added.")],
) -> None:
    """Write a working file to start from."""
    from simbench.tools import new as tool

    path, usage = tool.new(kind, name)
    print(f"Wrote {path}. Try it with:\n  simbench run {usage}")
