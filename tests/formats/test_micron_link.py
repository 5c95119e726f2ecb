import select
import socket
import struct
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from simbench.api.errors import InputError
from simbench.formats import micron
from simbench.formats.micron import Command, Flags, Mode, Status, Version
from simbench.formats.micron_link import DeviceLink, HostLink
from simbench.formats.sequence import SequenceFilter
from simbench.formats.wire import LOOPBACK, WireError

MS = 1_000_000
FOLLOW = Command(Mode.FOLLOW_TIP, (1.0, 2.0, 3.0))


def status(sequence):
    return Status(Version.V1_3, sequence, Flags.POSITION_VALID, *[(1, 2, 3), (1, 2, 23)] * 3)


def udp(host=LOOPBACK):
    opened = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    opened.bind((host, 0))
    return opened


@pytest.fixture
def ends():
    with (
        udp() as placeholder,
        HostLink(LOOPBACK, status_port=0, command_port=placeholder.getsockname()[1]) as host,
        DeviceLink(LOOPBACK, status_port=host.address[1], command_port=0) as device,
    ):
        host.peer = device.address
        yield host, device


def newest(link, total):
    """The last thing received, once the link has seen `total` datagrams in all."""
    last, c = None, link.counts
    while c.received + c.foreign + c.malformed + c.out_of_order + c.laser < total:
        assert select.select([link], [], [], 30)[0]
        last = link.receive() or last
    return last


def passed(numbers):
    """The numbers that pass, when they come a millisecond apart. None is a silent millisecond."""
    sequence = SequenceFilter()
    timed = [(n % 2**32, index * MS) for index, n in enumerate(numbers) if n is not None]
    return [n for n, at in timed if sequence.is_new(n, at)], sequence.lost, sequence.restarts


def test_the_count_wraps():
    assert passed([-2, -1, 1, 0, -1, 2]) == ([2**32 - 2, 2**32 - 1, 1, 2], 1, 0)


def test_a_long_loss_is_counted_once_three_datagrams_confirm_it():
    assert passed([1, *[None] * 99, 101, 102, 103, 104]) == ([1, 103, 104], 101, 0)


@pytest.mark.parametrize("before", [5000, 3_000_000_000])
def test_a_restarted_peer_is_followed_and_its_old_datagrams_are_not(before):
    numbers = [before, *[None] * 500, *range(60), before + 1, before + 2, before + 3, 60]
    assert passed(numbers) == ([before, *range(50, 61)], 0, 1)


def test_a_late_burst_is_no_restart_even_in_silence():
    assert passed([1000, *[None] * 500, *range(960, 1000), 1001]) == ([1000, 1001], 0, 0)


def test_one_datagram_repeated_is_no_restart():
    assert passed([1000, *[5] * 500]) == ([1000], 0, 0)


def test_a_delayed_copy_of_the_stream_never_passes():
    mixed = [n for live in range(1000, 1300) for n in (live, live - 500)]
    assert passed(mixed) == (list(range(1000, 1300)), 0, 0)


@given(st.integers(0, 2**32 - 1), st.integers(17, 2**32), st.integers(0, 300))
def test_a_single_stray_never_passes_or_blocks(start, offset, silence):
    numbers = [start, *[None] * silence, start + offset, start + 1]
    assert passed(numbers) == ([start, (start + 1) % 2**32], 0, 0)


def test_both_ends_talk(ends):
    host, device = ends
    assert host.receive() is None and device.receive() is None and host.arrived_ns is None
    assert device.send(status(1)) and host.send(FOLLOW._replace(mode=Mode.NORMAL))
    assert host.send(FOLLOW)
    assert newest(host, 1)[:9] == status(1)[:9]
    assert newest(device, 2) == FOLLOW


def test_lost_repeated_and_reordered_datagrams_leave_the_newest(ends):
    host, device = ends
    for sequence in (10, 11, 11, 14, 12, 15, 9_999_999, 3):
        device.send(status(sequence))
    assert newest(host, 8).sequence == 15
    assert (host.counts.received, host.counts.out_of_order, host.counts.lost) == (4, 4, 2)
    assert host.receive() is None


def test_split_padded_and_foreign_datagrams_are_dropped(ends):
    host, device = ends
    data = micron.encode_status(status(1))
    with udp() as near, udp("127.0.0.2") as foreign:
        for bad in (data[:400], data[400:], data + b"\0", data * 5, b""):
            near.sendto(bad, host.address)
        foreign.sendto(data, host.address)
        foreign.sendto(micron.encode_command(FOLLOW), device.address)
        near.sendto(struct.pack(">8f32x", 0, 0, 0, 1, 0, 0, 0, 1), device.address)
        near.sendto(b"short", device.address)
    assert newest(host, 6) is None and newest(device, 3) is None
    assert (host.counts.malformed, host.counts.foreign) == (5, 1)
    assert (device.counts.malformed, device.counts.foreign, device.counts.laser) == (1, 1, 1)


def test_the_link_follows_a_restarted_device(ends):
    host, device = ends
    device.send(status(1_000_000))
    newest(host, 1)
    with DeviceLink(LOOPBACK, status_port=host.address[1], command_port=0) as restarted:
        for sequence in range(100):
            restarted.send(status(sequence))
            if found := newest(host, sequence + 2):
                break
            time.sleep(0.002)
    assert found.sequence >= 7 and host.counts.restarts == 1


def test_arrival_is_when_the_datagram_came_and_not_when_it_was_read(ends):
    host, device = ends
    # The kernel starts stamping a moment after the first socket asks it to.
    for sequence in range(200):
        device.send(status(sequence))
        select.select([host], [], [], 30)
        time.sleep(0.005)
        read_ns = time.monotonic_ns()
        if host.receive_all()[-1][1] < read_ns:
            return
    pytest.fail("every arrival time was the time of reading")


def test_a_shaft_goal_is_not_sent_to_an_older_controller(ends):
    host, _ = ends
    with pytest.raises(WireError):
        host.send(Command(Mode.FOLLOW_TIP_AND_SHAFT, (0, 0, 0), (1, 1, 1)))
    assert host.counts.sent == 0


def test_a_port_in_use_is_one_error(ends):
    host, device = ends
    with pytest.raises(InputError, match="cannot bind UDP"):
        HostLink(LOOPBACK, status_port=host.address[1], command_port=device.address[1])


@pytest.mark.parametrize(("host", "port"), [("", 1), ("0.0.0.0", 1), (LOOPBACK, 0), (LOOPBACK, -1)])
def test_a_peer_must_be_named_before_any_socket_opens(monkeypatch, host, port):
    monkeypatch.setattr(socket, "socket", None)
    with pytest.raises(InputError):
        HostLink(host, status_port=0, command_port=port)
