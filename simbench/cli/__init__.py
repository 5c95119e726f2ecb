"""The command line: one thin module for each command, importing its work only when it runs."""

import io
import sys
import traceback
from collections.abc import Callable

import typer

from simbench.api.errors import InputError, PluginError, SimbenchError
from simbench.cli import (
    bench,
    browse,
    calibrate,
    campaign,
    check_rig,
    compare,
    dataset,
    evaluate,
    export,
    falsify,
    measure,
    new,
    options,
    render,
    replay,
    run,
    safe_speed,
    score,
    segment,
    serve,
    shadows,
    train,
)

app = typer.Typer(
    help="A simulator and test bench for image-guided microsurgery robots.",
    epilog="Exit status: 0 passed or done, 1 a limit was broken, 2 bad input, "
    "3 a device or plug-in failed, 4 inconclusive.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
_COMMANDS: dict[str, Callable[..., None]] = {
    "run": run.run,
    "campaign": campaign.campaign,
    "compare": compare.compare,
    "serve": serve.serve,
    "safe-speed": safe_speed.safe_speed,
    "falsify": falsify.falsify,
    "list": browse.list_available,
    "show": browse.show,
    "new": new.new,
    "replay": replay.replay,
    "check-rig": check_rig.check_rig,
    "label": score.label,
    "score": score.score,
    "render": render.render,
    "export": export.export,
    "segment": segment.segment,
    "measure": measure.measure,
    "shadows": shadows.shadows,
    "dataset": dataset.dataset,
    "evaluate": evaluate.evaluate,
    "train": train.train,
    "bench": bench.bench,
}
for _name, _command in _COMMANDS.items():
    app.command(_name)(_command)
app.add_typer(calibrate.app, name="calibrate")


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # an ASCII locale has no µ
    try:
        app(prog_name="simbench")
    except (SimbenchError, OSError) as error:
        options.print_error(error)
        sys.exit(getattr(error, "exit_status", InputError.exit_status))
    except Exception:
        # Python's own status, 1, would read as a broken limit.
        traceback.print_exc()
        sys.exit(PluginError.exit_status)
