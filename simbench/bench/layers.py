"""The layer-segmentation trial: healthy and diseased eyes, scored against their labels."""

import functools
import hashlib
import math
from collections.abc import Iterator

import numpy as np

from simbench.api.errors import PluginError
from simbench.api.messages import Estimate
from simbench.api.oct import BM, ILM, LAYER_NAMES, SURFACES, ScanField
from simbench.api.tasks import LayerSegmentation
from simbench.bench import record
from simbench.bench.plan import Plan
from simbench.bench.record_writer import RecordWriter, trace_of
from simbench.bench.surface_score import SurfaceScore, layer_scores
from simbench.bench.timing import Stage
from simbench.bench.trial import Exam
from simbench.formats.toml import sample
from simbench.geometry.vectors import Array
from simbench.render.oct import render_oct, states_without_needle
from simbench.sim.oct import OctSettings
from simbench.world.phantom import Disease, RetinaPhantom
from simbench.world.retina import grow_retina

_LESIONS = ("drusen", "detachment", "fluid", "oedema", "atrophy", "membrane")


def render_eye(
    phantom: RetinaPhantom,
    scanner: OctSettings,
    bscans: int,
    diseased: bool,
    rng: np.random.Generator,
) -> tuple[Array, Array, tuple[float, float]]:
    """Pixels, labels and spacing of B-scans spread over the field, with no needle.

    A diseased eye has one lesion for certain, chosen by their chances, and the rest by chance.
    """
    disease = phantom.disease.with_one_certain(_LESIONS, rng) if diseased else Disease()
    retina = grow_retina(phantom.model_copy(update={"disease": disease}), rng)
    states = states_without_needle(bscans)
    breadth_mm = max(scanner.breadth_mm * (bscans - 1) / bscans, 0.01)
    field = ScanField("cube", (0, 0), rng.uniform(0, math.tau), scanner.width_mm, breadth_mm)
    lines = field.lines(scanner.ascans, bscans)
    pixels, labels = render_oct(scanner, retina, phantom.needle.shape(), states, lines, rng)
    return (
        pixels,
        labels,
        (1000 * scanner.depth_mm / scanner.samples, 1000 * scanner.width_mm / scanner.ascans),
    )


def layers_exam(plan: Plan) -> Exam:
    stage = Stage(plan.perception, plan.perception.make(None), 0.0)
    return Exam(stage, functools.partial(_score_eyes, plan, stage))


def _bscans(plan: Plan) -> Iterator[tuple[int, bool, Array, Array, tuple[float, float]]]:
    """Each B-scan's eye, whether that is diseased, its pixels, its labels and its spacing."""
    task = plan.task
    assert isinstance(task, LayerSegmentation)
    has_lesions = any(getattr(plan.phantom.disease, name).chance for name in _LESIONS)
    sick = math.ceil(task.eyes * task.diseased_share) * has_lesions
    for eye, rng in enumerate(np.random.default_rng(plan.seed).spawn(task.eyes)):
        seed = int(rng.integers(2**32))
        phantom = sample(RetinaPhantom, plan.trees["phantom"], seed)
        scanner = sample(type(plan.rig), plan.trees["rig"], seed).oct
        pixels, labels, spacing = render_eye(phantom, scanner, task.bscans_per_eye, eye < sick, rng)
        for image, truth in zip(pixels, labels, strict=True):
            yield eye, eye < sick, image, truth, spacing


def _score_eyes(
    plan: Plan, stage: Stage, writer: RecordWriter | None
) -> tuple[dict[str, float | None], str]:
    surfaces, digest = SurfaceScore(), hashlib.sha256()
    scores: dict[bool, list[Array]] = {False: [], True: []}
    for index, (eye, diseased, image, truth, spacing) in enumerate(_bscans(plan)):
        rows, layers = _segment(stage, image, spacing)
        digest.update(layers.tobytes())
        surfaces.add(rows, truth, np.ones(truth.shape, bool), spacing[0])
        scores[diseased].append(layer_scores(layers, truth, spacing))
        if writer is not None:
            kind, dice = "diseased" if diseased else "healthy", _mean(scores[diseased][-1:], 0) or 0
            _record(
                writer,
                index,
                image,
                truth,
                rows,
                spacing,
                f"Eye {eye + 1}, {kind}: Dice {dice:.3f}",
            )
    return _metrics(scores, surfaces) | {"perception_ms": stage.percentile(50)}, digest.hexdigest()


def _segment(stage: Stage, image: Array, spacing_um: tuple[float, float]) -> tuple[Array, Array]:
    rows, layers = stage.ask(lambda: stage.algorithm.layers(image.copy(), spacing_um))
    with stage.plugin.guard():
        if rows.shape != (len(SURFACES), image.shape[1]) or layers.shape != image.shape:
            raise PluginError(f"segment must return an array of {(len(SURFACES), image.shape[1])}.")
    return rows, layers


def _mean(scores: list[Array], which: int, layers: int | slice = slice(None)) -> float | None:
    values = np.array([each[which, layers] for each in scores])
    return float(np.nanmean(values)) if np.isfinite(values).any() else None


def _metrics(scores: dict[bool, list[Array]], surfaces: SurfaceScore) -> dict[str, float | None]:
    every, figures = scores[False] + scores[True], surfaces.figures()
    metrics = {}
    for which, (name, unit) in enumerate((("dice", ""), ("chamfer", "_um"))):
        metrics[f"{name}{unit}"] = _mean(every, which)
        metrics[f"{name}_healthy{unit}"] = _mean(scores[False], which)
        metrics[f"{name}_diseased{unit}"] = _mean(scores[True], which)
        metrics |= {
            f"{name}_{layer}{unit}": _mean(every, which, k) for k, layer in enumerate(LAYER_NAMES)
        }
    ilm, bm = figures[SURFACES[ILM]], figures[SURFACES[BM]]
    answered = min(ilm["answered"] or 0, bm["answered"] or 0)
    return metrics | {
        "ilm_error_um": ilm["l1_um"],
        "bm_error_um": bm["l1_um"],
        "answered_fraction": answered,
    }


def _record(
    writer: RecordWriter,
    index: int,
    image: Array,
    truth: Array,
    rows: Array,
    spacing_um: tuple[float, float],
    caption: str,
) -> None:
    """B-scans have no time of their own here, so they are logged a second apart."""
    time_ns, spacing_mm = index * 10**9, (spacing_um[0] / 1000, spacing_um[1] / 1000)
    overlay = record.Overlay(
        time_ns,
        image.shape,
        spacing_mm,
        trace_of(0, truth),
        Estimate(time_ns, trace=trace_of(0, rows)),
        caption=caption,
    )
    writer.now_ns = time_ns
    writer.picture(overlay, image)
    writer.image(time_ns, image)
    writer.flush()
