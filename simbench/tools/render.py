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
from simbench.bench.rig import Rig
from simbench.formats.images import write_png, write_surfaces
from simbench.geometry.vectors import Array
from simbench.tools.folders import claim_folder
from simbench.tools.render_clinic import described, resting_scan, staged_angiogram, write_angiogram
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
    if not -100 <= tip_above_rpe_um <= 1200:
        raise InputError(f"the tip must be -100 to 1200 µm above the RPE, got {tip_above_rpe_um}.")
    both = described((RetinaPhantom, Rig), (phantom, rig), seed, settings)
    eye, devices = both["phantom"][0], both["rig"][0]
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
    needle: bool = True,
    tip_above_rpe_um: float = 500.0,
    settings: Mapping[str, Any] | None = None,
    overwrite: bool = False,
) -> Path:
    """Write one scan: `bscan_NNN.png`, its exact labels in `bscan_NNN.csv`, and `scan.json`.

    For a clay phantom, write the microscope's two images with their labels, depths and cameras.
    For one with capillaries, write an angiogram: `structure.npy` and `flow.npy`, with the truth.
    """
    tables = read_description("phantom", locate("phantom", phantom))
    if "tubes" in tables:
        from simbench.tools.clay import render_clay, staged_clay

        return render_clay(staged_clay(phantom, rig, seed, settings), seed, out, overwrite)
    if "capillaries" in tables:
        angiogram = staged_angiogram(phantom, rig or "sim-octa", seed, settings)
        folder = claim_folder(out, overwrite)
        facts = write_angiogram(*angiogram, folder)
    else:
        pixels, labels, facts = (
            _with_needle(
                *staged_scan(phantom, rig or "sim-rescan", seed, tip_above_rpe_um, settings)
            )
            if needle
            else resting_scan(phantom, rig or "sim-rescan", seed, settings)
        )
        folder = claim_folder(
            out, overwrite, ("bscan_[0-9][0-9][0-9].png", "bscan_[0-9][0-9][0-9].csv")
        )
        for index, (image, rows) in enumerate(zip(pixels, labels, strict=True)):
            write_png(folder / f"bscan_{index:03}.png", image)
            write_surfaces(folder / f"bscan_{index:03}.csv", rows)
    text = json.dumps({"format": 1, "seed": seed, **facts}, indent=2)
    (folder / "scan.json").write_text(text + "\n", encoding="utf-8")
    return folder


def _with_needle(scan: OctScan, bench: InjectionBench) -> tuple[Array, Array, dict[str, Any]]:
    layout, truth = scan.layout, true_estimate(bench.world, scan.capture_ns)
    assert truth.tip_to_ilm_mm is not None and truth.tip_to_rpe_mm is not None
    facts = {
        "axial_spacing_um": 1000 * layout.axial_spacing_mm,
        "lateral_spacing_um": 1000 * layout.lateral_spacing_mm,
        "state": truth.state,
        "tip_to_ilm_um": 1000 * truth.tip_to_ilm_mm,
        "tip_to_rpe_um": 1000 * truth.tip_to_rpe_mm,
        "time_s": (layout.line_ns / 1e9).tolist(),
        "origin_mm": layout.origin_mm.tolist(),
        "step_mm": layout.step_mm.tolist(),
    }
    assert bench.oct.labels is not None
    return scan.pixels, bench.oct.labels, facts
