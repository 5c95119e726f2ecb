import contextlib
import math
import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from simbench.api.errors import InputError
from simbench.formats import micron
from simbench.formats.micron import Command, Flags, LaserError, Mode, Status, Version
from simbench.formats.wire import WireError

TRACE = "micron/s00e01t01c4.bin"
POINTS = ("tip_mm", "shaft_mm", "hand_mm", "hand_shaft_mm", "goal_mm", "shaft_goal_mm")
# Version, then the triplets of the goal, the flags, the tool and the handle, from probe_points.h.
LAYOUTS = [
    (Version.V1_2, 6, 34, 45, 49),
    (Version.V1_3_SHORT, 10, 38, 49, 53),
    (Version.V1_3, 10, 38, 49, 53),
]
points = st.tuples(*[st.floats(-200, 200)] * 3)
statuses = st.builds(
    Status,
    st.sampled_from(Version),
    st.integers(0, 2**32 - 1),
    st.integers(0, 0xFFFF).map(Flags),
    *[points] * 6,
    *[st.just(())] * 2,
).filter(lambda s: min(math.dist(*s[3:5]), math.dist(*s[5:7])) > 1)


def datagram(triplets, number=1.2, sequence=7, magic=123.125):
    header = struct.pack(">3f", magic, number, len(triplets))
    return header + np.asarray(triplets, ">f4").tobytes() + struct.pack(">Ii", sequence, -1)


def numbered(count=60):
    return np.arange(3.0 * count).reshape(count, 3)


def trace_file(folder, records, number=1.2, tail=b""):
    path = folder / "trace.bin"
    header = struct.pack("<3f", 123.125, number, np.shape(records)[1])
    path.write_bytes(header + np.asarray(records, "<f4").tobytes() + tail)
    return path


@pytest.mark.parametrize(("version", "goal", "flags", "tool", "handle"), LAYOUTS)
def test_every_version_reads_its_own_triplets(tmp_path, version, goal, flags, tool, handle):
    number, count = version.value
    triplets = numbered(count)
    status = micron.decode_status(datagram(triplets, number))
    trace = micron.read_trace(trace_file(tmp_path, [triplets], number))
    assert status[:3] == (version, 7, 3 * flags)
    assert (trace.version, trace.flags[0]) == (version, 3 * flags)
    for name, index in zip(POINTS, (0, 1, 2, 3, goal, goal + 1), strict=True):
        assert getattr(status, name) == tuple(triplets[index] / 1000)
        assert getattr(status, name) == tuple(getattr(trace, name)[0])
    for pose, index in ((status.asap_from_tool, tool), (status.asap_from_handle, handle)):
        assert (pose.translation_mm == triplets[index] / 1000).all()
        assert (pose.rotation == triplets[index + 1 : index + 4]).all()


@given(statuses)
def test_a_status_survives_the_round_trip(status):
    data = micron.encode_status(status)
    back = micron.decode_status(data)
    assert len(data) == 20 + 12 * status.version.value[1]
    assert back[:3] == status[:3]
    assert np.allclose(back[3:9], status[3:9], atol=1e-4)
    assert micron.encode_status(back) == data
    pose, axis = back.asap_from_tool, np.subtract(status.tip_mm, status.shaft_mm)
    assert np.allclose(pose.point(np.array([0, 0, micron.TIP_Z_MM])), status.tip_mm, atol=1e-3)
    assert np.allclose(pose.rotation[:, 2], axis / np.linalg.norm(axis), atol=1e-5)
    assert np.allclose(pose.rotation @ pose.rotation.T, np.eye(3), atol=1e-5)
    assert np.linalg.det(pose.rotation) > 0


@given(st.integers(0, 739), st.binary(min_size=1, max_size=8))
def test_a_corrupt_status_is_refused_or_finite(at, junk):
    data = bytearray(datagram(numbered()))
    data[at : at + len(junk)] = junk
    with contextlib.suppress(WireError):
        assert np.isfinite(np.concatenate(micron.decode_status(data)[3:])).all()


def test_a_malformed_status_is_refused():
    good = datagram(numbered())
    bad = [good[:size] for size in range(len(good))] + [good + b"\0"]
    bad += [datagram(numbered(), magic=123), datagram(numbered(), 1.3), datagram(numbered(64), 1.4)]
    changes = [(index, np.nan) for index in (0, 3, 7, 34, 45, 52)]
    for index, value in (*changes, (2, np.inf), (34, -1), (34, 4.5), (34, 1e30)):
        triplets = numbered()
        triplets[index, 0] = value
        bad.append(datagram(triplets))
    for data in bad:
        with pytest.raises(WireError):
            micron.decode_status(data)


