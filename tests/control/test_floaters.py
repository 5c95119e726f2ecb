import dataclasses

import numpy as np
import pytest

from simbench import Estimate, ScanField
from simbench.bench.clock import EventClock
from simbench.bench.injection_session import InjectionSession
from simbench.bench.oracle import Oracle
from simbench.bench.plan import make_plan
from simbench.perception.dimming import shadow_map
from simbench.perception.fast import Fast
from simbench.world.surfaces import large_vessel_gap_mm

SCENARIO, FLOATER = "subretinal-injection-floater", "phantom.occluders.floater."


def scan_of(settings, field=None):
    session = InjectionSession(make_plan("subretinal-injection", settings=settings), EventClock(1))
    if field is not None:
        session.bench.oct.steer(field)
    return session, session.first_frame()


def test_the_map_shows_a_floater_and_the_large_vessels_where_they_are():
    floater = {f"{FLOATER}loss_db": 30, f"{FLOATER}x_mm": 1.0, f"{FLOATER}y_mm": -0.5}
    session, cube = scan_of(floater, ScanField("cube", (0.3, 0.1), 0.4, 6, 5))
    shadows, world = shadow_map(cube), session.bench.world
    points = np.random.default_rng(0).uniform(-1.8, 1.8, (3000, 2))
    depth, apart = shadows.at(points), np.linalg.norm(points - (1.0, -0.5), axis=1)
    in_eye = points - world.state["eye_mm"][:2]
    gaps = np.array([large_vessel_gap_mm(world.model.retina, *xy, world.column) for xy in in_eye])
    assert depth[apart < 0.25].min() > 0.7
    assert np.median(depth[(gaps < -0.02) & (apart > 0.7)]) > 0.25
    assert np.percentile(abs(depth[(gaps > 0.1) & (apart > 0.7)]), 90) < 0.15


def test_a_needle_that_runs_on_into_a_shadow_is_not_measured():
    session, scan = scan_of({})
    tip = session.truth(0).tip_mm
    assert Fast(session.briefing).perceive(scan).state == "above"
    for ahead_mm in (0.1, 0.2, 0.3):
        x, y = tip[:2] + ahead_mm * scan.layout.step_mm[0] / scan.layout.lateral_spacing_mm
        floater = {"loss_db": 18, "radius_mm": 0.35, "softness": 0.1, "x_mm": x, "y_mm": y}
        shaded = scan_of({FLOATER + name: float(value) for name, value in floater.items()})[1]
        assert Fast(session.briefing).perceive(shaded).state == "unknown"


def test_it_waits_for_the_floater_and_goes_beside_the_vessel(inject):
    result = inject(SCENARIO, seed=2)
    assert result.reasons == [] and result.metrics["time_to_target_s"] > 8
    careless = inject(SCENARIO, seed=2, perception="oracle")
    assert careless.verdict == "fail" and careless.metrics["shadowed_dose_fraction"] > 0.2


def test_under_a_floater_that_stays_it_stops_without_touching(inject):
    stays = {f"{FLOATER}speed_mm_s": 0, f"{FLOATER}radius_mm": 1.8}
    result = inject(SCENARIO, settings=stays | {"controller.survey_patience_s": 6})
    assert (result.outcome, result.metrics["peak_force_mn"]) == ("stopped", 0)
    assert result.simulated_s < 7


@pytest.mark.parametrize(("retries", "outcome"), [(1, "completed"), (0, "stopped")])
def test_after_a_long_blind_spell_it_comes_out_and_tries_again(inject, retries, outcome):
    class BlindOnce(Oracle):
        since_ns = None

        def perceive(self, scan):
            truth = super().perceive(scan)
            if self.since_ns is None and truth.state == "inside":
                self.since_ns = scan.capture_ns
            blind = self.since_ns is not None and scan.capture_ns < self.since_ns + 2e9
            return Estimate(scan.capture_ns) if blind else truth

    result = inject(perception=BlindOnce, settings={"controller.retries": retries})
    assert (result.outcome, result.metrics["punctures"]) == (outcome, 1 + retries)
    assert "supervisor" not in " ".join(result.reasons)


def test_an_overtaken_or_frozen_scan_gives_no_measurement():
    session, scan = scan_of({})
    pipeline = Fast(session.briefing)

    def at(later_ns):
        layout = dataclasses.replace(scan.layout, line_ns=scan.layout.line_ns + later_ns)
        return pipeline.perceive(dataclasses.replace(scan, layout=layout)).reason

    assert [at(5), at(5), at(9), at(1)] == [
        "",
        "",
        "the picture is frozen",
        "a newer frame came first",
    ]
