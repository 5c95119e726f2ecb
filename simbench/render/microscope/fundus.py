"""The retina and the needle from above, through one of the microscope's cameras."""

import cv2
import numpy as np

from simbench.geometry.needle import NeedleShape
from simbench.geometry.vectors import Array
from simbench.render.microscope.optics import Optics, mount
from simbench.render.microscope.tools import Tool
from simbench.render.microscope.view import View
from simbench.world.clay.background import Picture, clouds
from simbench.world.noise import CELL_MM, CELLS
from simbench.world.retina import CALIBRE, DISC, LARGE_PHASE, RPE_TOP, SMALL_PHASE, Retina
from simbench.world.state import State

_OPTICS = Optics(columns=384, rows=288, field_mm=6, focus_mm=0.5, tilt_deg=0, lamp_deg=30)
_ZOOM = 2
_FUNDUS, _BLOOD, _PALE = np.array([(205, 105, 60), (125, 25, 22), (240, 205, 160)], np.float32)
_CANNULA = (225.0, 215.0, 190.0)


class Fundus:
    """The retina is the table's picture. The table's y and z are opposite to the `oct` frame's."""

    def __init__(self, retina: Retina, needle: NeedleShape) -> None:
        self._rng, self._needle = np.random.default_rng(0), needle
        self._floor_mm = float(retina.maps[CELLS // 2, CELLS // 2, RPE_TOP])
        head = mount(_OPTICS, self._rng)
        self._view = View(_OPTICS, head.cameras[0], head.lamp, head.gains[0])
        self._pixels, self._bleb_mm = _paint(retina, self._rng), -1.0

    def look(self, state: State) -> Array:
        if abs(state["bleb_radius_mm"] - self._bleb_mm) > 0.1:
            self._bleb_mm = float(state["bleb_radius_mm"])
            self._view.lay_table(Picture(self._with_bleb(state), CELL_MM / _ZOOM), None)
        self._view.set_scene(None, tuple((state["eye_mm"] * (1, -1, -1)).tolist()), 0.0)
        tip, needle = state["tip_mm"] * (1, -1, -1) + (0, 0, self._floor_mm), self._needle
        tool = Tool(
            tuple(tip.tolist()),
            tuple((state["direction"] * (1, -1, -1)).tolist()),
            (0.0, 0.0, 0.0),
            needle.radius_mm,
            needle.length_mm,
            needle.shaft_radius_mm,
            _CANNULA,
        )
        return self._view.expose([tool], None, self._rng).image

    def _with_bleb(self, state: State) -> Array:
        centre = np.rint(state["bleb_at_mm"] / CELL_MM * _ZOOM + len(self._pixels) / 2)
        radius, lifted = round(self._bleb_mm / CELL_MM * _ZOOM), self._pixels.copy()
        cv2.circle(lifted, centre.astype(int).tolist(), radius, _PALE.tolist(), -1, cv2.LINE_AA)
        return cv2.addWeighted(self._pixels, 0.7, lifted, 0.3, 0) if radius else self._pixels


def _paint(retina: Retina, rng: np.random.Generator) -> Array:
    chosen = np.ascontiguousarray(retina.maps[..., [LARGE_PHASE, SMALL_PHASE, CALIBRE, DISC]])
    large, small, calibre, disc = cv2.split(cv2.resize(chosen, None, fx=_ZOOM, fy=_ZOOM))
    picture: Array = _FUNDUS * (1 + 0.04 * clouds(rng, 12, 4, len(disc)))[..., None]
    picture += (_PALE - picture) * disc.clip(0, 1)[..., None]
    for family, phase in ((retina.small_vessels, small), (retina.large_vessels, large)):
        radius_mm = family.radius_mm * calibre
        inside_mm = radius_mm - abs(phase - np.rint(phase)) * family.spacing_mm
        cover = (0.5 + inside_mm / (CELL_MM / _ZOOM)).clip(0, 1) * (radius_mm / 0.04).clip(0, 1)
        picture += (_BLOOD - picture) * cover[..., None]
    return picture.clip(0, 255).astype(np.uint8)
