from typing import Annotated

from typer import Argument


def new(
    kind: Annotated[
        str,
        Argument(help="scenario, phantom, rig, controller, pipeline, segmenter, fixture, driver."),
    ],
    name: Annotated[str, Argument(help="The file to write; its extension is added.")],
) -> None:
    """Write a working file to start from."""
    from simbench.tools import new as tool

    path, usage = tool.new(kind, name)
    command = {"driver": "check-rig", "segmenter": "segment"}.get(kind, "run")
    print(f"Wrote {path}. Try it with:\n  simbench {command} {usage}")
