import json
from pathlib import Path

import pytest

RUN = ("run", "subretinal-injection", "--out", "out")


def assert_one_message(done, status, *words):
    assert done.returncode == status, done.stderr
    assert len(done.stderr.splitlines()) == 1
    for word in words:
        assert word in done.stderr


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("--set controller.sped_mm_s=1", ["controller.sped_mm_s", "mean controller.speed_mm_s"]),
        ("--set duraton_s=1", ["mean duration_s"]),
        ("--set phantom.needle.diameter_um=0.1", ["30 to 1000, got 0.1", "millimetres"]),
        ("--set phantom.needle.diameter_um=[100,5000]", ["30 to 1000, got 5000"]),
        ("--set phantom.shape.tilt_deg=[9,2]", ["[low, high]"]),
        ("--set phantom.needle=3", ["group"]),
        ("--set phantom.needle.diameter_um=900", ["shaft_diameter_um"]),
        ("--set task.volume_ul=NaN", ["task.volume_ul", "finite"]),
        ("--set task.volume_ul=true", ["task.volume_ul", "number"]),
        ("--set task.volume_ul=1,5", ["task.volume_ul", "'1,5'"]),
        ("--set duration_s=1e9", ["duration_s must be 0.01 to 3600"]),
        ("--set rig.oct.samples=1000000", ["rig.oct.samples must be 64 to 2048"]),
        ("--set rig.oct.cube_lines=512 --set rig.oct.ascans=2048", ["at most"]),
        ("--set rig.oct.profile=zeiss", ["rig.oct.profile", "'rescan'"]),
        ("--set perception.weights=nowhere.onnx", ["nowhere.onnx"]),
        ("--set volume", ["KEY=VALUE"]),
        ("--seed -1", ["seed"]),
        ("--phantom porcine-retna", ["mean porcine-retina"]),
        ("--phantom mine.toml", ["mine.toml: no such phantom file"]),
        ("--controller predictiv", ["mean predictive", "virtual-layer"]),
        ("--controller mine.py", ["mine.py:ClassName"]),
        ("--controller no_such_module:X", ["no module named no_such_module"]),
        ("--controller json:JSONDecoder", ["extends simbench.Controller"]),
        ("--record everything", ["full, standard"]),
    ],
)
def test_a_wrong_option_gets_one_message_and_leaves_nothing(cli, arguments, words):
    assert_one_message(cli(*RUN, *arguments.split()), 2, *words)
    assert not list(Path().glob("out/*"))


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"[needle\n", ["not valid TOML", "line 1"]),
        (
            b'extends = "human-macula"\n[needle]\ndiameter_um = 0.1',
            ["needle.diameter_um must be 30"],
        ),
        (b'extends = "human-macula"\n[nedle]\nbore = 0.5', ["mean needle"]),
        (b'extends = "mine.toml"', ["extends itself"]),
        (b'extends = "humn-macula"', ["mean human-macula"]),
        (b"", ["holds no settings"]),
        ("# µ".encode("utf-16"), ["UTF-8"]),
        (b"#" * 2_000_000, ["1 MB"]),
    ],
    ids=range(8),
)
def test_a_broken_phantom_is_named(cli, content, words):
    Path("mine.toml").write_bytes(content)
    assert_one_message(cli(*RUN, "--phantom", "mine.toml"), 2, "mine.toml: ", *words)


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("return 1 / 0", ["ZeroDivisionError", "mine.py, line 5"]),
        ("sys.exit(0)", ["SystemExit"]),
        ("raise GeneratorExit", ["GeneratorExit"]),
        ("return 3", ["must return Command or None"]),
        ("return Command(servo_cv_mm_s=[0, 0, float('nan')])", ["servo_cv_mm_s", "finite"]),
        ("return Command(flow_ul_s=-1)", ["flow_ul_s"]),
        ("return Command(sevro_cv=[0, 0, 0])", ["sevro_cv"]),
    ],
)
def test_a_failing_controller_is_an_error(cli, body, words):
    imports = "import sys\nfrom simbench import Command, Controller\n"
    Path("mine.py").write_text(
        f"{imports}class Mine(Controller):\n    def step(self, seen):\n        {body}\n"
    )
    assert_one_message(cli(*RUN, "--controller", "mine.py:Mine"), 3, *words)
    assert json.loads(Path("out/result.json").read_text())["verdict"] == "error"


def test_a_plugin_that_cannot_load_is_named(cli):
    Path("mine.py").write_text("def broken(:\n")
    assert_one_message(cli(*RUN, "--perception", "mine.py:Mine"), 3, "SyntaxError", "line 1")
    Path("mine.py").write_text("from simbench import Pipeline\nclass Mine(Pipeline): pass\n")
    assert_one_message(cli(*RUN, "--perception", "mine.py:Mine"), 2, "lacks the method perceive")
    assert_one_message(cli(*RUN, "--perception", "mine.py:Min"), 2, "mean Mine")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("task=tasks.Injection(), limits=[]", ["one Limit or more"]),
        ("task=tasks.Injection(), limits=[Limit('depth_error_um')]", ["at_most or at_least"]),
        (
            "task=tasks.Injection(), limits=[Limit('depth_eror_um', at_most=1)]",
            ["mean depth_error_um"],
        ),
        (
            "task=tasks.Injection(volume_ul=900), limits=[]",
            ["volume_ul must be 0.1 to 50", "line 2"],
        ),
        ("task=tasks.Injection(), limits=[], phantom=None", ["phantom cannot be None"]),
        ("task=exit(0)", ["SystemExit"]),
    ],
)
def test_a_broken_scenario_is_named(cli, arguments, words):
    Path("mine.py").write_text(
        f"from simbench import Limit, Scenario, tasks\nscenario = Scenario({arguments})"
    )
    assert_one_message(cli("run", "mine.py"), 2, *words)


def test_a_used_folder_is_kept_unless_told_otherwise(cli):
    Path("out").mkdir()
    Path("out/notes.txt").write_text("mine")
    short = (*RUN, "--set", "duration_s=0.1")
    assert_one_message(cli(*short), 2, "not empty", "--overwrite")
    assert cli(*short, "--overwrite").returncode == 1
    assert Path("out/notes.txt").read_text() == "mine"


def test_a_full_record_that_cannot_fit_is_refused(cli):
    huge = ("--rig", "sim-4d", "--set", "rig.oct.ascan_rate_hz=1e7", "--set", "duration_s=3600")
    assert_one_message(cli(*RUN, "--record", "full", *huge), 2, "GB free")


def test_a_run_that_cannot_start_leaves_no_old_verdict_and_keeps_the_old_record(cli):
    cli(*RUN, "--set", "duration_s=0.1")
    record = Path("out/run.mcap").read_bytes()
    assert cli(*RUN, "--overwrite", "--set", "perception.weights=typo.onnx").returncode == 2
    assert [path.read_bytes() for path in Path("out").iterdir()] == [record]
