"""`simbench train`"""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from simbench.api.errors import InputError, require_extra, unknown_name
from simbench.bench.plan import check_seed
from simbench.formats.volume import check_spacing
from simbench.tools.folders import claim_folder


def train_network(
    network: str,
    out: str | Path,
    *,
    steps: int | None = None,
    seed: int = 0,
    full_size: bool = False,
    start: str | Path | None = None,
    data: str | Path | None = None,
    spacing_um: tuple[float, float] | None = None,
    device: str = "cpu",
    progress: Callable[[str, int, int], None] = lambda what, done, total: None,
) -> Path:
    """Train a network on rendered scans, or fine-tune it on `data`, and return its ONNX file.

    A checkpoint in `out` is resumed. `start` is an ONNX file with the first weights.
    """
    check_seed(seed)
    check_spacing(spacing_um)
    if steps is not None and not 1 <= steps <= 10_000_000:
        raise InputError(f"steps must be 1 to 10,000,000, got {steps}.")
    if device not in ("cpu", "cuda"):
        raise unknown_name("device", device, ("cpu", "cuda"))
    require_extra("train", "torch", "onnx", "onnxscript")
    import torch

    from simbench.train.fit import CHECKPOINT, fit
    from simbench.train.recipes import recipe_for

    if device == "cuda" and not torch.cuda.is_available():
        raise InputError("device cuda is not available: torch finds no GPU, or is a CPU build.")
    if network == "shadows":
        if full_size or start or data or spacing_um:
            raise InputError("shadows takes only --steps, --seed and --device.")
        return _train_shadows(Path(out), {"steps": steps, "seed": seed, "device": device}, progress)
    recipe = recipe_for(
        network, full_size, Path(start) if start else None, Path(data) if data else None, spacing_um
    )
    total = steps or recipe.steps
    plan = {
        "network": network,
        "steps": total,
        "seed": seed,
        "device": device,
        "full_size": full_size,
    }
    plan |= {"data": _fingerprint(data), "start": _fingerprint(start), "spacing": spacing_um}
    folder = claim_folder(out, overwrite=(Path(out) / CHECKPOINT).exists())
    return fit(
        recipe,
        plan,
        folder / f"{network}.onnx",
        lambda step, loss: progress(f"loss {loss:.3f}", step, total),
    )


def _train_shadows(
    out: Path, plan: dict[str, Any], progress: Callable[[str, int, int], None]
) -> Path:
    require_extra("train", "imblearn")
    from simbench.train.angiography import clinic, recipe

    folder = claim_folder(out, overwrite=(out / "scans").is_dir())
    eyes = clinic.visits(clinic.EYES, plan["seed"], folder / "scans", progress)
    plan = plan | {"steps": plan["steps"] or recipe.STEPS}
    return recipe.train_shadows(eyes, plan, folder, progress)


def _fingerprint(place: str | Path | None) -> str | None:
    """Of a file or a folder's contents, so that a run is not resumed on other inputs."""
    if place is None:
        return None
    checksum = 0
    for path in sorted([Path(place), *Path(place).rglob("*")]):
        checksum = zlib.crc32(path.read_bytes(), checksum) if path.is_file() else checksum
    return f"of checksum {checksum:08x}"
