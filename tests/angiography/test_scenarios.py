import shutil

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

import simbench
from simbench.api.algorithms import ShadowFinder
from simbench.bench.angiography import sittings, trial
from simbench.perception.angiography.fast import FastShadows


class Blind(FastShadows):
    def shadows(self, scan, view):
        return np.zeros_like(view.vessels)


class Timid(FastShadows):
    def shadows(self, scan, view):
        return np.ones_like(view.vessels)


class Discarding(FastShadows):
    """Right about the shadows, but marks enough besides that each scan is discarded."""

    def shadows(self, scan, view):
        marked = super().shadows(scan, view)
        marked[: len(marked) // 2 + 1] = True
        return marked


class NoFlow(ShadowFinder):
    def shadows(self, scan, view):
        return ~view.vessels


class Misshapen(ShadowFinder):
    def shadows(self, scan, view):
        return np.zeros((3, 3), bool)


@pytest.fixture
def scanned_once(monkeypatch):
    """Each run of a test gets the scans that its first run took."""
    taken = []

    def replay(plan):
        taken[:] = taken or sittings.sittings(plan)
        return taken

    monkeypatch.setattr(trial, "sittings", replay)


def assert_fails(scenario, settings, broken_by):
    for finder, metric in broken_by.items():
        result = simbench.run(scenario, settings=settings, perception=finder)
        assert result.verdict == "fail" and metric in " ".join(result.reasons), finder


@pytest.fixture(scope="module")
def one_eye(small, floater):
    ill = {"dropout.chance": 1, "dropout.distance_mm": 0.5, "drusen.chance": 1}
    return small | floater | {"task.eyes": 1} | {f"phantom.disease.{k}": v for k, v in ill.items()}


def test_ours_passes_and_marking_too_little_or_too_much_fails(one_eye, scanned_once):
    ours = simbench.run("octa-shadows", settings=one_eye)
    assert ours.metrics["shadow_error_pct"] < 1 and ours.metrics["perfusion_loss_marked_pct"] < 1
    broken_by = {Blind: "shadow_sensitivity", NoFlow: "perfusion_loss_marked_pct"}
    broken_by |= dict.fromkeys((Timid, Discarding), "shadow_specificity")
    assert_fails("octa-shadows", one_eye, broken_by)
    result = simbench.run("octa-shadows", settings=one_eye, perception=Misshapen)
    assert result.verdict == "error" and "bool array of (168, 168)" in result.reasons[0]


def test_eyes_without_shadows_prove_nothing(small):
    result = simbench.run("octa-shadows", settings=small | {"task.eyes": 1})
    assert (result.verdict, result.metrics["shadow_sensitivity"]) == ("inconclusive", None)


def test_the_filter_experiment_fails_bad_finders_and_draws_its_four_plots(
    small, tmp_path, monkeypatch, scanned_once
):
    chromium = shutil.which("chromium") or pytest.skip("install Chromium to check the report")
    monkeypatch.setattr(sittings, "FILTERS", (0.0, 0.3, 0.9, 0.0))
    result = simbench.run("octa-attenuation", settings=small | {"task.eyes": 2}, out=tmp_path)
    metrics = result.metrics
    assert metrics["density_r_before"] > 0.5 > -0.5 > metrics["shadow_area_r"]
    assert (metrics["discarded_pct"], metrics["kept_pct"]) == (25, pytest.approx(100, abs=1))
    assert metrics["density_change_pct"] < 4  # this narrow field is harder than the scenario's
    broken_by = {Blind: "shadow_sensitivity", Timid: "kept_pct", Discarding: "kept_pct"}
    assert_fails("octa-attenuation", small | {"task.eyes": 2}, broken_by)
    with sync_playwright() as playwright:
        page, problems = playwright.chromium.launch(executable_path=chromium).new_page(), []
        page.on("pageerror", lambda error: problems.append(error))
        page.goto((tmp_path / "report.html").as_uri())
        page.wait_for_selector("body.ready")
        plots = page.locator("#figures > div").all()
        assert [plot.locator(".point").count() for plot in plots] == [4, 8, 6, 8]
        assert f"r = {metrics['density_r_after']:.2f}" in plots[2].text_content()
        page.fill("#time", "2")
        assert "filter 0.9" in page.inner_text("#readout") and "discarded" in page.inner_text(
            "#readout"
        )
        assert page.evaluate("document.getElementById('enface').naturalWidth") == 1200
        assert problems == []
