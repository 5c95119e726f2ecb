"""Format-1 files must open for good, so never make these again. Add newer ones beside them.

They are from `new phantom`, `new rig` with a smaller scanner, and runs and a campaign of 0.3 s.
"""

import dataclasses
import json
import shutil
import tomllib
from pathlib import Path

import numpy as np
import pytest
from rosbags.highlevel import AnyReader

import simbench
from simbench.bench import record
from simbench.bench.record_writer import RecordWriter
from simbench.formats.toml import flatten

HERE = Path(__file__).parent
LABELS = "frame,tip_row,ilm_row,rpe_row\n0,20,140,170\n2,22,140,170\n"


@pytest.mark.parametrize("kind", ["phantom", "rig"])
def test_every_value_of_a_description_is_used(kind):
    path = HERE / f"{kind}.toml"
    shown = {
        row.name: row.value for row in simbench.show("subretinal-injection", **{kind: path})[1]
    }
    written = dict(flatten(tomllib.loads(path.read_text(encoding="utf-8")), f"{kind}."))
    assert len(written) > 10 and {name: shown[name] for name in written} == written


@pytest.mark.parametrize("name", ["injection", "vessels"])
def test_every_message_of_a_record_is_read(name):
    path = HERE / name / "run.mcap"
    with AnyReader([path]) as bag:
        counts = {topic: about.msgcount for topic, about in bag.topics.items()}
    ours = [topic for topic in counts if topic.startswith("/simbench/")]
    read = [topic for topic, _, _ in record.read_record(path, ours)]
    assert len(ours) > 5 and all(read.count(topic) == counts[topic] for topic in ours)


def test_an_injection_replays_and_gives_its_samples():
    run = HERE / "injection"
    played = simbench.replay(run)
    assert (played.estimates.compared, played.commands.compared) == (3, 31)
    scans, readings = (list(simbench.read_samples(run, role)) for role in ("oct", "robot"))
    assert (len(scans), scans[-1].capture_ns, scans[-1].pixels.sum()) == (3, 2e8, 1766498)
    assert readings[-1].measured_cp_mm == pytest.approx([9.00988589, 4.48858046, -16.22506118])
    assert simbench.read_briefing(run).task.volume_ul == 10


def test_a_vessel_trial_replays_and_gives_its_samples():
    run = HERE / "vessels"
    assert simbench.replay(run).commands.compared == 301
    readings = list(simbench.read_samples(run, "micron"))
    assert len(readings) == 300
    assert readings[-1].tip_mm == pytest.approx([-55.18639551, 27.30033973, 21.85082549])
    assert simbench.read_briefing(run).cameras.left.size == (256, 192)


def test_a_result_is_scored_again_and_loses_nothing(tmp_path):
    (tmp_path / "labels.csv").write_text(LABELS)
    stored = json.loads((HERE / "injection" / "result.json").read_bytes())
    found = dataclasses.asdict(
        simbench.score(HERE / "injection", tmp_path / "labels.csv", tmp_path / "out")
    )
    kept = stored.keys() - {"reasons", "notes", "limits", "metrics"}
    assert {key: found[key] for key in kept} == {key: stored[key] for key in kept}
    assert found["metrics"]["perception_ms"] == stored["metrics"]["perception_ms"]
    assert [each["at_most"] for each in found["limits"]] == [e["at_most"] for e in stored["limits"]]
    assert "data:image/jpeg" in (tmp_path / "out" / "report.html").read_text(encoding="utf-8")


def test_a_campaign_is_compared():
    found = simbench.compare(HERE / "campaign", HERE / "campaign", allow_unqualified=True)
    means = {each.name: each.baseline for each in found.differences}
    assert (found.seeds, means["failure_rate"]) == (3, 1)
    assert means["rpe_clearance_um"] == pytest.approx(np.mean([1095.408, 1141.887, 1213.464]))


@pytest.mark.parametrize(
    ("file", "command"),
    [
        ("phantom.toml", "show subretinal-injection --phantom phantom.toml"),
        ("rig.toml", "check-rig rig.toml"),
        ("injection/run.mcap", "replay injection"),
        ("injection/result.json", "score injection --labels labels.csv --out out"),
        ("campaign/campaign.json", "compare campaign campaign"),
    ],
)
def test_a_newer_format_is_refused(cli, tmp_path, file, command):
    shutil.copytree(HERE, tmp_path, dirs_exist_ok=True)
    path = tmp_path / file
    if path.suffix == ".mcap":
        RecordWriter(path, dataclasses.replace(record.read_header(path), format=2)).close()
    else:
        path.write_text('{"format": 2}' if path.suffix == ".json" else "format = 2\nnew = 1")
    done = cli(*command.split())
    assert done.returncode == 2 and done.stderr.count("\n") == 1
    assert all(words in done.stderr for words in (path.name, "format 2", "newer simbench"))


def test_a_description_may_state_its_format(tmp_path):
    (tmp_path / "rig.toml").write_text(f"format = 1\nextends = '{HERE / 'rig.toml'}'")
    assert simbench.show("subretinal-injection", rig=tmp_path / "rig.toml")[0].rig.oct.ascans == 128


def test_exchanged_label_columns_are_refused_and_leave_no_earlier_verdict(cli):
    command = ("score", HERE / "injection", "--labels", "labels.csv", "--out", "out", "--overwrite")
    Path("labels.csv").write_text(LABELS.replace("tip_row,ilm_row", "ilm_row,tip_row"))
    Path("out").mkdir()
    Path("out/result.json").write_text('{"verdict": "pass"}')
    done = cli(*command)
    assert done.returncode == 2 and "column 2 is headed 'ilm_row'" in done.stderr
    assert not Path("out/result.json").exists()
