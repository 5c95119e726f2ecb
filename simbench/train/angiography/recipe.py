"""`simbench train shadows`: the reference maps, the paper's classifier and our two networks."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from simbench.api.angiography import Reference
from simbench.perception.angiography import fast
from simbench.perception.angiography.paper import density_labels, features
from simbench.perception.angiography.reference import (
    SHIPPED,
    build_reference,
    write_reference,
)
from simbench.train.angiography import batches, networks
from simbench.train.angiography.boosting import best_majority, boost, export_trees
from simbench.train.angiography.clinic import Scan, Visit, usual_trees
from simbench.train.fit import Recipe, fit
from simbench.train.schedules import MuonSchedule

STEPS, _PIXELS = 3000, 600_000
_MULTIPLES = (fast.MULTIPLE, fast.MULTIPLE)
Progress = Callable[[str, int, int], None]


def train_shadows(
    eyes: Sequence[Visit], plan: dict[str, Any], folder: Path, progress: Progress
) -> Path:
    """Write every file under the name that it is shipped with."""
    reference = build_reference(s.view for eye in eyes if not eye.diseased for s in eye.clear)
    write_reference(reference, folder / SHIPPED.name)
    progress("trees", 0, 1)
    train_paper(eyes, reference, plan["seed"], folder)
    train_vessels(eyes, plan | {"steps": -(-plan["steps"] * 2 // 3)}, folder, progress)
    return train_loss(eyes, plan, folder, progress)


def _scans(eyes: Sequence[Visit]) -> list[Scan]:
    return [scan for eye in eyes for scan in (*eye.clear, *eye.shaded)]


def train_paper(eyes: Sequence[Visit], reference: Reference, seed: int, folder: Path) -> None:
    """As published, and again with all that ours gets: every scan, the truth and a tuned vote."""
    published = []
    for diseased, clear, shaded in eyes:
        view = (clear if diseased else shaded)[0].view
        labels = (
            np.zeros_like(view.vessels)
            if diseased
            else density_labels(clear[0].view, clear[1].view, view)
        )
        published.append((features(view, reference), labels))
    axes, trees, _, _ = boost(published, _PIXELS, seed)
    export_trees(axes, trees, 0.0, folder / "shadows-paper-density.onnx")
    optical = [(features(view, reference), truth.shadow) for view, truth in _scans(eyes)]
    axes, trees, values, labels = boost(optical, _PIXELS, seed)
    majority = best_majority(trees.decision_function(axes.transform(values)), labels)
    export_trees(axes, trees, majority, folder / "shadows-paper-optical.onnx")


def _fit(recipe: Recipe, name: str, plan: dict[str, Any], folder: Path, progress: Progress) -> Path:
    """Each in a folder of its own, for its checkpoint."""
    (folder / name).mkdir(exist_ok=True)
    path = fit(
        recipe,
        plan,
        folder / name / f"shadows-{name}.onnx",
        lambda step, loss: progress(f"{name} network, {loss:.3f}", step, plan["steps"]),
    )
    return path.replace(folder / path.name)


def train_loss(
    eyes: Sequence[Visit], plan: dict[str, Any], folder: Path, progress: Progress
) -> Path:
    # Clear scans come twice, since each can take endless new shadows.
    scans = _scans(eyes) + [eye.clear[0] for eye in eyes]
    source = partial(batches.loss_batches, scans, usual_trees(0)["phantom"]["occluders"])
    recipe = Recipe(
        networks.loss_network, source, networks.loss_error, MuonSchedule, 2e-3, STEPS, _MULTIPLES,
        fast.LOSS_CHANNELS,
    )  # fmt: skip
    return _fit(recipe, "loss", plan, folder, progress)


def train_vessels(
    eyes: Sequence[Visit], plan: dict[str, Any], folder: Path, progress: Progress
) -> Path:
    scans = _scans(eyes) + [eye.shaded[-1] for eye in eyes]
    source = partial(batches.vessel_batches, scans)
    recipe = Recipe(
        networks.vessel_network, source, networks.vessel_error, MuonSchedule,
        3e-3, STEPS, _MULTIPLES, fast.VESSEL_CHANNELS,
    )  # fmt: skip
    return _fit(recipe, "vessels", plan, folder, progress)
