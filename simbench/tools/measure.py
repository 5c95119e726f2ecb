"""`simbench measure`"""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np

from simbench.api.algorithms import Briefing, Calibration
from simbench.api.errors import InputError
from simbench.api.messages import Estimate
from simbench.api.oct import NOMINAL_INDEX, OctScan, Pattern, ScanField, ScanLayout
from simbench.api.settings import Settings, between
from simbench.api.tasks import Injection
from simbench.bench.plugins import load_plugin
from simbench.bench.timing import Stage
from simbench.formats.oct_files import read_oct
from simbench.formats.toml import nest, split_groups
from simbench.formats.volume import OctVolume, check_spacing, to_grey
from simbench.geometry.needle import NeedleShape
from simbench.geometry.vectors import Array
from simbench.perception.shadow import shadow_width_mm


class KnownNeedle(Settings):
    diameter_um: float = between(0, 1000, 0.0, "0 measures it from the shadow")
    bevel_deg: float = between(10, 80, 30.0)
    bevel: Literal["down", "up"] = "down"


@dataclasses.dataclass(frozen=True)
class Measurement:
    """Distances are the shortest ones, negative below the surface, and None if unknown."""

    state: str
    tip_to_ilm_um: float | None
    tip_to_rpe_um: float | None
    tip_to_rpe_interval_95_um: tuple[float, float] | None
    reason: str
    needle: dict[str, Any]  # as it was taken to be


def measure(
    volume: str | Path | Array,
    spacing_um: Sequence[float] | None = None,
    *,
    shape: Sequence[int] | None = None,
    perception: str | type = "fast",
    settings: Mapping[str, Any] | None = None,
) -> Measurement:
    """Measure the needle in a file, or in an array (B-scan, depth, A-scan).

    `spacing_um` is geometric: axial, lateral and between B-scans. It overrides the file's.
    """
    groups = split_groups(nest(settings or {}), ("perception", "needle"))
    needle = KnownNeedle.checked(groups["needle"], "needle.")
    if perception == "oracle":
        raise InputError("the oracle reads the world, and a file has none.")
    plugin = load_plugin("perception", perception, groups["perception"])
    check_spacing(spacing_um)
    read = (
        read_oct(volume, shape)
        if isinstance(volume, str | Path)
        else OctVolume(to_grey(np.array(volume, ndmin=3, copy=None)))
    )
    scan = _as_scan(read, spacing_um)

    diameter_um = needle.diameter_um or _diameter_um(scan)
    side = 1.0 if needle.bevel == "down" else -1.0
    model = NeedleShape(diameter_um / 2000, math.radians(needle.bevel_deg), side, 3.0, 0.32)
    # The spacing is geometric already, so every medium is given the index that it was taken at.
    calibration = Calibration(np.eye(3), np.zeros(3), model, NOMINAL_INDEX, NOMINAL_INDEX)
    pipeline = plugin.make(Briefing(Injection(), calibration, scan.layout.field, 0))
    with plugin.guard():
        pipeline.warm_up(scan)
    estimate = Stage(plugin, pipeline, 0.0).call("perceive", scan, Estimate)[0] or Estimate(0)

    def micrometres(distance_mm: float | None) -> float | None:
        return None if distance_mm is None else round(1000 * distance_mm, 1)

    to_rpe, sigma = micrometres(estimate.tip_to_rpe_mm), micrometres(estimate.sigma_mm)
    known = to_rpe is not None and sigma is not None
    return Measurement(
        estimate.state,
        micrometres(estimate.tip_to_ilm_mm),
        to_rpe,
        (round(to_rpe - 1.96 * sigma, 1), round(to_rpe + 1.96 * sigma, 1)) if known else None,  # type: ignore[operator]
        estimate.reason,
        needle.model_dump() | {"diameter_um": diameter_um},
    )


def _diameter_um(scan: OctScan) -> float:
    """From the shadow, which is coarse, so anything close to 41G is taken as it."""
    width_um = 1000 * (shadow_width_mm(scan) or 0) if scan.layout.field.pattern == "cube" else 0
    return 100 if width_um < 150 else min(round(width_um), 1000)


def _as_scan(volume: OctVolume, spacing_um: Sequence[float] | None) -> OctScan:
    if len({bscan.shape for bscan in volume.bscans}) > 1:
        raise InputError("the B-scans differ in size, so they are not one volume.")
    pixels = np.asarray(volume.bscans)
    lines, _, ascans = pixels.shape
    stated = (*(volume.spacing_um or (None, None)), volume.between_um)
    given = tuple(spacing_um or ())[:3]
    axial, lateral, between_um = given + stated[len(given) :]
    if axial is None or lateral is None or (between_um is None and lines > 1):
        form = "AXIAL,LATERAL,BETWEEN" if lines > 1 else "AXIAL,LATERAL"
        raise InputError(f"the scan does not state its spacing. Pass --spacing-um {form}.")
    check_spacing((axial, lateral, between_um or 1))
    step_mm, between_mm = lateral / 1000, (between_um or 1) / 1000
    pattern: Pattern = "line" if lines == 1 else "five-line" if lines <= 5 else "cube"
    width_mm, breadth_mm = np.clip([ascans * step_mm, (lines - 1) * between_mm], (0.2, 0.01), 10)
    origins = np.column_stack([np.zeros(lines), np.arange(lines) * between_mm])
    steps = np.tile([step_mm, 0], (lines, 1))
    field = ScanField(pattern, (0, 0), 0, width_mm, breadth_mm)
    return OctScan(
        pixels, ScanLayout(field, np.zeros(lines), origins, steps, axial / 1000 * NOMINAL_INDEX), 0
    )
