import dataclasses
import json
import struct
import tracemalloc

import numpy as np
import pytest
from fastcrc import crc64
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy.spatial.transform import Rotation

from simbench.formats import igtl
from simbench.formats.wire import WireError
from simbench.geometry.transforms import Transform

MARK = igtl.StringMessage("mark", "still in step")
IDENTITY = (1, 0, 0, 0, 1, 0, 0, 0, 1, 0, 0, 0)
SCALARS = {2: "i1", 3: "u1", 4: "i2", 5: "u2", 6: "i4", 7: "u4", 10: "f4", 11: "f8"}

names = st.text(st.characters(codec="utf-8", min_codepoint=1), max_size=5)
numbers = st.floats(-1000, 1000, width=32)
triples = st.tuples(numbers, numbers, numbers)
turns = triples.map(Rotation.from_rotvec)
transforms = st.builds(Transform, turns.map(Rotation.as_matrix), triples.map(np.array))
dtypes = st.sampled_from([order + name for order in "<>" for name in SCALARS.values()])
pixels = arrays(dtypes, array_shapes(min_dims=3, max_dims=4, min_side=2, max_side=4))
CONTENTS = {
    igtl.TransformMessage: [transforms],
    igtl.PositionMessage: [triples, st.none() | turns.map(lambda turn: tuple(turn.as_quat()))],
    igtl.TrackingMessage: [
        st.lists(st.builds(igtl.Tool, names, transforms, st.integers(1, 4)), max_size=3).map(tuple)
    ],
    igtl.StartTracking: [st.integers(0, 2**32 - 1), names],
    igtl.StopTracking: [],
    igtl.TrackingReply: [st.booleans()],
    igtl.StatusMessage: [st.integers(0, 19), st.integers(-(2**63), 2**63 - 1), names, names],
    igtl.StringMessage: [st.text(max_size=30)],
    igtl.SensorMessage: [st.lists(numbers, max_size=6).map(tuple), st.integers(0, 2**64 - 1)],
    igtl.ImageMessage: [
        pixels,
        turns.map(Rotation.as_matrix),
        triples.map(np.array),
        st.sampled_from(["RAS", "LPS"]),
    ],
}
times = st.none() | st.integers(0, 2**32 * 10**9 - 1)
metadata = st.just({}) | st.dictionaries(names, names, max_size=2)
messages = st.one_of(
    st.builds(kind, names, *content, time_ns=times, metadata=metadata)
    for kind, content in CONTENTS.items()
)


def same(a, b):
    if dataclasses.is_dataclass(a):
        return type(a) is type(b) and same(tuple(vars(a).values()), tuple(vars(b).values()))
    if isinstance(a, tuple | list):
        return len(a) == len(b) and all(map(same, a, b))
    if isinstance(a, np.ndarray) and a.ndim > 2:
        return a.dtype.str[1:] == b.dtype.str[1:] and np.array_equal(a, b, equal_nan=True)
    return np.allclose(a, b, atol=1e-4) if isinstance(a, float | np.ndarray) else a == b


def framed(kind, body, version=1, size=None):
    size = len(body) if size is None else size
    return struct.pack(">H12s20sQQQ", version, kind, b"x", 0, size, crc64.ecma_182(body)) + body


def floats(*values):
    return struct.pack(f">{len(values)}f", *values)


def image_body(data, scalar=3, order=2, whole=(2, 1, 1), start=(0, 0, 0), size=None, **changes):
    fields = {"version": 1, "components": 1, "frame": 1, "geometry": IDENTITY} | changes
    kind = fields["version"], fields["components"], scalar, order, fields["frame"]
    return (
        struct.pack(">H4B3H12f6H", *kind, *whole, *fields["geometry"], *start, *size or whole)
        + data
    )


def one(data):
    (message,) = igtl.Decoder().feed(data)
    return message


