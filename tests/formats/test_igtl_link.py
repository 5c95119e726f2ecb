import contextlib
import select
import socket
import struct
import threading
import time

import numpy as np
import pytest

from simbench.api.errors import InputError
from simbench.formats import igtl
from simbench.formats.igtl.outbox import Outbox
from simbench.formats.wire import LOOPBACK

PATIENT = igtl.Options(dead_after_s=600)


def say(text):
    return igtl.StringMessage("test", str(text))


def picture(index):
    return igtl.ImageMessage("oct", np.full((4, 512, 512), index, np.uint8), np.eye(3))


def pump(done, *links):
    """Poll them all until `done(messages)`. Returns what the first received."""
    messages, deadline = [], time.monotonic() + 60
    while not done(messages):
        assert time.monotonic() < deadline
        select.select(links, [], [], 0.01)
        messages += links[0].poll()
        for other in links[1:]:
            other.poll()
    return messages


@pytest.fixture
def server():
    with igtl.Server(0, options=PATIENT) as link:
        yield link


@pytest.fixture
def client(server):
    with igtl.Client(*server.address, options=PATIENT) as link:
        pump(lambda _: server.connected and link.connected, server, link)
        yield link


def raw_peer(server, source=LOOPBACK):
    seen = server.counts.connections + server.counts.refused
    peer = socket.create_connection(server.address, 60, (source, 0))
    pump(lambda _: server.counts.connections + server.counts.refused > seen, server)
    return peer


def test_both_ends_talk(server, client):
    assert server.address[0] == LOOPBACK and server.poll(0.001) == []
    assert client.send(say("up")) and server.send(say("down"))
    assert select.select([server], [], [], 60)[0]
    assert server.poll(60) == [say("up")] and client.poll(float("inf")) == [say("down")]


def test_every_message_arrives_in_order_around_large_images(server, client):
    for index in range(900):
        client.send(picture(index // 100) if index % 100 == 0 else say(index))
    found = pump(lambda messages: len(messages) == 900, server, client)
    for index, message in enumerate(found):
        assert message == say(index) if index % 100 else (message.pixels == index // 100).all()
    assert (client.counts.sent, client.counts.unsent, client.queued) == (900, 0, 0)


def test_threads_can_send_while_another_polls(server, client):
    def send_all():
        for index in range(100):
            client.send(say(index) if index % 20 else picture(index))

    threads = [threading.Thread(target=send_all) for _ in range(3)]
    for thread in threads:
        thread.start()
    pump(lambda messages: len(messages) == 300, server, client)
    for thread in threads:
        thread.join()
    assert server.counts == igtl.Counts(received=300, connections=1)


def test_a_message_in_single_bytes_arrives_once(server):
    with raw_peer(server) as peer:
        peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        data = igtl.encode(say("split"))
        for byte in data[:-1]:
            peer.sendall(bytes([byte]))
            assert server.poll() == []
        peer.sendall(data[-1:])
        assert server.poll(60) == [say("split")]


@pytest.mark.parametrize("limit", [{"queue_messages": 3}, {"queue_bytes": 3 * 2**20}])
def test_a_slow_peer_loses_whole_old_messages_and_gets_the_newest(server, limit):
    with igtl.Client(*server.address, options=igtl.Options(dead_after_s=600, **limit)) as client:
        pump(lambda _: client.connected, client)
        assert all(client.send(picture(index)) for index in range(60))
        client.send(say("stop"))
        assert client.queued <= 4 and client.counts.unsent > 0
        *images, _ = pump(lambda messages: say("stop") in messages, server, client)
    indices = [image.pixels[0, 0, 0] for image in images]
    assert indices == sorted(set(indices)) and len(images) + client.counts.unsent == 60
    assert server.counts.bad_crc == server.counts.broken == 0


def test_a_new_peer_gets_nothing_from_the_old_connection(server):
    with raw_peer(server) as old:
        old.sendall(igtl.encode(say("whole")) + igtl.encode(say("half"))[:60])
        assert server.poll(60) == [say("whole")]
        while server.queued < 2:
            server.send(picture(0))
        server.send(say("move"))
    assert pump(lambda _: not server.connected, server) == []
    assert not server.send(say("move")) and (server.queued, server.counts.cut) == (0, 1)
    with raw_peer(server) as new:
        new.sendall(igtl.encode(say("hello")))
        assert server.poll(60) == [say("hello")]
        server.send(say("fresh"))
        assert igtl.Decoder().feed(new.recv(1000)) == [say("fresh")]


def test_a_client_waits_for_its_server_and_follows_a_restart():
    with socket.socket() as holder:  # keeps the port ours while no server listens on it
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind((LOOPBACK, 0))
        with igtl.Client(*holder.getsockname()) as client:
            for life in (1, 2):
                pump(lambda _: not client.connected and client.counts.last_problem, client)
                assert not client.send(say("stale"))
                with igtl.Server(holder.getsockname()[1]) as server:
                    pump(lambda _: client.connected, server, client)
                    client.send(say(life))
                    assert pump(len, server) == [say(life)]
                assert client.counts.connections == life


def test_sending_to_a_peer_that_has_gone_keeps_its_last_words(server, client):
    server.send(say("unread"))
    client.send(say("stop"))
    client.close()
    assert not all(server.send(say("anyone?")) for _ in range(1_000_000))
    assert pump(lambda _: not server.connected, server) == [say("stop")]
    assert not client.send(say("late")) and client.poll() == []


def test_a_peer_that_takes_nothing_is_dropped():
    with igtl.Server(0, options=igtl.Options(dead_after_s=0.05)) as server, raw_peer(server):
        while server.connected and not server.queued:
            server.send(picture(0))
            server.poll()
        pump(lambda _: not server.connected, server)
        assert "timed out" in server.counts.last_problem


def test_an_oversized_claim_ends_only_that_connection(server):
    with raw_peer(server) as peer:
        peer.sendall(struct.pack(">H12s20sQQQ", 1, b"IMAGE", b"x", 0, 2**60, 0))
        peer.sendall(igtl.encode(say("after")))
        assert pump(lambda _: not server.connected, server) == []
    assert server.counts.broken == 1 and "limit" in server.counts.last_problem
    with raw_peer(server) as peer:
        peer.sendall(igtl.encode(say("again")))
        assert server.poll(60) == [say("again")]


def test_a_second_peer_is_refused_while_the_first_lives(server, client):
    with raw_peer(server) as second:
        assert second.recv(1) == b"" and server.counts.refused == 1
    client.send(say("mine"))
    assert server.poll(60) == [say("mine")]


def test_only_the_allowed_host_is_served():
    with igtl.Server(0, allowed_host="127.0.0.2") as server:
        with socket.create_connection(server.address) as foreign:
            foreign.sendall(igtl.encode(say("move")))
            assert pump(lambda _: server.counts.refused, server) == [] and not server.connected
        with raw_peer(server, "127.0.0.2"):
            assert server.connected


def test_a_port_in_use_is_one_error(server):
    with pytest.raises(InputError, match="cannot listen on TCP"):
        igtl.Server(server.address[1])


def test_an_interrupt_does_not_send_a_command_twice():
    written = []

    class Interrupted:
        def sendmsg(self, parts, *_):
            written.append(b"".join(parts))
            raise KeyboardInterrupt

    outbox = Outbox(10, 1000, igtl.Counts())
    for command in (b"step", b"stop"):
        outbox.add([command])
        with contextlib.suppress(KeyboardInterrupt):
            outbox.write(Interrupted())
    assert written == [b"step", b"stop"]
