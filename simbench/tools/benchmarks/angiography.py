"""Shadows in held-out angiograms: ours against the shadow paper's, and the speed of both."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from simbench.api.angiography import Angiogram
from simbench.bench.angiography.eyes import Subject
from simbench.bench.angiography.finding import Finding
from simbench.bench.angiography.score import ShadowScore
from simbench.bench.angiography.sittings import count_of, sittings
from simbench.bench.plan import make_plan
from simbench.bench.plugins import load_plugin
from simbench.perception.angiography.en_face import project
from simbench.perception.angiography.reference import read_reference
from simbench.tools.benchmarks.episodes import FIRST_SEED
from simbench.tools.benchmarks.figure import Figure, Progress, median_ms
from simbench.tools.benchmarks.process import cost_of

_OPTICAL = "paper, optical labels"
_FINDERS = {
    "fast": ("fast", {}),
    "paper": ("paper", {}),
    _OPTICAL: ("paper", {"labels": "optical"}),
}
# Each metric's caption, and its target for `fast`.
_SHADOWS: dict[str, tuple[str, dict[str, float]]] = {
    "shadow_sensitivity": ("sensitivity", {"at_least": 96.5}),
    "shadow_specificity": ("specificity", {"at_least": 99.5}),
    "shadow_error_pct": ("area wrong", {}),
    "perfusion_loss_marked_pct": ("perfusion loss marked", {"at_most": 1}),
    "lesions_marked_pct": ("lesions marked", {}),
    "label_sensitivity": ("sensitivity to the paper's labels", {}),
    "label_specificity": ("specificity to the paper's labels", {}),
    "density_error_pct": ("vessel density's error", {}),
    "vessel_accuracy": ("vessel map right", {}),
}
_FILTERS: dict[str, tuple[str, dict[str, float]]] = {
    "density_r_clear": ("r with no filter", {}),
    "density_r_before": ("r before exclusion", {"at_least": 0.3}),
    "density_r_after": ("r after exclusion", {"at_least": -0.15, "at_most": 0.15}),
    "true_density_r": ("r of the true density on the same area", {}),
    "kept_pct": ("unshadowed area kept", {"at_least": 95}),
    "shadow_sensitivity": ("shadowed area marked", {}),
    "density_change_pct": ("density's change under filters", {}),
    "density_error_pct": ("vessel density's error", {}),
    "vessel_accuracy": ("vessel map right", {}),
}


def _findings() -> dict[str, Finding]:
    return {
        name: Finding(load_plugin("shadow-finder", *how), read_reference())
        for name, how in _FINDERS.items()
    }


def measure(eyes: int, progress: Progress) -> Iterator[Figure]:
    """Each scan is rendered once, for all the finders."""
    trials = (
        (3, "3 mm", "octa-shadows", "sim-octa", eyes, _SHADOWS),
        (1, "6 mm", "octa-shadows", "sim-octa-6mm", -(-eyes // 4), _SHADOWS),
        (2, "filters", "octa-attenuation", "sim-octa", max(eyes // 2, 2), _FILTERS),
    )
    # FIRST_SEED's own eyes are a tuning set here.
    for number, title, scenario, rig, count, captions in trials:
        plan = make_plan(scenario, seed=FIRST_SEED + number, rig=rig, settings={"task.eyes": count})
        scores = {name: ShadowScore(finding) for name, finding in _findings().items()}
        for done, sitting in enumerate(sittings(plan)):
            progress(f"angiograms, {title}", done, count_of(plan))
            for score in scores.values():
                score.add(sitting)
        found = {name: score.metrics() for name, score in scores.items()}
        yield Figure(f"{title}: eyes", count)
        yield Figure(f"{title}: area in shadow", found["fast"]["shadowed_pct"], "%")
        for name, metrics in found.items():
            for metric, (caption, target) in captions.items():
                value, is_share = metrics.get(metric), metric.endswith(("ity", "accuracy"))
                yield Figure(
                    f"{title}, {name}: {caption}",
                    value and value * (100 if is_share else 1),
                    "" if "density_r" in metric else "%",
                    **(target if name == "fast" and title != "6 mm" else {}),
                )
        if title == "3 mm":
            errors = {name: metrics["shadow_error_pct"] or 0.0 for name, metrics in found.items()}
            for name in ("paper", _OPTICAL):
                ratio = errors["fast"] / errors[name] if errors[name] else None
                yield Figure(f"{title}: fast's errors over those of {name}", ratio, at_most=0.5)


def measure_speed(progress: Progress) -> Iterator[Figure]:
    def detect(finding: Finding, scan: Angiogram) -> None:
        finding(scan, project(scan))

    for done, (size, rig) in enumerate((("304", "sim-octa"), ("400", "sim-octa-6mm"))):
        progress("angiography speed", done, 2)
        seconds = (2, 1.5) if size == "304" else (None, None)
        trees = make_plan("octa-shadows", rig=rig).trees

        def render(trees: dict = trees) -> Angiogram:
            subject = Subject(trees, FIRST_SEED, True)
            return subject.scan(subject.occluders)[0]

        yield Figure(
            f"{size}: grow an eye and render", median_ms(render, 3) / 1000, "s", seconds[0]
        )
        scan, findings = render(), _findings()
        for name in ("fast", "paper"):
            taken_s = median_ms(partial(detect, findings[name], scan), 3) / 1000
            most = seconds[1] if name == "fast" else None
            yield Figure(f"{size}: {name} detects, layers included", taken_s, "s", most)
        yield from _commands(size, rig, ",".join(map(str, scan.spacing_um)))


def _commands(size: str, rig: str, spacing: str) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as name:
        volumes = [str(Path(name, "render", f"{each}.npy")) for each in ("structure", "flow")]
        for command, *arguments in (
            ("render", "vascular-macula", "--rig", rig, "--seed", str(FIRST_SEED)),
            ("shadows", *volumes, "--spacing-um", spacing),
        ):
            cost = cost_of(command, *arguments, "--out", command, folder=name)
            taken_s, peak_gb = cost.wall_s, cost.peak_mb / 1000
            yield Figure(f"{size}: the {command} command, start to end", taken_s, "s")
            yield Figure(f"{size}: its peak memory", peak_gb, "GB", 2 if size == "304" else None)
