"""The server's sockets: who is connected, what each peer gets, and whose commands count."""

import contextlib
import dataclasses
import select
import time
from typing import Any

from pydantic import TypeAdapter

from simbench.api.errors import InputError
from simbench.bench.serve.handheld import HandheldPlant
from simbench.bench.serve.micron_port import MicronPort
from simbench.bench.serve.options import ServeOptions
from simbench.bench.serve.plant import Order, Plant
from simbench.bench.serve.reference import Reference
from simbench.formats import igtl
from simbench.formats.igtl import notes, samples
from simbench.formats.igtl.framing import encode_parts
from simbench.formats.igtl.message import Part
from simbench.formats.wire import WireError

# An image goes out a piece at a time, between steps. A client has no image to send.
_OPTIONS = igtl.Options(burst_bytes=2**18, max_image_bytes=2**20)
_LAST_WORDS_S = 0.5
_PARTS = {"servo_cv": "robot", "servo_cp": "robot", "done": "robot", "flow": "injector"}


@dataclasses.dataclass
class _Guest:
    streams: tuple[str, ...] | None = None  # all, until it subscribes
    newest_ns: dict[str, int] = dataclasses.field(default_factory=dict)
    told: str = ""


@dataclasses.dataclass
class Findings:
    """What the end that kept time has to say about the run."""

    error: str | None = None
    laser: int = 0
    dropped: int = 0
    doubts: list[str] = dataclasses.field(default_factory=list)
    lateness: list[str] = dataclasses.field(default_factory=list)  # how time was not kept
    unrepeatable: list[str] = dataclasses.field(default_factory=list)
    metrics: dict[str, float | None] = dataclasses.field(default_factory=dict)


