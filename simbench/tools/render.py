"""`simbench render`"""

import dataclasses
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from simbench.api.errors import InputError
from simbench.api.oct import OctScan
from simbench.api.tasks import Injection
from simbench.bench.catalog import locate, read_description
from simbench.bench.clock import EventClock
from simbench.bench.driver_files import require_simulated
from simbench.bench.injection import InjectionBench
from simbench.bench.oracle import true_estimate
from simbench.bench.plan import check_seed, describe
from simbench.bench.rig import Rig
from simbench.formats.images import write_png, write_surfaces
from simbench.formats.toml import nest, split_groups
from simbench.tools.folders import claim_folder
from simbench.world.phantom import RetinaPhantom
from simbench.world.state import STEP_NS

_ADVANCE_MM_S, _LONGEST_ADVANCE_STEPS = 0.5, 20_000


def staged_scan(
    phantom: str | Path,
    rig: str | Path = "sim-rescan",
    seed: int = 0,
    tip_above_rpe_um: float = 500.0,
    settings: Mapping[str, Any] | None = None,
) -> tuple[OctScan, InjectionBench]:
    """Drive the needle along its axis to a height, stop it, and scan."""
    check_seed(seed)
    if not -100 <= tip_above_rpe_um <= 1200:
        raise InputError(f"the tip must be -100 to 1200 µm above the RPE, got {tip_above_rpe_um}.")
    changes = split_groups(nest(settings or {}), ("phantom", "rig"))
    eye = describe(RetinaPhantom, "phantom", phantom, Path(), changes["phantom"], seed)[0]
    devices = describe(Rig, "rig", rig, Path(), changes["rig"], seed)[0]
    require_simulated(devices, "render")
    eye = eye.model_copy(update={"needle": eye.needle.model_copy(update={"aim_error_um": 0.0})})
    clock = EventClock(0)
    bench = InjectionBench(Injection(), eye, devices, seed, clock)
    world, still = bench.world, bench.world.demand
    world.demand = still._replace(goal=tuple((_ADVANCE_MM_S * world.state["direction"]).tolist()))
    while (
        1000 * world.state["rpe_gap_mm"] > tip_above_rpe_um
        and clock.now_ns < _LONGEST_ADVANCE_STEPS * STEP_NS
    ):
        clock.now_ns += 2 * STEP_NS
        world.advance_to(clock.now_ns)
    world.demand = still
    if devices.oct.pattern != "cube":
        tip, field = world.state["tip_mm"], bench.briefing.scan
        bench.oct.steer(dataclasses.replace(field, centre_mm=(tip[0], tip[1])))
    layout = bench.oct.plan(clock.now_ns + 50 * STEP_NS)
    end_ns = int(layout.line_ns[-1])
    world.advance_to(end_ns)
    return bench.oct.render(layout, world.states_at(layout.line_ns), end_ns), bench


def render_phantom(
    phantom: str | Path,
    out: str | Path,
    *,
    rig: str | Path | None = None,
    seed: int = 0,
    tip_above_rpe_um: float = 500.0,
    settings: Mapping[str, Any] | None = None,
    overwrite: bool = False,
) -> Path:
    """Write one scan: `bscan_NNN.png`, its exact labels in `bscan_NNN.csv`, and `scan.json`.

    For a clay phantom, write the microscope's two images with their labels, depths and cameras.
    """
    if "tubes" in read_description("phantom", locate("phantom", phantom)):
        from simbench.tools.clay import render_clay, staged_clay

        return render_clay(staged_clay(phantom, rig, seed, settings), seed, out, overwrite)
    scan, bench = staged_scan(phantom, rig or "sim-rescan", seed, tip_above_rpe_um, settings)
    folder = claim_folder(
        out, overwrite, ("bscan_[0-9][0-9][0-9].png", "bscan_[0-9][0-9][0-9].csv")
    )
    assert bench.oct.labels is not None
    for index, (image, rows) in enumerate(zip(scan.pixels, bench.oct.labels, strict=True)):
        write_png(folder / f"bscan_{index:03}.png", image)
        write_surfaces(folder / f"bscan_{index:03}.csv", rows)
    layout, truth = scan.layout, true_estimate(bench.world, scan.capture_ns)
    assert truth.tip_to_ilm_mm is not None and truth.tip_to_rpe_mm is not None
    facts = {
        "format": 1,
        "seed": seed,
        "axial_spacing_um": 1000 * layout.axial_spacing_mm,
        "lateral_spacing_um": 1000 * layout.lateral_spacing_mm,
        "state": truth.state,
        "tip_to_ilm_um": 1000 * truth.tip_to_ilm_mm,
        "tip_to_rpe_um": 1000 * truth.tip_to_rpe_mm,
        "time_s": (layout.line_ns / 1e9).tolist(),
        "origin_mm": layout.origin_mm.tolist(),
        "step_mm": layout.step_mm.tolist(),
    }
    (folder / "scan.json").write_text(json.dumps(facts, indent=2) + "\n", encoding="utf-8")
    return folder
