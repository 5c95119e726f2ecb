"""Gaps between the arm's links, and from them to stand-ins for the patient and the table."""

import itertools
import math
from typing import NamedTuple
from xml.sax.saxutils import quoteattr

import numpy as np
from scipy.spatial.transform import Rotation

from simbench.api.errors import InputError, unknown_name
from simbench.geometry.transforms import Transform
from simbench.geometry.vectors import Array
from simbench.world.arm.bullet import Bullet
from simbench.world.arm.settings import ArmSettings
from simbench.world.arm.urdf import Joint, Urdf

SIGHT_MM = 100.0  # wider gaps read as this
_STAND_INS = ("eye", "head", "table")
_TABLE_THICKNESS_MM = 60.0
_RESOLUTION_MM = 0.5


class Gap(NamedTuple):
    mm: float  # negative for an overlap
    between: str


class Clearance:
    """A second copy of the arm, in millimetres, so that PyBullet's 0.001 margin is a micrometre."""

    def __init__(
        self,
        urdf: Urdf,
        joints: list[Joint],
        settings: ArmSettings,
        base_from_eye: Transform,
        eye_radius_mm: float,
    ) -> None:
        """The eye's frame is at its centre, with z up."""
        own, outside = _pairs(urdf, settings)
        self.bullet = bullet = Bullet(urdf.xml(shapes=True), urdf.path, scale=1000)
        self._indices = [bullet.links[joint.child] for joint in joints]
        self._to_mm = np.array([1000.0 if joint.slides else 1.0 for joint in joints])
        bodies, links = self._add_stand_ins(settings, base_from_eye, eye_radius_mm), bullet.links
        self._check_meshes(urdf, bodies["eye"])
        self._own = [(links[a], bullet.body, links[b], f"{a} and {b}") for a, b in own]
        self._outside = [(links[a], bodies[b], -1, f"{a} and the {b}") for a, b in outside]
        self._levers_mm = np.where(self._to_mm > 1, 1000, self._span_mm(urdf))
        self._checked_at, self._free_mm = np.zeros(len(joints)), -math.inf
        self.least_outside = self.least_own = Gap(SIGHT_MM, "")

    def gaps(self, positions: Array) -> tuple[Gap, Gap]:
        """The narrowest gap to a stand-in, and the narrowest between two links."""
        for index, position in zip(self._indices, (positions * self._to_mm).tolist(), strict=True):
            self.bullet.call("resetJointState", self.bullet.body, index, position)
        return self._narrowest(self._outside), self._narrowest(self._own)

    def watch(self, positions: Array) -> None:
        """Call at each step. It measures only once the joints have moved enough to close a gap."""
        if abs(positions - self._checked_at) @ self._levers_mm < self._free_mm:
            return
        outside, own = self.gaps(positions)
        self.least_outside = min(self.least_outside, outside)
        self.least_own = min(self.least_own, own)
        narrowest = min(outside.mm, own.mm)
        self._checked_at = positions
        self._free_mm = min(narrowest, _RESOLUTION_MM) if narrowest > 0 else _RESOLUTION_MM

    def _narrowest(self, pairs: list[tuple[int, int, int, str]]) -> Gap:
        least, arm = Gap(SIGHT_MM, ""), self.bullet.body
        for link, body, other, name in pairs:
            within_mm = max(least.mm, 0) + 1
            for point in self.bullet.call("getClosestPoints", arm, body, within_mm, link, other):
                least = min(least, Gap(point[8], name))
        return least

    def _check_meshes(self, urdf: Urdf, probe: int) -> None:
        """PyBullet leaves out a mesh that it cannot read, and nothing would collide with it."""
        for mesh in urdf.meshes:
            shape = (
                f"<collision><geometry><mesh filename={quoteattr(mesh)}/></geometry></collision>"
            )
            xml = f'<robot name="mesh"><link name="mesh">{shape}</link></robot>'
            body = self.bullet.load(xml.encode(), urdf.path)
            if not self.bullet.call("getClosestPoints", body, probe, 1e6):
                self.bullet.close()
                raise InputError(f"{mesh}: PyBullet finds no shape in it. Use binary STL or OBJ.")
            self.bullet.call("removeBody", body)

    def _span_mm(self, urdf: Urdf) -> float:
        """No point of the arm can be further than this from any joint."""
        bullet = self.bullet
        span = sum(1000 * max(-joint.lower, joint.upper) for joint in urdf.joints if joint.slides)
        origins = {
            name: np.array(bullet.call("getLinkState", bullet.body, index)[4] if index >= 0 else 0)
            for name, index in bullet.links.items()
        }

        def reach_mm(link: str) -> float:
            box = np.array(bullet.call("getAABB", bullet.body, bullet.links[link]))
            steps = [origins[a] - origins[b] for a, b in itertools.pairwise(urdf.lineage(link))]
            return float(sum(map(np.linalg.norm, [abs(box - origins[link]).max(0), *steps])))

        return span + max(reach_mm(link) for link in urdf.solid if urdf.moved_by(link))

    def _add_stand_ins(
        self, settings: ArmSettings, base_from_eye: Transform, eye_radius_mm: float
    ) -> dict[str, int]:
        bullet, turn = self.bullet, Rotation.from_matrix(base_from_eye.rotation).as_quat()

        def add(below_mm: float, kind: int, **size: float) -> int:
            shape = bullet.call("createCollisionShape", kind, **size)
            centre = base_from_eye.point(np.array([0, 0, -below_mm]))
            return bullet.call("createMultiBody", 0, shape, -1, centre.tolist(), turn.tolist())

        return {
            "eye": add(0, bullet.api.GEOM_SPHERE, radius=eye_radius_mm),
            "head": add(
                settings.head_radius_mm, bullet.api.GEOM_SPHERE, radius=settings.head_radius_mm
            ),
            "table": add(
                settings.table_below_eye_mm + _TABLE_THICKNESS_MM / 2,
                bullet.api.GEOM_CYLINDER,
                radius=settings.table_radius_mm,
                height=_TABLE_THICKNESS_MM,
            ),
        }


def _pairs(urdf: Urdf, settings: ArmSettings) -> list[list[tuple[str, str]]]:
    """Which links to check against each other, and which against which stand-in."""
    known = [*urdf.links, *_STAND_INS]
    for name in itertools.chain(*settings.may_touch):
        if name not in known:
            raise InputError(f"{urdf.path}: may_touch: {unknown_name('link', name, known)}")
    moved_by = {link: urdf.moved_by(link) for link in urdf.solid}
    # Links that meet at a joint overlap by design, and the base may stand on the table.
    own = [
        (a, b)
        for a, b in itertools.combinations(urdf.solid, 2)
        if len(moved_by[a] ^ moved_by[b]) > 1
    ]
    outside = [(a, b) for a in urdf.solid for b in _STAND_INS if moved_by[a] or b != "table"]
    excused = {frozenset(pair) for pair in settings.may_touch}
    return [[pair for pair in pairs if frozenset(pair) not in excused] for pairs in (own, outside)]
