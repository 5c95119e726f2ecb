import dataclasses
import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from simbench.cli import options


def measure(
    volume: Annotated[Path, Argument(help="A volume's file, or a folder of its B-scans.")],
    spacing_um: Annotated[
        str | None, Option(metavar="AXIAL,LATERAL,BETWEEN", help="Geometric; overrides the file's.")
    ] = None,
    shape: options.Shape = None,
    perception: Annotated[str, Option(help="fast, paper, FILE.onnx or file.py:Class.")] = "fast",
    changes: options.Changes = None,
    device: options.Device = None,
    as_json: options.AsJson = False,
) -> None:
    """Measure the distances from the needle's tip to the ILM and the RPE."""
    from simbench.tools import measure as tool

    form = "AXIAL,LATERAL" if (spacing_um or "").count(",") == 1 else "AXIAL,LATERAL,BETWEEN"
    found = tool.measure(
        volume,
        options.parse_numbers(spacing_um, "--spacing-um", form),
        shape=options.parse_shape(shape),
        perception=perception,
        settings=options.parse_changes(changes, device),
    )
    facts = dataclasses.asdict(found)
    if as_json:
        print(json.dumps(facts))
    else:
        print(
            *(f"{name}: {'unknown' if v is None else v}" for name, v in facts.items() if v != ""),
            sep="\n",
        )