@given(st.lists(messages, max_size=4), st.sampled_from([1, 2]), st.lists(st.integers(0, 700)))
def test_messages_survive_any_split(sent, version, cuts):
    data = b"".join(framed(b"POINT", b"abc") + igtl.encode(each, version) for each in sent)
    decoder, edges = igtl.Decoder(), [0, *sorted(cuts), None]
    pieces = (data[edges[k] : edges[k + 1]] for k in range(len(edges) - 1))
    assert same(sent, [message for piece in pieces for message in decoder.feed(piece)])
    assert decoder.counts == igtl.Counts(received=len(sent), unknown=len(sent))
    assert not decoder.inside_message


@given(messages, st.integers(0, 10_000), st.integers(1, 255))
def test_a_changed_body_or_crc_drops_only_that_message(message, at, flip):
    data, decoder = bytearray(igtl.encode(message)), igtl.Decoder()
    data[50 + at % (len(data) - 50)] ^= flip
    assert decoder.feed(data + igtl.encode(MARK)) == [MARK]
    assert decoder.counts.bad_crc == 1


@given(messages, st.integers(0, 300), st.integers(0, 8), st.binary(max_size=8))
def test_a_wrong_body_under_a_right_crc_never_raises_or_loses_step(message, at, cut, junk):
    data = igtl.encode(message)
    body = bytearray(data[58:])
    at %= len(body) + 1
    body[at : at + cut] = junk
    decoder = igtl.Decoder()
    assert decoder.feed(framed(message.TYPE, body, data[1]) + igtl.encode(MARK))[-1] == MARK
    assert decoder.counts.received + decoder.counts.malformed == 2


@given(st.integers(0, 57), st.integers(1, 255))
def test_a_changed_header_never_changes_the_content(at, flip):
    data = bytearray(igtl.encode(MARK) * 3)
    data[at] ^= flip
    assert all(message.text == MARK.text for message in igtl.Decoder().feed(data))


@pytest.mark.parametrize("time_ns", [None, 0, 1, 999_999_999, 1_700_000_000_123_456_789])
def test_time_is_exact_and_zero_is_not_none(time_ns):
    assert one(igtl.encode(igtl.StopTracking("x", time_ns=time_ns))).time_ns == time_ns


def test_the_captures_have_their_known_values(real_data):
    captures = json.loads((real_data / "openigtlink/messages.json").read_text())
    data = {name: bytes.fromhex(capture["hex"]) for name, capture in captures.items()}
    first, second = one(data["TRANSFORM"]), one(data["TRANSFORM_header2"])
    assert first.device == "Tracker" and first.transform.translation_mm.tolist() == [50, 0, 50]
    assert first.transform.rotation[:, 0].tolist() == [-1, 0, 0]
    pose = Transform(np.eye(3), np.array([1, 2, 3]))
    stamp = {"time_ns": 1_700_000_000_500_000_000, "metadata": {"a": "b"}}
    assert same(second, igtl.TransformMessage("Tip", pose, **stamp))
    position = igtl.PositionMessage("Tracker", (50, 0, 50), (0.0, 0.6666667, 0.5773503, 0.0))
    assert same(one(data["POSITION"]), position)
    assert np.allclose(position.transform.rotation, first.transform.rotation, atol=1e-6)
    text = "This is a test to send status message."
    assert one(data["STATUS"]) == igtl.StatusMessage("Device", 1, 128, "OK!", text)
    assert one(data["STT_TDATA"]) == igtl.StartTracking("TDataClient", 50, "Patient")
    for name, capture in data.items():
        again = igtl.encode(one(capture))
        # Bytes 38 to 42 count quarters of a nanosecond.
        assert again[:41] + again[42:] == capture[:41] + capture[42:], name


@given(turns)
def test_a_position_without_w_gets_it_back(turn):
    message = one(framed(b"POSITION", floats(1, 2, 3, *turn.as_quat(canonical=True)[:3])))
    assert np.allclose(message.transform.rotation, turn.as_matrix(), atol=2e-3)
    assert one(framed(b"POSITION", floats(1, 2, 3))).quaternion_xyzw is None


