import dataclasses
import shutil
from xml.etree import ElementTree

import pytest
from playwright.sync_api import sync_playwright
from rich.text import Text

from simbench import Command, Controller
from simbench.cli import options
from simbench.report.junit import write_junit

HOSTILE = "</script><img src=x onerror='window.hacked=1'>\x01"


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("google-chrome")
    if not chromium:
        pytest.skip("install Chromium to check the report")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def open_page(browser):
    """Closed after each test, since a 3-D plot goes on drawing."""

    def open_offline(path):
        page, problems = context.new_page(), []
        page.on("pageerror", lambda error: problems.append(error))
        page.on("request", lambda sent: sent.url.startswith("http") and problems.append(sent.url))
        page.goto(path.as_uri())
        page.wait_for_selector("body.ready")
        return page, problems

    with browser.new_context(offline=True) as context:
        context.set_default_timeout(200_000)
        yield open_offline


def test_the_slider_moves_the_scan_and_the_plots_together(open_page, recorded_run):
    page, problems = open_page(recorded_run[1] / "report.html")
    assert page.inner_text("#verdict") == "PASS (not qualified)"
    assert page.locator("#limits tr.ok").count() == len(recorded_run[0].limits)
    views = []
    for frame in ("2", "40"):
        page.fill("#time", frame)
        cursor_s = page.evaluate("document.getElementById('plots').layout.shapes[0].x0")
        assert page.inner_text("#clock") == f"{cursor_s:.2f} s"
        views.append(
            (
                page.evaluate("document.getElementById('scan').layout.images[0].source"),
                page.inner_text("#readout"),
            )
        )
    assert views[0][0] != views[1][0]
    assert "approach" in views[0][1] and "inject" in views[1][1]
    assert page.locator("#closeup .point").count() > 50
    assert page.evaluate("document.querySelector('#above img').naturalWidth") == 384
    assert problems == []


def test_the_vessel_report_has_both_views_the_distances_and_the_paths(open_page, avoided):
    page, problems = open_page(avoided[1] / "report.html")
    pictures = set()
    for frame in ("1", "6"):
        page.fill("#time", frame)
        for view in ("left", "right"):
            pictures.add(
                page.evaluate(f"document.getElementById('{view}').layout.images[0].source")
            )
            assert page.locator(f"#{view} .point").count() > 100
    assert len(pictures) == 4
    without, held = page.evaluate("document.getElementById('plots').data.slice(0, 2).map(t => t.y)")
    assert min(filter(None, without)) < 1.8 and min(held) > 2
    traces = page.evaluate("document.getElementById('paths').data.map(t => [t.type, t.x.length])")
    assert [kind for kind, count in traces if count > 300] == ["mesh3d", "scatter3d", "scatter3d"]
    assert problems == []


@pytest.mark.parametrize("crash_at_s", [0.0, 0.3])
def test_users_text_stays_text_even_when_a_run_crashes(open_page, inject, tmp_path, crash_at_s):
    class Rude(Controller):
        def step(self, observation):
            if observation.now_ns >= crash_at_s * 1e9:
                raise ValueError(HOSTILE)
            return Command(phase=HOSTILE)

    inject(controller=Rude, out=tmp_path, settings={"rig.oct.ascans": 128})
    page, problems = open_page(tmp_path / "report.html")
    assert "<img src=x" in page.inner_text("#reasons")
    assert ("<img src=x" in page.inner_text("#readout")) == (crash_at_s > 0)
    assert (page.evaluate("window.hacked"), problems) == (None, [])
    assert "<img src=x" in ElementTree.parse(tmp_path / "junit.xml").find(".//error").get("message")


def test_an_escape_code_in_users_text_does_not_reach_the_terminal(cli, tmp_path, capsys):
    (tmp_path / "rude.py").write_text(
        '"""\\x1b[2J[red]about"""\n'
        "from simbench import Controller, Limit, Scenario, tasks\n"
        "class Rude(Controller):\n"
        "    def step(self, observation): raise ValueError(__doc__)\n"
        "limits = [Limit('rpe_clearance_um', at_least=0)]\n"
        "scenario = Scenario(task=tasks.Injection(), limits=limits, controller=Rude, seed=4)\n"
    )
    for command in ("show", "run"):
        done = cli(command, "rude.py", "--perception=oracle")
        assert "?[2J[red]about" in done.stdout + done.stderr
    options.print_rich(Text("\x1b[2J"), "[red]")
    assert capsys.readouterr().out == "?[2J\n[red]\n"


@pytest.mark.parametrize(
    ("verdict", "red"), [("pass", 0), ("fail", 1), ("error", 1), ("inconclusive", 1)]
)
def test_only_a_pass_is_green_in_junit(recorded_run, tmp_path, verdict, red):
    write_junit(
        dataclasses.replace(recorded_run[0], verdict=verdict),
        tmp_path / "j.xml",
        allow_unqualified=True,
    )
    suite = ElementTree.parse(tmp_path / "j.xml").find("testsuite")
    assert int(suite.get("failures")) + int(suite.get("errors")) == red
    assert int(suite.get("tests")) == len(suite.findall("testcase")) == 9
