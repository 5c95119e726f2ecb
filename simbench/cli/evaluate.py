import json
from pathlib import Path
from typing import Annotated

from typer import Argument

from simbench.cli import options


def evaluate(
    folder: Annotated[Path, Argument(metavar="DIR", help="Labelled images.")],
    spacing_um: options.Spacing = None,
    perception: options.Segmenter = "fast",
    changes: options.Changes = None,
    device: options.Device = None,
    as_json: options.AsJson = False,
) -> None:
    """Score a segmenter on a folder of labelled images."""
    from rich.table import Table

    from simbench.tools import evaluate as tool

    with options.progress_bar() as progress:
        scores = tool.evaluate(
            folder,
            spacing_um=options.parse_numbers(spacing_um, "--spacing-um", "AXIAL,LATERAL"),
            perception=perception,
            settings=options.parse_changes(changes, device),
            progress=progress,
        )
    if as_json:
        print(json.dumps(scores))
        return
    print(f"{scores['images']} images")
    for group in ("surfaces", "layers"):
        if scores[group]:
            table = Table(group, *next(iter(scores[group].values())), box=None, pad_edge=False)
            for name, figures in scores[group].items():
                table.add_row(
                    name, *("none" if v is None else f"{v:.3f}" for v in figures.values())
                )
            options.print_rich(table)
