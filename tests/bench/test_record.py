import json
import os
import subprocess
import sys
import textwrap

import numpy as np
import pytest
from mcap.reader import make_reader
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

import simbench
from simbench.bench import record

SHORT = {"duration_s": 2.2}


def in_new_process(code, **environment):
    command = [sys.executable, "-c", textwrap.dedent(code)]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)


@pytest.fixture(scope="module")
def full_run(inject, tmp_path_factory):
    folder = tmp_path_factory.mktemp("full")
    return inject(out=folder, record="full", settings=SHORT), folder


def test_a_seed_repeats_on_any_number_of_threads(inject, full_run):
    settings = SHORT | {"latency.perception_ms": 18}
    call = f"simbench.run('subretinal-injection', settings={settings})"
    code = f"import simbench; print({call}.trajectory_sha256)"
    for threads in ("1", "3"):
        assert (
            in_new_process(code, NUMBA_NUM_THREADS=threads).stdout.strip()
            == full_run[0].trajectory_sha256
        )
    assert inject(seed=9, settings=SHORT).trajectory_sha256 != full_run[0].trajectory_sha256


def test_replay_in_a_new_process_with_no_world_gives_the_same_outputs(recorded_run, full_run):
    done = in_new_process(f"""
        import json, sys, simbench
        plain = simbench.replay({str(recorded_run[1])!r})
        full = simbench.replay({str(full_run[1])!r})
        parts = (plain.commands, full.commands, full.estimates)
        hidden = ("simbench.world", "simbench.render", "simbench.sim")
        truth = [name for name in sys.modules if name.startswith(hidden)]
        print(json.dumps([[p.compared for p in parts], [p.different for p in parts], truth]))
    """)
    compared, different, truth_modules = json.loads(done.stdout)
    assert min(compared) > 30
    assert (different, truth_modules) == ([0, 0, 0], [])


def test_replay_shows_how_another_controller_differs(cli, recorded_run):
    done = cli("replay", recorded_run[1], "--controller", "virtual-layer")
    assert done.returncode == 0
    assert "differ, first at" in done.stdout and "servo_cv_mm_s: by up to" in done.stdout
    refused = cli("replay", recorded_run[1], "--perception", "fast")
    assert (refused.returncode, "--record full" in refused.stderr) == (2, True)


def test_an_independent_ros_library_reads_every_message(full_run):
    ros, first = get_typestore(Stores.ROS2_HUMBLE), {}
    with (full_run[1] / "run.mcap").open("rb") as file:
        reader = make_reader(file, validate_crcs=True)
        assert reader.get_header().profile == "ros2"
        for schema, channel, message in reader.iter_messages():
            first.setdefault(channel.topic, ros.deserialize_cdr(message.data, schema.name))
        for schema in reader.get_summary().schemas.values():
            for name, definition in get_types_from_msg(schema.data.decode(), schema.name).items():
                assert definition[1] == ros.fielddefs[name][1]
    assert (first["/oct/image"].height, first["/oct/image"].width) == (1024, 512)
    assert bytes(first["/oct/picture"].data[:2]) == b"\xff\xd8"
    steps = record.read_record(full_run[1] / "run.mcap", [record.STEP])
    robot = next(step.robot for _, _, step in steps if step.robot)
    position = first["/robot/measured_cp"].pose.position
    assert 1000 * np.array([position.x, position.y, position.z]) == pytest.approx(
        robot.measured_cp_mm
    )


def test_a_killed_run_is_readable_to_its_last_second(tmp_path):
    (tmp_path / "dies.py").write_text(
        textwrap.dedent("""
        import os, signal
        from simbench.control.predictive import Predictive

        class Dies(Predictive):
            def step(self, observation):
                if observation.now_ns > 1.9e9:
                    os.kill(os.getpid(), signal.SIGKILL)
                return super().step(observation)
        """)
    )
    options = f"controller={f'{tmp_path}/dies.py:Dies'!r}, out={str(tmp_path / 'run')!r}"
    assert (
        in_new_process(
            f"import simbench; simbench.run('subretinal-injection', {options})"
        ).returncode
        == -9
    )
    assert not (tmp_path / "run" / "result.json").exists()
    played = simbench.replay(tmp_path / "run", controller="predictive")
    assert (played.recorded_s > 0.9, played.commands.different) == (True, 0)


def test_a_cut_record_is_read_and_a_damaged_one_refused(recorded_run, tmp_path):
    whole = (recorded_run[1] / "run.mcap").read_bytes()
    path = tmp_path / "run.mcap"
    path.write_bytes(whole[: len(whole) // 2])
    assert 1 < simbench.replay(path).recorded_s < recorded_run[0].simulated_s - 1
    for content in (whole[:50_000] + bytes(3000) + whole[53_000:], b"not a record at all", b""):
        path.write_bytes(content)
        with pytest.raises(simbench.InputError, match=r"run\.mcap"):
            simbench.replay(path)
