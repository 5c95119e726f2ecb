"""The wire formats on loopback, each sender in a process of its own. Run it on a quiet machine."""

import contextlib
import importlib.util
import multiprocessing
import socket
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from simbench.formats import igtl, micron
from simbench.formats.wire import LOOPBACK
from simbench.geometry.transforms import Transform
from simbench.tools.benchmarks.figure import Figure, Progress, median_ms

# What is sent, how many we time, and how many of pyigtl's.
_IMAGES = (
    ("1024x512 B-scans", (1, 1024, 512), 2000, 200),
    ("128x1024x512 cubes", (128, 1024, 512), 20, 3),
)
_POSES = 5000
_POSE_PERIOD_NS = 1_000_000
_PATIENCE_S = 60


def measure(progress: Progress) -> Iterator[Figure]:
    parts = (_micron, _poses, _images)
    for done, part in enumerate(parts):
        progress("wire", done, len(parts))
        yield from part()


def _micron() -> Iterator[Figure]:
    tip, shaft = (1.0, 2.0, 3.0), (1.0, 2.0, -17.0)
    status = micron.Status(
        micron.Version.V1_3, 0, micron.Flags.POSITION_VALID, tip, shaft, tip, shaft, tip, shaft
    )
    datagram = micron.encode_status(status)

    def thousand_cycles() -> None:
        for _ in range(1000):
            hand_mm = micron.decode_status(datagram).hand_mm
            micron.encode_command(micron.Command(micron.Mode.FOLLOW_TIP, hand_mm))

    yield Figure("Micron: decode a status, encode a command", median_ms(thousand_cycles, 20), "µs")


@contextlib.contextmanager
def _sender(send: Callable[..., None], *arguments: Any) -> Iterator[None]:
    process = multiprocessing.get_context("spawn").Process(target=send, args=arguments)
    process.start()
    try:
        yield
    finally:
        process.kill()
        process.join()


def _arrivals(send: Callable[..., None], *arguments: Any) -> Iterator[tuple[int | None, int]]:
    """Each message's stamp and arrival time, until the sender hangs up."""
    with igtl.Server(0) as server, _sender(send, server.address[1], *arguments):
        deadline = time.monotonic() + _PATIENCE_S
        while (server.connected or not server.counts.connections) and time.monotonic() < deadline:
            for message in server.poll(1):
                yield message.time_ns, time.monotonic_ns()


@contextlib.contextmanager
def _client(port: int) -> Iterator[igtl.Client]:
    with igtl.Client(LOOPBACK, port) as client:
        client.poll(_PATIENCE_S)
        yield client
        _flush(client)


def _flush(link: igtl.Link) -> None:
    while link.queued:
        link.poll(1)


def _send_poses(port: int) -> None:
    pose = Transform(np.eye(3), np.zeros(3))
    with _client(port) as client:
        start_ns = time.monotonic_ns()
        for index in range(_POSES):
            time.sleep(max(start_ns + index * _POSE_PERIOD_NS - time.monotonic_ns(), 0) / 1e9)
            client.send(igtl.TransformMessage("tip", pose, time_ns=time.monotonic_ns()))


def _poses() -> Iterator[Figure]:
    delays_ms = [(arrived - sent) / 1e6 for sent, arrived in _arrivals(_send_poses) if sent]
    # A count, since a share would round one lost message away.
    yield Figure(f"poses lost, of {_POSES} at 1 kHz", _POSES - len(delays_ms), at_most=0)
    for rank in (50, 99):
        delay_ms = np.percentile(delays_ms, rank) if delays_ms else None
        yield Figure(f"a pose, send to receive, p{rank}", delay_ms, "ms")


def _pixels(shape: tuple[int, ...]) -> np.ndarray:
    return np.random.default_rng(0).integers(0, 256, shape, np.uint8)


def _send_images(port: int, shape: tuple[int, ...], count: int) -> None:
    image = igtl.ImageMessage("oct", _pixels(shape), np.eye(3))
    with _client(port) as client:
        for _ in range(count):
            client.send(image)
            _flush(client)


def _send_pyigtl_images(port: int, shape: tuple[int, ...], count: int) -> None:
    image = importlib.import_module("pyigtl").ImageMessage(_pixels(shape), device_name="oct")
    with socket.create_connection((LOOPBACK, port)) as connection:
        for _ in range(count):
            connection.sendall(image.pack())


def _pyigtl_arrivals_ns(shape: tuple[int, ...], count: int) -> list[int]:
    """Its own packing and receiving, without its threads, whose sleeps would flatter us."""
    receiver, times_ns = importlib.import_module("pyigtl.comm").OpenIGTLinkBase(), []
    with (
        socket.create_server((LOOPBACK, 0)) as listener,
        _sender(_send_pyigtl_images, listener.getsockname()[1], shape, count),
    ):
        listener.settimeout(_PATIENCE_S)
        with listener.accept()[0] as connection:
            while receiver._receive_message_from_socket(connection):
                times_ns.append(time.monotonic_ns())
    return times_ns


def _gb_s(times_ns: list[int], shape: tuple[int, ...], count: int) -> float:
    """From the first arrival to the last. Not a number unless every image came."""
    if len(times_ns) != count:
        return np.nan
    return float(np.prod(shape)) * (count - 1) / (times_ns[-1] - times_ns[0])


def _images() -> Iterator[Figure]:
    for name, shape, count, their_count in _IMAGES:
        ours = _gb_s([at for _, at in _arrivals(_send_images, shape, count)], shape, count)
        yield Figure(f"{name}, CRC checked", ours, "GB/s", at_least=1)
        if importlib.util.find_spec("pyigtl") is None:
            yield Figure(f"{name}, over pyigtl's rate (skipped: pyigtl is not installed)", None)
            continue
        theirs = _gb_s(_pyigtl_arrivals_ns(shape, their_count), shape, their_count)
        yield Figure(f"{name}, over pyigtl's rate", ours / theirs, "x", at_least=2)
