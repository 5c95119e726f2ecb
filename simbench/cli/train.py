from typing import Annotated

from typer import Option

from simbench.cli import options


def train(
    out: options.Out,
    steps: Annotated[
        int | None, Option(help="By default, as many as the shipped network had.")
    ] = None,
    seed: options.Seed = 0,
) -> None:
    """Train the surface network on rendered scans, and export it to ONNX."""
    from simbench.tools.train import SHIPPED_STEPS, train_network

    total = SHIPPED_STEPS if steps is None else steps
    with options.progress_bar() as advance:

        def on_step(step: int, errors: dict[str, float]) -> None:
            advance(f"ILM {errors['ilm']:.2f} px, RPE {errors['rpe']:.2f} px", step, total)

        path = train_network(out, steps=total, seed=seed, on_step=on_step)
    print(f"Wrote {path}. Use it with --set perception.weights={path}")
