from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from simbench.cli import options


def train(
    out: options.Out,
    network: Annotated[
        str, Argument(help="needle, layers, shadows, bru-net, ...; see docs/training.md.")
    ] = "needle",
    steps: Annotated[int | None, Option(help="By default, about what the shipped one had.")] = None,
    seed: options.Seed = 0,
    full_size: Annotated[
        bool, Option("--full-size", help="A paper's network as published.")
    ] = False,
    start: Annotated[Path | None, Option(help="An ONNX file from `train`, to start from.")] = None,
    data: Annotated[
        Path | None, Option(metavar="DIR", help="Fine-tune on labelled images.")
    ] = None,
    spacing_um: options.Spacing = None,
    device: Annotated[str, Option(help="cpu or cuda.")] = "cpu",
) -> None:
    """Train a network and export it to ONNX. Repeat the command to resume after a stop."""
    from simbench.tools.train import train_network

    with options.progress_bar() as progress:
        path = train_network(
            network,
            out,
            steps=steps,
            seed=seed,
            full_size=full_size,
            start=start,
            data=data,
            spacing_um=options.parse_numbers(spacing_um, "--spacing-um", "AXIAL,LATERAL"),
            device=device,
            progress=progress,
        )
    print(f"Wrote {path}. Use it with --set perception.weights={path}")