def test_metadata_disowns_a_pose_and_is_never_left_off():
    pose = Transform(np.eye(3), np.zeros(3))
    hidden = igtl.TransformMessage("x", pose, metadata={"TransformStatus": "MISSING"})
    assert not one(igtl.encode(hidden, version=1)).valid
    assert igtl.encode(MARK)[:2] == b"\0\1" and one(igtl.encode(MARK)).valid
    tools = (igtl.Tool("a", pose), igtl.Tool("b", pose))
    frame = one(igtl.encode(igtl.TrackingMessage("x", tools, metadata={"bStatus": "MISSING"})))
    assert frame.find("a") and not frame.find("b") and not frame.find("c")


def test_a_longer_extended_header_is_stepped_over():
    body = struct.pack(">HHII4x", 16, 0, 0, 9) + floats(1, 2, 3)
    assert one(framed(b"POSITION", body, 2)).position_mm == (1, 2, 3)


def test_a_sub_volume_is_placed_from_the_centre_of_the_whole():
    geometry = (0, 2, 0, 3, 0, 0, 0, 0, 4, 100, 200, 300)
    where = {"whole": (11, 21, 31), "start": (1, 2, 3), "size": (3, 2, 1), "geometry": geometry}
    data = framed(b"IMAGE", image_body(bytes(range(12)), components=2, frame=2, **where))
    image = one(data)
    assert (image.pixels == np.arange(12).reshape(1, 2, 3, 2)).all()
    assert (image.start, image.whole_shape, image.frame) == ((3, 2, 1), (31, 21, 11), "LPS")
    assert image.spacing_mm.tolist() == [4, 3, 2] and image.centre_mm.tolist() == [100, 200, 300]
    assert image.origin_mm.tolist() == [70, 190, 240]
    assert igtl.encode(image) == data


@pytest.mark.parametrize("scalar", SCALARS)
def test_every_scalar_type_in_both_byte_orders(scalar):
    for order, mark in ((1, ">"), (2, "<")):
        data = np.array([1, 100], mark + SCALARS[scalar]).tobytes()
        found = one(framed(b"IMAGE", image_body(data, scalar, order))).pixels
        assert found.dtype == np.dtype(SCALARS[scalar]) and found.tolist() == [[[1, 100]]]


@pytest.mark.parametrize("side", [4, 300])
@pytest.mark.parametrize("version", [1, 2])
def test_pixels_outlive_later_messages(side, version):
    frames = np.random.default_rng(0).random((3, side, side)).transpose(0, 2, 1)
    decoder = igtl.Decoder()
    sent = [igtl.encode(igtl.ImageMessage("x", each, np.eye(3)), version) for each in frames]
    found = [decoder.feed(data)[0].pixels for data in sent]
    assert np.array_equal(np.concatenate(found), frames)
    assert all(each.flags.aligned and not each.flags.writeable for each in found)


MALFORMED = {
    "short transform": framed(b"TRANSFORM", floats(*IDENTITY[:11])),
    "long transform": framed(b"TRANSFORM", floats(*IDENTITY, 0)),
    "nan": framed(b"TRANSFORM", floats(*IDENTITY[:11], np.nan)),
    "zeros": framed(b"TRANSFORM", bytes(48)),
    "scaled": framed(b"TRANSFORM", floats(*np.multiply(IDENTITY, 1.01))),
    "mirrored": framed(b"TRANSFORM", floats(-1, *IDENTITY[1:])),
    "sheared": framed(b"TRANSFORM", floats(1, 0, 0, 0.1, 0.995, 0, 0, 0, 0.995, 0, 0, 0)),
    "position size": framed(b"POSITION", bytes(16)),
    "zero quaternion": framed(b"POSITION", bytes(28)),
    "long quaternion": framed(b"POSITION", floats(0, 0, 0, 0.8, 0.8, 0)),
    "infinite position": framed(b"POSITION", floats(np.inf, 0, 0)),
    "cut tool": framed(b"TDATA", bytes(22) + floats(*IDENTITY) + b"\0"),
    "flat tool": framed(b"TDATA", bytes(70)),
    "stop with a body": framed(b"STP_TDATA", b"\0"),
    "short status": framed(b"STATUS", bytes(29)),
    "string length": framed(b"STRING", b"\0\3\0\5abc"),
    "string bytes": framed(b"STRING", b"\0\x6a\0\1\xff"),
    "character set": framed(b"STRING", b"\3\xf7\0\2ab"),
    "sensor count": framed(b"SENSOR", struct.pack(">BBQd", 2, 0, 0, 1)),
    "sensor nan": framed(b"SENSOR", struct.pack(">BBQd", 1, 0, 0, np.nan)),
    "few pixels": framed(b"IMAGE", image_body(b"a")),
    "claimed pixels": framed(b"IMAGE", image_body(b"ab", whole=(65535,) * 3)),
    "no pixels": framed(b"IMAGE", image_body(b"", whole=(0, 1, 1))),
    "outside": framed(b"IMAGE", image_body(b"ab", start=(1, 0, 0))),
    "scalar": framed(b"IMAGE", image_body(b"ab", scalar=9)),
    "frame": framed(b"IMAGE", image_body(b"ab", frame=0)),
    "no spacing": framed(b"IMAGE", image_body(b"ab", geometry=(0,) * 12)),
    "metadata size": framed(b"POSITION", struct.pack(">HHII", 12, 2, 99, 0) + bytes(14), 2),
    "metadata count": framed(b"POSITION", struct.pack(">HHII12xH", 12, 2, 0, 0, 1), 2),
    "extended size": framed(b"POSITION", bytes(12), 2),
}


