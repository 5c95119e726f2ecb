"""A clay world in which a simulated surgeon holds a simulated Micron."""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from simbench.api.settings import Settings, between
from simbench.api.vessels import Platform
from simbench.geometry.transforms import Transform
from simbench.geometry.vectors import Array
from simbench.world.clay import hand as hands
from simbench.world.clay.body import ClayBody
from simbench.world.clay.hand import BLOCK_STEPS, Hand
from simbench.world.clay.handheld import DRAWN, HANDHELD, PORT_SIZE, advance
from simbench.world.clay.micron import Actuators
from simbench.world.clay.world import ClayWorld, Zone
from simbench.world.state import STEP_NS, STEP_S


class Asap(Settings):
    resolution_um: float = between(0, 100, 4.0, "3-D RMS")
    delay_ms: int = between(1, 2, 1)
    volume_mm: float = between(5, 200, 30.0, "the side of the cube that it sees")
    losses_per_s: float = between(0, 10, 0.0, "of an LED, behind a finger or a tool")
    loss_ms: float = between(1, 1500, 60.0, "at most")


class Micron(Platform):
    speed_mm_s: float = between(1, 1000, 100.0, "of the tip against the handle")
    acceleration_mm_s2: float = between(100, 1e6, 20_000.0)
    asap: Asap = Asap()
    hand: Hand = Hand()


def new_handheld(micron: Micron, tracker_from_table: Transform) -> Array:
    handheld = np.zeros(1, HANDHELD)
    own = handheld[0]
    own["actuators"] = Actuators(
        math.tau * micron.bandwidth_hz,
        micron.speed_mm_s,
        micron.acceleration_mm_s2,
        *micron.travel_mm,
    )
    own["filter"], own["speed_mm_s"] = (micron.filter_hz, micron.filter_q), micron.hand.speed_mm_s
    own["reaction_steps"], own["tick"] = round(micron.hand.reaction_ms), -1
    own["delay_steps"], own["volume_mm"] = micron.asap.delay_ms, micron.asap.volume_mm
    own["tracker_from_table"] = [*tracker_from_table.rotation, tracker_from_table.translation_mm]
    return handheld


class SurgeonWorld(ClayWorld):
    """`path` holds rows of (x, y, z, time) for the hand to follow, in place of its own plans."""

    def __init__(
        self,
        body: ClayBody,
        zone: Zone,
        micron: Micron,
        tracker_from_table: Transform,
        path: Array | None,
        rng: np.random.Generator,
    ) -> None:
        super().__init__(body, zone)
        self.port = np.zeros(PORT_SIZE)
        self._handheld = new_handheld(micron, tracker_from_table)
        self._sound = self._handheld[0].copy()
        self._blocks = self._draw(micron, path, rng)
        self._block, self._block_end = next(self._blocks), BLOCK_STEPS
        self._handheld["depth_mm"] = self._block["intention"][0, 6]

    def draw_ahead(self, duration_ns: int) -> None:
        """Drawing two seconds of the hand takes many periods, so real time does it all first."""
        count = duration_ns // (BLOCK_STEPS * STEP_NS) + 1
        self._blocks = iter(list(itertools.islice(self._blocks, count)))

    def degrade(self, bandwidth_share: float, speed_mm_s: float, blind: bool) -> None:
        """From the next step on, against a sound Micron."""
        own, sound = self._handheld[0], Actuators(*self._sound["actuators"])
        own["actuators"] = sound._replace(
            gain_per_s=bandwidth_share * sound.gain_per_s,
            speed_mm_s=min(sound.speed_mm_s, speed_mm_s),
        )
        own["volume_mm"] = 0.0 if blind else self._sound["volume_mm"]

    def _move(self, tick: int) -> None:
        if tick >= self._block_end:
            self._block, self._block_end = next(self._blocks), self._block_end + BLOCK_STEPS
        advance(self._handheld, self._block, self.past, self.port, tick)

    def _draw(
        self, micron: Micron, path: Array | None, rng: np.random.Generator
    ) -> Iterator[Array]:
        hand, asap, safety_mm = micron.hand, micron.asap, self.zone.safety_mm
        plan_rng, body_rng, axis_rng, asap_rng = rng.spawn(4)
        undented = self.tree._replace(
            vertices_mm=self.tree.vertices_mm.copy(), boxes_mm=self.tree.boxes_mm.copy()
        )
        knots = hands.roam(hand, undented, self.body.normals, safety_mm, plan_rng)
        if path is not None:
            anchor = np.array(next(knots)[:3]) - (0, 0, hand.push_mm / 2)
            knots = hands.retrace(hand, path, undented, anchor, safety_mm)
        parts = zip(
            hands.smoothed(knots),
            hands.unsteadiness(hand, body_rng),
            hands.tool_axes(hand, axis_rng),
            strict=True,
        )
        lit = np.ones(2 * BLOCK_STEPS, bool)
        for number, (intention, unsteady, axes) in enumerate(parts):
            for _ in range(asap_rng.poisson(asap.losses_per_s * BLOCK_STEPS * STEP_S)):
                steps = math.ceil(asap.loss_ms * asap_rng.uniform(0.2, 1))
                lit[asap_rng.integers(BLOCK_STEPS) :][:steps] = False
            block = np.empty(BLOCK_STEPS, DRAWN)
            block["intention"], block["unsteady_mm"], block["axis"] = intention, unsteady, axes
            noise_mm = asap.resolution_um / 1000 / math.sqrt(3)
            block["noise_mm"] = asap_rng.normal(0, noise_mm, (BLOCK_STEPS, 3, 3))
            block["lit"] = lit[:BLOCK_STEPS]
            lit = np.append(lit[BLOCK_STEPS:], [True] * BLOCK_STEPS)
            times_s = (number * BLOCK_STEPS + np.arange(BLOCK_STEPS)) * STEP_S
            block["shift_mm"] = self.body.movement(times_s)[0]
            yield block
