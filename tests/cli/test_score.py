"""`label` and `score`, on a simulated run whose truth stands in for a labeller."""

import dataclasses
import json
from pathlib import Path

import numpy as np
import pytest

import simbench
from simbench import Limit, Scenario
from simbench.bench import record
from simbench.tools.records import read_samples

LIMITS = [Limit("rpe_penetration_um", at_most=0), Limit("depth_error_um", at_most=12.5)]


@pytest.fixture(scope="module")
def labelled(inject, tmp_path_factory):
    folder = tmp_path_factory.mktemp("labelled")
    scenario = dataclasses.replace(Scenario.load("subretinal-injection"), limits=LIMITS)
    result = inject(scenario, out=folder / "run", record="full", settings={"task.volume_ul": 3})
    blocks = [
        block for _, _, block in record.read_record(folder / "run" / "run.mcap", [record.TRUTH])
    ]
    truth = {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}
    scans = [
        (scan.capture_ns / 1e9, scan.layout.optical_spacing_mm / 1.37)
        for scan in read_samples(folder / "run", "oct")
    ]
    rows = []
    for picture in sorted(simbench.label(folder / "run", folder / "frames").glob("*.png")):
        time_s, pixel_mm = scans[int(picture.stem)]
        gaps = [
            np.interp(time_s, truth["time_s"], truth[f"{name}_gap_um"]) / 1000 / pixel_mm
            for name in ("ilm", "rpe")
        ]
        tip = 1000 - gaps[1]
        if tip >= 0:
            rows.append((int(picture.stem), tip, tip + gaps[0], tip + gaps[1]))
    return result, folder / "run", np.array(rows)


def scored(cli, run, rows):
    np.savetxt("labels.csv", rows, "%.6g", ",", header="frame,tip_row,ilm_row,rpe_row", comments="")
    done = cli("score", run, "--labels", "labels.csv", "--out", "scored")
    return done, json.loads(
        Path("scored/result.json").read_text()
    ) if done.returncode != 2 else None


def test_labels_give_the_true_scores(cli, labelled):
    truth, run, rows = labelled
    done, result = scored(cli, run, rows)
    assert (done.returncode, result["outcome"]) == (0, "completed"), result["reasons"]
    for name, within in (
        ("depth_error_um", 1.5),
        ("rpe_clearance_um", 5),
        ("time_to_target_s", 0.1),
        ("final_clearance_um", 140),
    ):
        assert result["metrics"][name] == pytest.approx(truth.metrics[name], abs=within)


def test_one_frame_in_the_rpe_fails(cli, labelled):
    _, run, rows = labelled
    rows = rows.copy()
    rows[len(rows) // 2, 1] = 1002
    done, result = scored(cli, run, rows)
    assert (done.returncode, result["outcome"]) == (1, "harmed")


def test_sparse_labels_cannot_pass(cli, labelled):
    done, result = scored(cli, labelled[1], labelled[2][::3])
    assert done.returncode == 4 and "apart" in result["reasons"][0]


@pytest.mark.parametrize(
    ("row", "message"),
    [((9999, 5, 6, 7), "not in the record"), ((0, 5, 9, 7), "ILM above the RPE")],
)
def test_impossible_labels_are_refused(cli, labelled, row, message):
    done, _ = scored(cli, labelled[1], [row])
    assert (done.returncode, message in done.stderr) == (2, True)
