import dataclasses
import json
from xml.etree import ElementTree

import numpy as np
import pytest

import simbench
from simbench import InputError, Limit, Scenario
from simbench.api.tasks import Injection
from simbench.bench.campaign.directions import worse_way
from simbench.bench.metrics import METRICS

SEEDS = 30
USUAL = {"depth_error_um": 4.0, "rpe_clearance_um": 15.0, "perception_ms": 5.0}
FAIL, CRASH = {"verdict": "fail"}, {"verdict": "error", "outcome": ""}
EASIER = {"phantom.motion.heartbeat_um": 0}
LOOSER = dataclasses.replace(
    Scenario.load("subretinal-injection"), limits=[Limit("depth_error_um", at_most=99)]
)


def rows(noise_seed, first=(), count=SEEDS, **shifts):
    """Seeds differ from each other far more than the campaigns do, so only pairing can tell."""
    eyes = np.random.default_rng(0).normal(0, 1, count)
    noise = np.random.default_rng(noise_seed).normal(0, 0.05, (count, len(USUAL)))
    values = [usual + shifts.get(name, 0) for name, usual in USUAL.items()] + eyes[:, None] + noise
    found = [{"metrics": dict(zip(USUAL, each, strict=True))} for each in values.tolist()]
    return [row | (first[k] if k < len(first) else {}) for k, row in enumerate(found)]


@pytest.mark.parametrize(
    ("candidate", "options", "status", "said"),
    [
        (rows(2), {}, 0, "no significant regression"),
        (rows(2, depth_error_um=0.2), {}, 1, "depth_error_um went from"),
        (rows(2, rpe_clearance_um=-0.2), {}, 1, "rpe_clearance_um went from"),
        (rows(2, depth_error_um=-0.2, rpe_clearance_um=0.2), {}, 0, "better"),
        (rows(2, perception_ms=3), {}, 0, "not tested"),
        (rows(2, [FAIL] * 7), {}, 1, "failure_rate went from 0 to"),
        (rows(2, [CRASH] * SEEDS), {}, 1, "error_rate went from 0 to 1"),
        (rows(2, [{"metrics": {}}] * 7), {}, 1, "depth_error_um_missing_rate went"),
        (rows(2, [FAIL | {"outcome": "harmed"}]), {}, 4, "did harm more often"),
        (rows(2, [CRASH] * 5), {}, 4, "in an error more often"),
        (rows(2), {"overruns": ["It was too slow."]}, 4, "too slow"),
        (rows(2), {"settings": EASIER}, 4, "phantom.motion.heartbeat_um"),
        (rows(2, depth_error_um=0.2), {"settings": EASIER}, 1, "went from"),
        (rows(2), {"scenario": LOOSER}, 4, "limits differ"),
        (rows(2), {"perception": "oracle", "allow": True}, 4, "not qualified"),
        (rows(2), {"controller": "virtual-layer"}, 0, "predictive -> virtual-layer"),
        (rows(2), {"seed": 1}, 2, "same seeds"),
        (rows(2, count=29), {}, 2, "same seeds"),
        (rows(2, count=29), {"planned": SEEDS}, 2, "not finished"),
        (rows(2), {"sweep": {"duration_s": [9]}}, 2, "same sweep"),
        ([{}] * SEEDS, {"scenario": "layer-segmentation"}, 2, "same task"),
    ],
)
def test_what_is_a_regression(cli, invent, tmp_path, candidate, options, status, said):
    invent("a", rows(1))
    invent("b", candidate, **options)
    done = cli("compare", "a", "b", "--out", "c")
    assert done.returncode == status and said in done.stdout + done.stderr
    if status != 2:
        junit = ElementTree.parse(tmp_path / "c" / "junit.xml").getroot()
        assert (junit.get("failures") == junit.get("errors") == "0") == (status == 0)


@pytest.mark.parametrize("both", [{"count": 5}, {"first": [CRASH] * SEEDS}])
def test_too_little_to_test_is_not_a_pass(cli, invent, both):
    invent("a", rows(1, **both))
    invent("b", rows(2, depth_error_um=5, **both))
    assert cli("compare", "a", "b").returncode == 4


def test_a_metric_that_is_worse_on_each_of_a_few_seeds_is_not_a_pass(cli, invent):
    names = [name for name in METRICS[Injection] if worse_way(name)]
    before, after = np.random.default_rng(0).normal(10, 1, (2, 6, len(names)))
    after[:, names.index("depth_error_um")] += [10, 10, 20, 20, 100, 300]
    for folder, values in (("a", before), ("b", after)):
        invent(folder, [{"metrics": dict(zip(names, row, strict=True))} for row in values])
    done = cli("compare", "a", "b")
    assert done.returncode == 4 and "depth_error_um is worse on every seed" in done.stdout


def test_the_interval_and_the_ways_to_accept_a_change(cli, invent, tmp_path):
    invent("a", rows(1))
    invent("b", rows(2, depth_error_um=0.2), settings=EASIER)
    found = {x.name: x for x in simbench.compare(tmp_path / "a", tmp_path / "b").differences}
    assert 0.15 < found["depth_error_um"].low_95 < 0.2 < found["depth_error_um"].high_95 < 0.25
    for options, status in {
        "--tolerance-pct 2": 1,
        "--tolerance-pct 10": 0,
        "--ignore depth_error_um": 0,
        "--ignore failure_rate": 2,
        "--out a --overwrite": 2,
    }.items():
        assert cli("compare", "a", "b", "--allow-different", *options.split()).returncode == status


def test_stored_files_are_read_as_people_save_them_or_refused(invent, tmp_path):
    invent("a", rows(1))
    invent("b", rows(2, [FAIL] * 7))
    expected = simbench.compare(tmp_path / "a", tmp_path / "b")
    table, summary = tmp_path / "b" / "episodes.csv", tmp_path / "b" / "campaign.json"
    heading, *lines = table.read_text().splitlines()
    table.write_text("\ufeff" + "\r\n".join([heading, "", *lines[::-1]]).replace(",", ";"))
    assert simbench.compare(tmp_path / "a", summary) == expected
    for damaged in (lines[7:], lines + lines[:1], [x.replace("fail", "pass") for x in lines]):
        table.write_text("\n".join([heading, *damaged]))
        with pytest.raises(InputError, match="not as the campaign wrote it"):
            simbench.compare(tmp_path / "a", tmp_path / "b")
    for content, complaint in (
        ({"format": 2}, "format 2.*newer simbench"),
        ([], "not a campaign's"),
    ):
        summary.write_text(json.dumps(content))
        with pytest.raises(InputError, match=complaint):
            simbench.compare(tmp_path / "a", tmp_path / "b")
