import contextlib
import csv
import json
import shutil
from xml.etree import ElementTree

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

from simbench.bench.campaign.journal import Journal
from simbench.bench.campaign.statistics import failure_rate_upper

PASS, FAIL, DOUBT = {}, {"verdict": "fail"}, {"verdict": "inconclusive"}
HARM, CRASH = {"verdict": "fail", "outcome": "harmed"}, {"verdict": "error", "outcome": ""}


@pytest.mark.parametrize(
    ("rows", "options", "status"),
    [
        ([PASS] * 3, {}, 0),
        ([PASS, DOUBT], {}, 4),
        ([PASS, DOUBT, FAIL], {}, 1),
        ([PASS, FAIL, CRASH], {}, 3),
        ([], {"planned": 3}, 3),
        ([PASS] * 59, {"planned": 60, "rate": 0.5}, 3),
        ([PASS] * 3, {"overruns": ["too slow"]}, 4),
        ([PASS] * 3, {"overruns": None}, 4),
        ([PASS] * 3, {"perception": "oracle"}, 4),
        ([PASS, {"qualified": False}], {}, 4),
        ([PASS] * 3, {"perception": "oracle", "allow": True}, 0),
        ([PASS] * 49 + [FAIL], {"rate": 0.1}, 0),
        ([PASS] * 49 + [HARM], {"rate": 0.1}, 1),
        ([PASS] * 47 + [FAIL, CRASH, DOUBT], {"rate": 0.1}, 4),
        ([PASS] * 44 + [FAIL] * 6, {"rate": 0.1}, 1),
        (
            [PASS] * 94 + [FAIL] * 6,
            {"rate": 0.11, "planned": 50, "sweep": {"duration_s": [9, 8]}},
            1,
        ),
    ],
)
def test_the_status_and_every_file_agree_on_the_verdict(invent, tmp_path, rows, options, status):
    result = invent("c", rows, **options)
    assert result.exit_status == status
    stored = json.loads((tmp_path / "c" / "campaign.json").read_text())
    junit = ElementTree.parse(tmp_path / "c" / "junit.xml").getroot()
    green = junit.get("failures") == junit.get("errors") == "0"
    assert green == (stored["verdict"] == "pass") == (not result.reasons) == (status == 0)
    if status:
        with pytest.raises(AssertionError, match=result.verdict):
            result.require_pass()


def test_whatever_did_not_pass_counts_and_an_error_may_have_been_harm(invent):
    values = [{"metrics": {"depth_error_um": float(k)}} for k in range(16)]
    cut_short = CRASH | {"metrics": {"depth_error_um": 1e6}}
    result = invent("c", [*values, FAIL, HARM, cut_short, DOUBT], planned=21)
    assert (result.passed, result.failed, result.errors, result.inconclusive) == (16, 2, 1, 1)
    assert result.failure_rate_upper_95 == failure_rate_upper(5, 21)
    assert result.harm_rate_upper_95 == failure_rate_upper(3, 21)
    spread = result.metrics["depth_error_um"]
    assert [spread[k] for k in ("count", "mean", "p50", "p95", "max")] == [16, 7.5, 7.5, 14.25, 15]


def test_points_share_their_seeds_so_they_do_not_add_up_to_more_evidence(invent):
    result = invent("c", [PASS] * 30, planned=10, sweep={"duration_s": np.arange(9, 12)})
    assert result.failure_rate_upper_95 == failure_rate_upper(0, 10)


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ("--episodes 0", "1 to 1,000,000"),
        ("--episodes 600000 --sweep duration_s=1,2", "1 to 1,000,000"),
        ("--seed 9223372036854775807", "seed must be"),
        ("--workers 0", "workers must be"),
        ("--timeout-s nan", "timeout must be"),
        ("--max-failure-rate 5", "1% is 0.01"),
        ("--max-failure-rate 0.01", "--episodes 299"),
        ("--sweep duration_s", "KEY=A,B"),
        ("--sweep duration_s=[1,2]", "no brackets"),
        ("--sweep duration_s=1,1.0", "only once"),
        ("--sweep duration_s=1,2 --set duration_s=3", "both set and swept"),
        ("--sweep duration_s=1,-2", "duration_s must be"),
        ("--sweep faults.nothing.rate=0,1", "unknown fault"),
        ("--sweep controller=none,predictiv", "Did you mean predictive"),
        ("--cluster missing.json", "no such scheduler file"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(cli, tmp_path, options, complaint):
    done = cli("campaign", "subretinal-injection", "--episodes", 2, "--out", "c", *options.split())
    assert done.returncode == 2 and complaint in done.stderr
    assert not (tmp_path / "c").exists()


def test_overwrite_leaves_no_earlier_pass_even_if_the_new_campaign_is_refused(
    cli, invent, tmp_path
):
    invent("c", [PASS] * 3)
    assert cli("campaign", "nothing", "--episodes", 2, "--out", "c", "--overwrite").returncode == 2
    assert [path.name for path in (tmp_path / "c").iterdir()] == ["journal.sqlite"]


def test_a_campaign_of_a_newer_format_is_not_resumed(cli, invent, tmp_path):
    invent("c", [PASS] * 3)
    with contextlib.closing(Journal(tmp_path / "c")) as journal:
        journal.note("format", 2)
    before = (tmp_path / "c" / "campaign.json").read_text()
    done = cli("campaign", "subretinal-injection", "--episodes", 3, "--out", "c")
    assert done.returncode == 2 and "newer simbench" in done.stderr
    assert (tmp_path / "c" / "campaign.json").read_text() == before


def test_the_page_draws_the_distributions_and_users_text_stays_text(invent, tmp_path):
    chromium = shutil.which("chromium") or pytest.skip("install Chromium to check the report")
    hostile = "=cmd()</script><img src=x onerror='window.hacked=1'>\x01"
    rows = [
        {"metrics": {"depth_error_um": k}, "margins": {"depth_error_um <= 12.5": 12.5 - k}}
        | (FAIL | {"reason": hostile} if k > 12.5 else {})
        for k in range(16)
    ]
    invent("c", rows, planned=8, sweep={"faults.dropped_frames.rate": [0.1, 0.5]})
    with (tmp_path / "c" / "episodes.csv").open() as file:
        assert list(csv.DictReader(file))[-1]["reason"] == f"'{hostile}"
    assert (
        "<img src=x"
        in ElementTree.parse(tmp_path / "c" / "junit.xml").findall(".//failure")[1].text
    )
    with sync_playwright() as playwright:
        browser, problems = playwright.chromium.launch(executable_path=chromium), []
        page = browser.new_context(offline=True).new_page()
        page.set_default_timeout(200_000)
        page.on("pageerror", lambda error: problems.append(error))
        page.goto((tmp_path / "c" / "report.html").as_uri())
        page.wait_for_selector("body.ready")
        assert page.inner_text("#verdict") == "FAIL"
        bars = page.evaluate("document.querySelector('#histograms > div').data.map(t => t.y)")
        assert list(map(sum, bars)) == [13, 3]
        assert page.evaluate("document.getElementById('sweep').data[0].y") == [0, 37.5]
        assert "<img src=x" in page.inner_text("#failures")
        assert "--seed 7 --set faults.dropped_frames.rate=0.5" in page.inner_text("#failures")
        assert (page.evaluate("window.hacked"), problems) == (None, [])
