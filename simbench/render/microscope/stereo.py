"""Both cameras' images of a clay phantom."""

from typing import NamedTuple

import numpy as np

from simbench.geometry.threads import share_out
from simbench.geometry.vectors import Array, Triple
from simbench.render.microscope.lighting import grain_of, light_the_clay
from simbench.render.microscope.optics import Optics, mount
from simbench.render.microscope.tools import Tool
from simbench.render.microscope.view import Frame, Surface, View
from simbench.world.clay.background import clay_colour
from simbench.world.clay.body import ClayBody


class Moment(NamedTuple):
    """All that changes from one pair to the next."""

    tools: list[Tool]
    shift_mm: Triple = (0.0, 0.0, 0.0)
    swell_mm: float = 0.0
    shake_px: Array | None = None


class Microscope:
    def __init__(self, optics: Optics, body: ClayBody, rng: np.random.Generator) -> None:
        head, self._body = mount(optics, rng), body
        self.cameras, self._lamp = head.cameras, head.lamp
        self._views = [
            View(optics, camera, head.lamp, gain)
            for camera, gain in zip(head.cameras, head.gains, strict=True)
        ]
        clay, (skin, shade) = body.phantom.clay, light_the_clay(body, head.lamp)
        grain = grain_of(clay, body.grain_seed)
        self._surface = Surface(*body.mesh, skin, grain, clay_colour(clay), clay.gloss)
        share_out(lambda side: self._views[side].lay_table(body.picture, shade), 2)
        self._dents = body.dents
        self._shown: tuple[Triple, float, int] | None = None

    def render(self, moment: Moment, rng: np.random.Generator) -> tuple[Frame, Frame]:
        body, rngs, frames = self._body, rng.spawn(2), {}
        if body.dents != self._dents:
            self._surface = self._surface._replace(skin=light_the_clay(body, self._lamp)[0])
            self._dents = body.dents
        scene = (moment.shift_mm, moment.swell_mm, body.dents)

        def draw(side: int) -> None:
            view = self._views[side]
            if scene != self._shown:
                view.set_scene(self._surface, moment.shift_mm, moment.swell_mm)
            frames[side] = view.expose(moment.tools, moment.shake_px, rngs[side])

        share_out(draw, 2)
        self._shown = scene
        return frames[0], frames[1]

    def labels_under_tools(self) -> list[Array]:
        """Of the last pair."""
        return [view.scene.labels for view in self._views]
