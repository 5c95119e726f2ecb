"""Time moves one control period for each step that the client acknowledges."""

import time
from collections.abc import Callable
from typing import Any

from simbench.bench.serve.frames import Frames
from simbench.bench.serve.plant import Order, Plant
from simbench.bench.serve.ports import Findings, Ports
from simbench.formats import igtl
from simbench.formats.igtl import notes, samples

_LEAST_WAIT_S, _LOOK_UP_S = 1.0, 0.1


class Lockstep:
    def __init__(self, plant: Plant, ports: Ports, frames: Frames) -> None:
        self._plant, self._ports, self._frames = plant, ports, frames
        self._client: igtl.Peer | None = None  # the peer that acknowledged the first step
        self._datagrams = 0  # that it has announced
        self._stopping = self._said_done = False
        self.started_s: float | None = None

    def stop(self) -> None:
        self._stopping = True

    def run(self, on_ready: Callable[[], None]) -> Findings:
        plant, ports, step = self._plant, self._ports, 0
        plant.on_reading = lambda observation: ports.publish_reading(observation, 0)
        plant.begin()
        on_ready()
        while not (plant.over or self._stopping):
            # After `done`, or without its client, the world runs on and is scored.
            if not self._said_done and (self._client is None or self._client.connected):
                self._exchange(step)
            step += 1
            self._frames.watched = ports.wanted(plant.streams[0])
            if not self._stopping:
                plant.run_to(step * plant.period_ns)
                self._frames.deliver(self._send)
        if ports.micron and ports.micron.datagrams > self._datagrams:
            ports.findings.unrepeatable.append(
                f"Datagrams came that no {notes.Ack.DEVICE} announced, so this run may not repeat."
            )
        return ports.say_goodbye(ports.findings.error or "The run is over.")

    def _send(self, frame: Any, due_ns: list[int]) -> None:
        arrival = notes.Arrival(time_ns=due_ns[-1]).message(due_ns[-1])
        self._ports.publish(self._plant.streams[0], *samples.frame_messages(frame, 0), arrival)

    def _exchange(self, number: int) -> None:
        ports, micron, now_ns = self._ports, self._ports.micron, self._plant.clock.now_ns
        sequence = micron.sequence if micron and self._plant.has_reading else None
        ports.step = notes.Step(step=number, time_ns=now_ns, sequence=sequence)
        ports.publish(None, ports.step.message(now_ns))
        wait_s = max(ports.options.wait_s, _LEAST_WAIT_S)
        deadline, acknowledged, orders = time.monotonic() + wait_s, False, list[Order]()
        while not (acknowledged and (micron is None or micron.datagrams >= self._datagrams)):
            if self._client is not None and not (self._client.connected or acknowledged):
                if all(order.kind != "done" for order in orders):
                    ports.findings.doubts.append(f"The client left at step {number}.")
                break
            if time.monotonic() > deadline:
                missing = "a datagram that was announced" if acknowledged else notes.Ack.DEVICE
                ports.findings.error = f"Step {number} waited {wait_s:g} s for {missing}."
                self.stop()
            if self._stopping:
                return
            ports.wait(_LOOK_UP_S)
            orders += ports.poll()
            for peer, ack in ports.acks:
                if ack.step == number and self._client in (None, peer) and not acknowledged:
                    self._client, acknowledged = peer, True
                    self._datagrams += ack.datagrams
            ports.acks.clear()
        self.started_s = self.started_s or time.perf_counter()
        # One read of the socket keeps only its last goal, so that is all that can be repeated.
        goals = [order for order in orders if order.kind == "goal"]
        orders = [order for order in orders if order.kind != "goal"] + goals[-1:]
        self._plant.take(orders + [Order("ack")] * acknowledged)
        self._said_done = any(order.kind == "done" for order in orders)
