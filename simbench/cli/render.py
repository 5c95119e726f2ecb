from typing import Annotated

from typer import Argument, Option

from simbench.cli import options


def render(
    phantom: Annotated[str, Argument(help="A bundled name, or a .toml file.")],
    out: options.Out,
    rig: Annotated[
        str | None, Option(help="By default, sim-rescan, sim-micron or sim-octa.")
    ] = None,
    seed: options.Seed = 0,
    needle: Annotated[bool, Option(help="Without one, the eye is still, as in a clinic.")] = True,
    tip_above_rpe_um: Annotated[float, Option(help="The needle is driven to this height.")] = 500,
    changes: options.Changes = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Render one scan, angiogram or stereo pair of a phantom, with exact labels."""
    from simbench.tools.render import render_phantom

    folder = render_phantom(
        phantom,
        out,
        rig=rig,
        seed=seed,
        needle=needle,
        tip_above_rpe_um=tip_above_rpe_um,
        settings=options.parse_changes(changes),
        overwrite=overwrite,
    )
    print(f"Wrote {folder}")