@pytest.mark.parametrize("name", MALFORMED)
def test_malformed_content_is_dropped_in_step(name):
    decoder = igtl.Decoder()
    assert decoder.feed(MALFORMED[name] + igtl.encode(MARK)) == [MARK]
    assert decoder.counts.malformed == 1 and decoder.counts.last_problem


def test_a_large_unknown_type_and_an_unknown_version_are_skipped_whole():
    decoder, inner = igtl.Decoder(), igtl.encode(igtl.StopTracking("inside"))
    data = framed(b"VIDEO", inner * 5000) + framed(b"STRING", inner, version=3)
    assert decoder.feed(data + igtl.encode(MARK)) == [MARK] and decoder.counts.unknown == 2


@pytest.mark.parametrize(
    "data",
    [
        framed(b"IMAGE", b"", size=igtl.MAX_IMAGE_BYTES + 1),
        framed(b"TRANSFORM", b"", size=2**21),
        framed(b"VIDEO", b"", size=2**64 - 1),
        b"GET / HTTP/1.1\r\n" * 4,
        bytes(58),
    ],
    ids=["image", "transform", "unknown", "http", "zeros"],
)
def test_a_hopeless_stream_is_given_up_without_allocating(data):
    decoder = igtl.Decoder()
    tracemalloc.start()
    found = decoder.feed(igtl.encode(MARK) + data) + decoder.feed(igtl.encode(MARK))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found == [MARK] and decoder.broken and decoder.counts.broken == 1 and peak < 2**20


def test_a_full_cube_is_within_the_limit():
    decoder = igtl.Decoder()
    decoder.feed(framed(b"IMAGE", b"", size=72 + 128 * 1024 * 512))
    assert decoder.inside_message and not decoder.broken


@pytest.mark.parametrize(
    "message",
    [
        igtl.StopTracking("a name of 21 letters."),
        igtl.StopTracking("x", time_ns=-1),
        igtl.StringMessage("x", "a" * 2**16),
        igtl.SensorMessage("x", (np.nan,)),
        igtl.SensorMessage("x", (0.0,) * 256),
        igtl.PositionMessage("x", (1e39, 0, 0)),
        igtl.TransformMessage("x", Transform(2 * np.eye(3), np.zeros(3))),
        igtl.TransformMessage("x", Transform(np.eye(3), np.array([0, np.nan, 0]))),
        igtl.ImageMessage("x", np.zeros((2, 2), np.int64), np.eye(3)),
        igtl.ImageMessage("x", np.zeros((1, 2**16), np.uint8), np.eye(3)),
        igtl.ImageMessage("x", np.zeros((2, 2), np.uint8), np.ones(3)),
    ],
)
def test_what_the_protocol_cannot_carry_is_not_encoded(message):
    with pytest.raises(WireError):
        igtl.encode(message)
