"""Scores a shadow finder. Areas are pooled over all scans."""

import hashlib
from collections import Counter, defaultdict

import numpy as np

from simbench.bench.angiography.finding import Finding, Found
from simbench.bench.angiography.sittings import Sitting
from simbench.bench.timing import Stopwatch
from simbench.geometry.vectors import Array
from simbench.perception.angiography.perfusion import foveal_disc, share_pct


class ShadowScore:
    def __init__(self, finding: Finding) -> None:
        self._finding, self.digest = finding, hashlib.sha256()
        self._hits: Counter[str] = Counter()
        self._areas: Counter[str] = Counter()
        self.columns: dict[str, list[float]] = defaultdict(list)  # a row for each scan

    def add(self, sitting: Sitting) -> Found:
        watch, truth = Stopwatch(), sitting.truth
        found: Found = watch.time(lambda: self._finding(sitting.scan, sitting.view))
        self.digest.update(found.shadow.tobytes() + found.vessels.tobytes())
        marked, dark, perfusion = found.shadow, truth.shadow, found.perfusion
        everywhere, kept = np.ones_like(dark), ~marked & (not perfusion.discard)
        shares = {
            "shadow_sensitivity": (marked, dark),
            "shadow_specificity": (~marked, ~dark),
            "shadow_error_pct": (marked != dark, everywhere),
            "shadowed_pct": (dark, everywhere),
            "kept_pct": (kept, ~dark),
            "perfusion_loss_marked_pct": (marked, truth.unperfused & ~dark),
            "lesions_marked_pct": (marked, truth.lesions & ~dark),
            "vessel_accuracy": (found.vessels == truth.vessels, kept),
        }
        if sitting.labels is not None:
            shares["label_sensitivity"] = (marked, sitting.labels)
            shares["label_specificity"] = (~marked, ~sitting.labels)
        for name, (hits, among) in shares.items():
            self._hits[name] += int((hits & among).sum())
            self._areas[name] += int(among.sum())
        row = {
            "eye": sitting.eye,
            "least_loss_db": truth.loss_db.min(),
            "signal_strength_index": perfusion.signal_strength_index,
            "marked_pct": perfusion.shadow_pct,
            "shadowed_pct": 100 * dark.mean(),
            "density_before_pct": perfusion.vessel_density_with_shadows_pct,
            "density_after_pct": perfusion.vessel_density_pct,
            "true_density_pct": share_pct(truth.vessels, kept & ~foveal_disc(sitting.view)),
            "discarded": bool(perfusion.discard),
            "perception_ms": sitting.project_ms + watch.samples_ms[0],
            "render_ms": sitting.render_ms,
        }
        for name, value in row.items():
            self.columns[name].append(np.nan if value is None else float(value))
        return found

    def metrics(self) -> dict[str, float | None]:
        table = {name: np.array(column) for name, column in self.columns.items()}
        index, before = table["signal_strength_index"], table["density_before_pct"]
        after, clear = table["density_after_pct"], table["least_loss_db"] < 0.01
        firsts = after[np.searchsorted(table["eye"], table["eye"])]
        repeats = clear & (np.diff(table["eye"], prepend=-1) == 0)
        repeat_variance = _mean((after - firsts)[repeats] ** 2 / 2)
        shares: dict[str, float | None] = {
            name: self._hits[name] / area * (100 if name.endswith("_pct") else 1)
            for name, area in self._areas.items()
            if area
        }
        return shares | {
            "discarded_pct": 100 * float(table["discarded"].mean()),
            "density_error_pct": _mean(abs(after - table["true_density_pct"])),
            "density_r_clear": _pearson(index[clear], before[clear]),
            "density_r_before": _pearson(index, before),
            "density_r_after": _pearson(index, after),
            "true_density_r": _pearson(index, table["true_density_pct"]),
            "density_change_pct": _mean(abs(after - firsts)[~clear]),
            "density_repeatability_pct": repeat_variance and repeat_variance**0.5,
            "density_mean_pct": _mean(after),
            "shadow_area_r": _pearson(index, table["marked_pct"]),
            **{name: float(np.median(table[name])) for name in ("perception_ms", "render_ms")},
        }


def _mean(values: Array) -> float | None:
    return float(np.nanmean(values)) if np.isfinite(values).any() else None


def _pearson(x: Array, y: Array) -> float | None:
    x, y = x[np.isfinite(y)], y[np.isfinite(y)]
    return float(np.corrcoef(x, y)[0, 1]) if len(x) > 2 and np.ptp(x) and np.ptp(y) else None