@given(st.sampled_from(Mode), points, points, st.booleans())
def test_commands_round_trip_and_never_fire_the_laser(mode, goal, shaft, newer):
    both = mode is Mode.FOLLOW_TIP_AND_SHAFT
    command = Command(mode, goal, shaft if both else None)
    if both and not newer:
        with pytest.raises(LaserError):
            micron.encode_command(command)
        return
    data = micron.encode_command(command, newer_layout=newer)
    floats = np.frombuffer(data, ">f4")
    assert len(data) == 64 and not any(data[28 if both else 16 :])
    assert np.allclose(floats[:4], [*np.multiply(goal, 1000), mode])
    back = micron.decode_command(data, newer_layout=newer)
    assert back.mode is mode and np.allclose(back.goal_mm, goal)
    assert np.allclose(back.shaft_goal_mm, shaft) if both else back.shaft_goal_mm is None


@pytest.mark.parametrize(
    "command",
    [
        Command(Mode.FOLLOW_TIP, (0, math.nan, 0)),
        Command(Mode.FOLLOW_TIP, (1e36, 0, 0)),
        Command(Mode.FOLLOW_TIP, (0, 0, 0), (1, 1, 1)),
        Command(Mode.FOLLOW_TIP_AND_SHAFT, (0, 0, 0)),
        Command(Mode.FOLLOW_TIP_AND_SHAFT, (0, 0, 0), (math.inf, 0, 0)),
        Command(Mode.FOLLOW_TIP_AND_SHAFT, (0, 0, 0), (1, 1, 1, 1)),
        Command(2, (0, 0, 0)),
    ],
)
def test_a_bad_command_is_not_encoded(command):
    with pytest.raises(ValueError):
        micron.encode_command(command, newer_layout=True)


@pytest.mark.parametrize(
    ("index", "value", "newer", "error"),
    [
        (7, 1, True, LaserError),
        (7, math.nan, False, LaserError),
        (4, 1, False, LaserError),
        (5, 1, False, WireError),
        (15, 1, True, WireError),
        (0, math.inf, True, WireError),
        (3, 2, True, WireError),
        (3, 3, False, WireError),
    ],
)
def test_a_bad_command_is_not_decoded(index, value, newer, error):
    floats = np.zeros(16, ">f4")
    floats[index] = value
    with pytest.raises(WireError) as caught:
        micron.decode_command(floats.tobytes(), newer_layout=newer)
    assert caught.type is error


def test_the_real_trace_has_its_known_values(real_data):
    trace = micron.read_trace(real_data / TRACE)
    assert (trace.version, len(trace.flags), trace.cut_bytes) == (Version.V1_2, 4054, 0)
    assert trace.tip_mm[0] == pytest.approx((2.43954, -26.19677, -62.92323), abs=1e-5)
    assert trace.hand_mm[0] == pytest.approx((2.39311, -26.25757, -62.78273), abs=1e-5)
    assert trace.flags[0] == Flags.CANCELLATION | Flags.POSITION_VALID and trace.valid.all()
    assert np.linalg.norm(trace.goal_mm - trace.shaft_goal_mm, axis=1) == pytest.approx(20, 1e-4)


def test_real_poses_put_the_points_on_the_z_axis(real_data):
    on_axis = np.array([[0, 0, micron.TIP_Z_MM], [0, 0, micron.SHAFT_Z_MM]])
    for record in np.fromfile(real_data / TRACE, "<f4")[3:].reshape(-1, 60, 3)[::100]:
        status = micron.decode_status(datagram(record))
        assert np.allclose(status.asap_from_tool.point(on_axis), status[3:5], 0, 1e-4)
        assert np.allclose(status.asap_from_handle.point(on_axis), status[5:7], 0, 1e-4)


def test_a_cut_record_is_left_out_and_said(tmp_path):
    trace = micron.read_trace(trace_file(tmp_path, [numbered()] * 2, tail=b"12345"))
    assert (trace.tip_mm.shape, trace.cut_bytes) == ((2, 3), 5)


def test_only_a_record_with_lost_tracking_may_hold_nan(tmp_path):
    records = np.array([numbered()] * 2)
    records[1, 0], records[1, 34] = np.nan, 1
    assert micron.read_trace(trace_file(tmp_path, records)).valid.tolist() == [True, False]
    for flags in (5, np.nan):
        records[1, 34] = flags
        with pytest.raises(InputError, match="record 1 of 2 is damaged"):
            micron.read_trace(trace_file(tmp_path, records))


def test_a_bad_trace_gives_one_error(tmp_path):
    (tmp_path / "empty").touch()
    (tmp_path / "big-endian").write_bytes(datagram(numbered()))
    header_only = trace_file(tmp_path, np.zeros((0, 60, 3)))
    for name in ("empty", "big-endian", "missing", ".", header_only):
        with pytest.raises(InputError, match=tmp_path.name):
            micron.read_trace(tmp_path / name)
