import dataclasses

import numpy as np
import pytest

from simbench.bench.oracle import true_estimate
from simbench.perception.fast import Fast
from simbench.tools.render import staged_scan
from simbench.world.surfaces import column_at


def measure(phantom, rig, height_um, settings=None, seed=7):
    scan, bench = staged_scan(phantom, rig, seed, height_um, settings)
    estimate = Fast(bench.briefing).perceive(scan)
    return estimate, true_estimate(bench.world, estimate.capture_ns), bench


@pytest.mark.parametrize("height_um", [900, 400, 30])
@pytest.mark.parametrize(
    ("phantom", "rig", "settings"),
    [
        ("human-macula", "sim-rescan", {}),
        ("porcine-retina", "sim-rescan", {"rig.oct.quality": "low"}),
        ("porcine-retina", "sim-rescan", {"rig.oct.pattern": "cross"}),
        ("porcine-retina", "sim-rescan", {"phantom.needle.bevel": "up"}),
        ("porcine-retina", "sim-leica", {}),
        ("porcine-retina-27g", "sim-rescan", {}),
        ("porcine-retina", "sim-4d", {}),
    ],
)
def test_distances_are_close_to_truth(phantom, rig, settings, height_um):
    estimate, truth, _ = measure(phantom, rig, height_um, settings)
    assert estimate.state == truth.state
    assert estimate.tip_to_rpe_mm == pytest.approx(truth.tip_to_rpe_mm, abs=0.015, rel=0.02)
    # From high up, the nearest part of the ILM can lie in the shadow.
    assert estimate.tip_to_ilm_mm == pytest.approx(truth.tip_to_ilm_mm, abs=0.02, rel=0.07)
    assert estimate.tip_mm == pytest.approx(truth.tip_mm, abs=0.03)
    assert estimate.direction @ truth.direction > np.cos(np.radians(4))


@pytest.mark.parametrize(("height_um", "state"), [(200, "touching"), (-10, "at_rpe")])
def test_contact_is_recognised(height_um, state):
    late = {"phantom.tissue.puncture_indentation": 0.7, "phantom.shape.thickness_scale": 1.1}
    still = {"phantom.motion.heartbeat_um": 0, "phantom.motion.breathing_um": 0}
    estimate, truth, _ = measure("porcine-retina", "sim-rescan", height_um, late | still)
    assert estimate.state == truth.state == state


def test_the_predicted_contact_is_on_the_ilm_along_the_needle():
    estimate, truth, bench = measure("human-macula", "sim-rescan", 900)
    world, contact = bench.world, estimate.contact_mm
    column_at(world.model.retina, world.state, contact[0], contact[1], world.column)
    assert contact[2] == pytest.approx(world.column[0], abs=0.02)
    assert np.linalg.norm(np.cross(contact - truth.tip_mm, truth.direction)) < 0.04


def test_the_refractive_index_is_corrected():
    scan, bench = staged_scan("porcine-retina", seed=7, tip_above_rpe_um=600)
    calibration = dataclasses.replace(
        bench.briefing.calibration, vitreous_index=1.0, retina_index=1.0
    )
    in_air = Fast(dataclasses.replace(bench.briefing, calibration=calibration)).perceive(scan)
    assert in_air.tip_to_rpe_mm / Fast(bench.briefing).perceive(
        scan
    ).tip_to_rpe_mm == pytest.approx(1.35, abs=0.02)


@pytest.mark.parametrize("rig", ["sim-rescan", "sim-4d"])
@pytest.mark.parametrize(
    "view", ["no needle", "tip outside", "no retina", "noise", "black", "white"]
)
def test_what_cannot_be_seen_is_unknown(rig, view):
    settings = {
        "no retina": {
            "phantom.disease.opacity": {"chance": 1, "backscatter_db": -60, "radius_mm": 5}
        },
        "noise": {"rig.oct.snr_db": -20, "rig.oct.needle_db": -15},
    }
    scan, bench = staged_scan("porcine-retina", rig, 7, 400, settings.get(view))
    states = bench.world.states_at(scan.layout.line_ns)
    if view == "no retina":
        states["eye_mm"][:, 2] += 3
    states["tip_mm"] += {
        "no needle": 20 * states["direction"][0, [1, 0, 2]] * (-1, 1, 0),
        "tip outside": 1.7
        * states["direction"][0]
        * (1, 1, 0)
        / np.hypot(*states["direction"][0, :2]),
    }.get(view, 0)
    scan = bench.oct.render(scan.layout, states, 0)
    if view in ("black", "white"):
        scan = dataclasses.replace(scan, pixels=np.full_like(scan.pixels, 255 * (view == "white")))
    estimate = Fast(bench.briefing).perceive(scan)
    assert (estimate.state, estimate.tip_to_rpe_mm, estimate.tip_to_ilm_mm) == (
        "unknown",
        None,
        None,
    )
    assert estimate.reason