class Ports:
    def __init__(self, plant: Plant, options: ServeOptions, seed: int) -> None:
        self._plant, self.options, self.findings = plant, options, Findings()
        self.reference = Reference(seed) if options.reference else None
        self.hub = igtl.Hub(
            options.port,
            bind_host=options.bind_host,
            allowed_host=options.client_host,
            options=_OPTIONS,
        )
        try:
            self.micron = MicronPort(options) if isinstance(plant, HandheldPlant) else None
        except InputError:
            self.hub.close()
            raise
        self.sockets: list[Any] = [self.hub, *([self.micron.link] if self.micron else [])]
        briefing = plant.session.briefing
        welcome = notes.Welcome(
            lockstep=options.lockstep,
            period_ns=plant.period_ns,
            duration_ns=plant.duration_ns,
            streams=(*plant.streams, *(["reference"] * options.reference)),
            briefing=TypeAdapter(type(briefing)).dump_python(briefing, mode="json"),
        )
        self._streams, self._welcome = welcome.streams, welcome.message()
        self.step: notes.Step | None = None  # that awaits its acknowledgement
        self.acks: list[tuple[igtl.Peer, notes.Ack]] = []
        self.asked_to_start = False
        self._guests: dict[igtl.Peer, _Guest] = {}
        self._owners: dict[str, igtl.Peer] = {}

    @property
    def only_listeners(self) -> bool:
        """Whether there are peers, and none has shown that it knows how to start the run."""
        return bool(self._guests) and all(g.streams is None for g in self._guests.values())

    def wanted(self, stream: str) -> bool:
        return any(g.streams is None or stream in g.streams for g in self._guests.values())

    def poll(self) -> list[Order]:
        arrived, orders = self.hub.poll(), self.micron.orders() if self.micron else []
        for peer in self.hub.peers:
            if peer not in self._guests:
                self._guests[peer] = _Guest()
                peer.send(self._welcome)
                if self.step is not None:
                    peer.send(self.step.message(self.step.time_ns))
        for peer, message in arrived:
            try:
                if order := self._read(peer, message):
                    self._check_sender(peer, message, order)
                    orders.append(order)
            except WireError as error:
                self._refuse(peer, str(error))
        if len(self._guests) != len(self.hub.peers) or arrived:
            self._forget_the_departed()
        return orders

    def publish_reading(self, observation: Any, zero_ns: int) -> None:
        """`zero_ns` is the time that the wire gives to the run's start."""
        plant = self._plant
        if isinstance(plant, HandheldPlant):
            if self.micron and observation.micron:
                self.micron.publish(observation.micron, plant.goal_mm)
        else:
            if observation.robot and self.wanted("robot"):
                self.publish("robot", *samples.robot_messages(observation.robot, zero_ns))
            if (state := observation.injector) and self.wanted("injector"):
                note = notes.Dispensed(dispensed_ul=state.dispensed_ul)
                self.publish("injector", note.message(zero_ns + state.capture_ns))
        if self.reference and self.wanted("reference"):
            time_ns = zero_ns + observation.now_ns
            self.publish("reference", self.reference.message(*plant.true_pose(), time_ns))

    def publish(self, stream: str | None, *messages: igtl.Message) -> None:
        """With no stream, to every peer."""
        for message in messages:
            self.publish_encoded(stream, encode_parts(message))

    def publish_encoded(self, stream: str | None, parts: list[Part]) -> None:
        for peer, guest in self._guests.items():
            if stream is None or guest.streams is None or stream in guest.streams:
                peer.send_encoded(parts)

    def wait(self, timeout_s: float, *others: Any) -> None:
        # select, since epoll would round the wait up to a whole period.
        select.select([*self.sockets, *others], [], [], max(timeout_s, 0))

    def say_goodbye(self, reason: str) -> Findings:
        findings = self.findings
        findings.dropped += sum(map(_faults, self._guests))
        if self.micron:
            counts = self.micron.link.counts
            findings.laser = counts.laser
            findings.dropped += counts.malformed + counts.unsent
        shutting_down = igtl.StatusMessage("bench", igtl.StatusCode.SHUTTING_DOWN, text=reason)
        self.publish(None, notes.End(reason=reason).message(), shutting_down)
        deadline = time.monotonic() + _LAST_WORDS_S
        while any(peer.queued for peer in self.hub.peers) and time.monotonic() < deadline:
            select.select([self.hub], [], [], 0.01)
            self.hub.poll()
        return findings

    def close(self) -> None:
        for each in self.sockets:
            each.close()

    def _read(self, peer: igtl.Peer, message: igtl.Message) -> Order | None:
        note, needle = notes.read_note(message), self.micron is None
        match note:
            case notes.Subscribe(streams=streams):
                self._guests.get(peer, _Guest()).streams = streams
                for missing in sorted(set(streams) - set(self._streams)):
                    self._tell(peer, f"there is no {missing} stream in this run.")
            case notes.Start():
                self.asked_to_start = True
            case notes.Ack() if self.options.lockstep:
                self.acks.append((peer, note))
            case notes.Alarm(text=text) if not needle:
                return Order("alarm", text)
            case notes.Flow(flow_ul_s=flow_ul_s) if needle:
                return Order("flow", flow_ul_s)
            case notes.Steer(field=field) if needle:
                return Order("steer", field)
            case notes.Done() if needle:
                return Order("done")
            case None if needle and message.device == samples.SERVED.servo_cv:
                return Order("servo_cv", samples.read_linear(message))
            case None if needle and message.device == samples.SERVED.servo_cp:
                if (pose := samples.read_pose(message, message.device)) is None:
                    raise WireError(f"{message.device} must be a TRANSFORM or a POSITION.")
                return Order("servo_cp", pose.translation_mm)
            case _ if not isinstance(message, igtl.StatusMessage):
                self._tell(peer, f"{message.device} means nothing in this run.")
        return None

    def _check_sender(self, peer: igtl.Peer, message: igtl.Message, order: Order) -> None:
        """Two peers cannot share a device, and a command cannot undo a later one."""
        part, guest = _PARTS.get(order.kind, order.kind), self._guests.get(peer, _Guest())
        owner = self._owners.setdefault(part, peer)
        if owner is not peer and owner.connected:
            raise WireError(f"{message.device} is another peer's to send.")
        self._owners[part] = peer
        if message.time_ns is not None:
            if message.time_ns < guest.newest_ns.get(part, 0):
                raise WireError(f"{message.device} is older than an earlier command.")
            guest.newest_ns[part] = message.time_ns

    def _forget_the_departed(self) -> None:
        for peer in [peer for peer in self._guests if not peer.connected]:
            del self._guests[peer]
            self.findings.dropped += _faults(peer)

    def _refuse(self, peer: igtl.Peer, why: str) -> None:
        self.findings.dropped += 1
        self._tell(peer, why)

    def _tell(self, peer: igtl.Peer, text: str) -> None:
        guest = self._guests.get(peer)
        if guest is not None and guest.told != text:
            guest.told = text
            with contextlib.suppress(WireError):  # it may quote a NUL
                peer.send(igtl.StatusMessage("bench", igtl.StatusCode.UNKNOWN_ERROR, text=text))


def _faults(peer: igtl.Peer) -> int:
    counts = peer.counts
    return counts.bad_crc + counts.malformed + counts.broken + counts.cut + counts.unsent
