"""Coverage-guided fuzzing of the wire codecs. It needs atheris, and pytest does not collect it.

python tests/fuzz/fuzz_wire.py igtl -max_total_time=40
python tests/fuzz/fuzz_wire.py micron -max_total_time=40
"""

import contextlib
import dataclasses
import struct
import sys
import tempfile
import warnings
from pathlib import Path

import atheris
import numpy as np
from fastcrc import crc64

with atheris.instrument_imports(include=["simbench.formats"]):
    from simbench.formats import igtl, micron
    from simbench.formats.wire import WireError
from simbench.geometry.transforms import Transform

POSE = Transform(np.eye(3), np.ones(3))
MARK = igtl.StringMessage("mark", "still in step")
MESSAGES = [
    igtl.TransformMessage("x", POSE),
    igtl.PositionMessage("x", (1, 2, 3), (0, 0, 0, 1)),
    igtl.TrackingMessage("x", (igtl.Tool("a", POSE),)),
    igtl.ImageMessage("x", np.ones((2, 2, 2), ">u2"), np.eye(3)),
    igtl.SensorMessage("x", (1.0, 2.0)),
    *(kind("x") for kind in (igtl.StartTracking, igtl.StopTracking, igtl.TrackingReply)),
    igtl.StatusMessage("x", text="fine"),
    MARK,
]


def igtl_seeds():
    for message in MESSAGES:
        yield b"\7" + igtl.encode(message)
        yield b"\7" + igtl.encode(dataclasses.replace(message, metadata={"a": "b"}))


def decode_in_pieces(stream, size):
    decoder = igtl.Decoder(max_image_bytes=2**20)
    found = [m for at in range(0, len(stream), size) for m in decoder.feed(stream[at : at + size])]
    return found, decoder


def fuzz_igtl(data):
    if len(data) < 59:
        return
    size, stream = 16 + data[0], data[1:]
    assert decode_in_pieces(stream, size)[1].counts == decode_in_pieces(stream, 2**20)[1].counts
    # No mutation finds a CRC, so mend it and the length to reach the content.
    body = stream[58:]
    mended = stream[:42] + struct.pack(">QQ", len(body), crc64.ecma_182(body)) + body
    found, decoder = decode_in_pieces(mended + igtl.encode(MARK), size)
    assert decoder.broken or found.pop() == MARK
    for message in found:
        if isinstance(message, igtl.TransformMessage | igtl.PositionMessage):
            assert abs(np.linalg.det(message.transform.rotation) - 1) < 0.01
            assert np.isfinite(message.transform.translation_mm).all()
        with contextlib.suppress(WireError):
            (again,) = igtl.Decoder().feed(igtl.encode(message))
            assert (again.device, again.time_ns) == (message.device, message.time_ns)


def micron_seeds():
    for version in micron.Version:
        points = [(1, 2, 3), (1, 2, 23)] * 3
        yield micron.encode_status(micron.Status(version, 1, micron.Flags(5), *points))
    yield micron.encode_command(micron.Command(micron.Mode.FOLLOW_TIP, (1, 2, 3)))


def fuzz_micron(data):
    for newer in (False, True):
        try:
            command = micron.decode_command(data, newer_layout=newer)
        except WireError:
            continue
        again = micron.encode_command(command, newer_layout=newer)
        assert micron.decode_command(again, newer_layout=newer) == command
        assert not any(again[28 if newer else 16 :])
    try:
        status = micron.decode_status(data)
    except WireError:
        return
    assert np.isfinite(np.concatenate(status[3:])).all()
    assert micron.decode_status(micron.encode_status(status)) == status


if __name__ == "__main__":
    warnings.simplefilter("error")
    targets = {"igtl": (igtl_seeds, fuzz_igtl), "micron": (micron_seeds, fuzz_micron)}
    seeds, target = targets[sys.argv[1]]
    corpus = Path(tempfile.mkdtemp(prefix="fuzz-wire-"))  # kept, with any input that fails
    for index, seed in enumerate(seeds()):
        (corpus / str(index)).write_bytes(seed)
    atheris.Setup([sys.argv[0], str(corpus), f"-artifact_prefix={corpus}/", *sys.argv[2:]], target)
    atheris.Fuzz()
