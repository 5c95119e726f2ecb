"""`simbench train`"""

import importlib.util
from collections.abc import Callable
from pathlib import Path

from simbench.api.errors import InputError
from simbench.bench.plan import check_seed
from simbench.tools.folders import claim_folder

SHIPPED_STEPS = 12_000


def require_extra(extra: str, *modules: str) -> None:
    for module in modules:
        if importlib.util.find_spec(module) is None:
            raise InputError(f'this needs {module}. In the checkout, run: pip install ".[{extra}]"')


def train_network(
    out: str | Path,
    *,
    steps: int = SHIPPED_STEPS,
    seed: int = 0,
    on_step: Callable[[int, dict[str, float]], None] = lambda step, errors: None,
) -> Path:
    """Train the surface network on rendered scenes, and return its ONNX file.

    A checkpoint in `out` is resumed. `on_step` gets the steps done and the errors in rows.
    """
    check_seed(seed)
    if not 1 <= steps <= 10_000_000:
        raise InputError(f"steps must be 1 to 10,000,000, got {steps}.")
    require_extra("train", "torch", "onnx", "onnxscript")
    from simbench.train.fit import CHECKPOINT, fit

    return fit(claim_folder(out, overwrite=(Path(out) / CHECKPOINT).exists()), steps, seed, on_step)
