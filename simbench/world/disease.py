"""Lesions and the optic disc, as changes to the layers' thickness and maps of what they hold."""

import dataclasses
import math

import numpy as np

from simbench.geometry.vectors import Array
from simbench.world.noise import CELLS, X_MM, Y_MM, ramp, undulation
from simbench.world.phantom import Disease, Lesion

_RPE = ("rpe_apical", "rpe", "rpe_basal")
_PHOTORECEPTORS = ("elm", "myoid", "ellipsoid", "outer_segments")


def _blank() -> Array:
    return np.zeros((CELLS, CELLS), np.float32)


@dataclasses.dataclass
class LesionMaps:
    deposit_backscatter: Array = dataclasses.field(default_factory=_blank)
    cysts: Array = dataclasses.field(default_factory=_blank)  # 0 to 1: how densely they lie
    foci: Array = dataclasses.field(default_factory=_blank)
    membrane_gap_mm: Array = dataclasses.field(default_factory=_blank)  # above the ILM
    membrane_backscatter: Array = dataclasses.field(default_factory=_blank)
    shade_db: Array = dataclasses.field(default_factory=_blank)
    disc: Array = dataclasses.field(default_factory=_blank)  # over a half where the layers end
    sink_mm: Array = dataclasses.field(default_factory=_blank)  # of Bruch's membrane
    fluid_backscatter: float = 0.0


def _smoothstep(value: Array) -> Array:
    share = value.clip(0, 1)
    return share * share * (3 - 2 * share)


class _Growth:
    """Applies lesions to `thickness`, a map in mm for each layer by name."""

    def __init__(
        self, thickness: dict[str, Array], fovea_mm: Array, rng: np.random.Generator
    ) -> None:
        self.thickness, self.maps, self._fovea_mm, self._rng = (
            thickness,
            LesionMaps(),
            fovea_mm,
            rng,
        )

    def _reach(self, lesion: Lesion, ragged: float) -> Array:
        """The distance from a new lesion's centre, in radii."""
        bearing = self._rng.uniform(0, math.tau)
        x, y = self._fovea_mm + lesion.distance_mm * np.array(
            [math.cos(bearing), math.sin(bearing)]
        )
        distance = np.hypot(X_MM - float(x), Y_MM - float(y)) / lesion.radius_mm
        return distance * np.exp(ragged * undulation(self._rng, max(0.8 * lesion.radius_mm, 0.1)))

    def _thin(self, names: tuple[str, ...], share: Array) -> None:
        for name in names:
            self.thickness[name] = self.thickness[name] * (1 - share.clip(0, 0.985))

    def _lift_rpe(self, lift_mm: Array, lesion: Lesion) -> None:
        deposit, maps = self.thickness["deposit"], self.maps
        ours = lift_mm >= deposit
        maps.deposit_backscatter[ours] = 10 ** (lesion.backscatter_db / 10)
        added = np.maximum(lift_mm - deposit, 0)
        self.thickness["deposit"] = deposit + added
        # The retina drapes over the lift: its outer layers are pressed thin, and take up part.
        self._thin(
            ("onl", "opl", "inl"), 0.65 * (1 - np.exp(-added / 0.09)) * self._rng.uniform(0.4, 1)
        )
        self._thin(_PHOTORECEPTORS, (1 - np.exp(-added / 0.07)) * self._rng.uniform(0.2, 1))
        maps.foci += (added > 0.05) * self._rng.uniform(0, 0.5)

    def drusen(self, lesion: Lesion) -> None:
        rng = self._rng
        mounds = undulation(rng, rng.uniform(0.12, 0.45)) + 0.3 * undulation(rng, 0.1)
        mounds = np.maximum(mounds - rng.uniform(-0.5, 0.8), 0) / 1.5
        field = _smoothstep(3 * (1.15 - self._reach(lesion, 0.15)))
        self._lift_rpe(lesion.height_um / 1000 * np.tanh(mounds) * field, lesion)

    def detachment(self, lesion: Lesion) -> None:
        rng = self._rng
        dome = np.maximum(1 - self._reach(lesion, rng.uniform(0.03, 0.25)) ** 2, 0) ** rng.uniform(
            0.7, 1.6
        )
        lumps = np.exp(rng.uniform(0, 0.35) * undulation(rng, rng.uniform(0.25, 0.7)))
        self._lift_rpe(min(lesion.height_um / 1000, 0.6 * lesion.radius_mm) * dome * lumps, lesion)

    def fluid(self, lesion: Lesion) -> None:
        dome = np.maximum(1 - self._reach(lesion, 0.12) ** 2, 0) ** self._rng.uniform(1.1, 2)
        # Fluid fills the hollows beside a detachment before it rises over it.
        lift = min(lesion.height_um / 1000, 0.45 * lesion.radius_mm) * dome
        lift = np.maximum(lift - 0.7 * self.thickness["deposit"], 0)
        self.thickness["fluid"] = lift
        shaggy = self._rng.uniform(0, 2.5) * np.exp(0.4 * undulation(self._rng, 0.08))
        self.thickness["outer_segments"] *= 1 + np.tanh(lift / 0.04) * shaggy
        self.maps.fluid_backscatter = 10 ** (lesion.backscatter_db / 10)

    def oedema(self, lesion: Lesion) -> None:
        rng, reach = self._rng, self._reach(lesion, 0.2)
        dome = np.exp(-np.minimum(reach**2, 30))
        swelling = lesion.height_um / 1000 * dome
        shares = rng.dirichlet([2.5, 0.6, 5, 0.4])
        for name, share in zip(("inl", "opl", "onl", "ipl"), shares, strict=True):
            self.thickness[name] += share * swelling * np.exp(0.15 * undulation(rng, 0.3))
        self._thin(("ellipsoid",), dome * rng.uniform(0, 1))
        self.maps.cysts = np.tanh(swelling / 0.12) * rng.uniform(0.5, 1)
        self.maps.foci += np.exp(-np.minimum((reach - 0.8) ** 2, 30)) * rng.uniform(0.1, 1)

    def atrophy(self, lesion: Lesion) -> None:
        reach = self._reach(lesion, 0.3)
        core = _smoothstep(0.5 + (1 - reach) * lesion.radius_mm / 0.1)
        wide = _smoothstep(0.7 + (1 - reach) * lesion.radius_mm / self._rng.uniform(0.35, 1))
        self._thin((*_RPE, "deposit"), core * self._rng.uniform(0.8, 0.97))
        self._thin(_PHOTORECEPTORS, wide)
        self._thin(("onl",), wide * self._rng.uniform(0.6, 0.95))
        self.thickness["choroid"] *= self._rng.uniform(0.4, 1)

    def membrane(self, lesion: Lesion) -> None:
        """It lies on the ILM's crests, and bridges the wrinkles that it pulls up between them."""
        rng = self._rng
        reach = self._reach(lesion, 0.2)
        sheet = _smoothstep(4 * (1.1 - reach))
        pull = lesion.height_um / 1000 * _smoothstep(1.2 * (1.1 - reach))
        troughs = pull * np.maximum(undulation(rng, rng.uniform(0.09, 0.3)) - 0.2, 0) / 1.5
        self.thickness["rnfl"] += 0.5 * pull
        for name in ("rnfl", "gcl"):
            cut = np.minimum(troughs / 2, 0.7 * self.thickness[name])
            self.thickness[name] -= cut
            self.maps.membrane_gap_mm += cut
        for name in ("inl", "onl", "ipl"):
            self.thickness[name] += rng.uniform(0, 1.2) * pull * (1 + 0.2 * undulation(rng, 0.3))
        self.maps.membrane_backscatter = sheet * 10 ** (lesion.backscatter_db / 10)

    def hyaloid(self, lesion: Lesion) -> None:
        """The back of the vitreous, lifted off the retina except near its centre."""
        free = self.maps.membrane_backscatter == 0
        lift = np.tanh(np.maximum(self._reach(lesion, 0.2) - 0.5, 0))
        lift *= lesion.height_um / 1000 * np.exp(0.3 * undulation(self._rng, 1.2))
        glow = 10 ** (lesion.backscatter_db / 10) * np.exp(0.7 * undulation(self._rng, 0.4))
        self.maps.membrane_gap_mm[free] = lift[free] + 0.01
        self.maps.membrane_backscatter[free] = glow[free]

    def disc(self, lesion: Lesion) -> None:
        """All layers end at its rim. Nerve fibres heap up there, and dive into the cup."""
        reach, thickness = self._reach(lesion, 0.04), self.thickness
        before = sum(
            thickness[name] for name in list(thickness)[: list(thickness).index("choroid")]
        )
        rim = self._rng.uniform(0.04, 0.2) * np.exp(
            -(np.minimum(abs(reach - 0.9) / 0.8, 30) ** 1.3)
        )
        cup = (
            lesion.height_um
            / 1000
            * np.exp(-(np.minimum(reach / self._rng.uniform(0.3, 0.7), 5) ** 3))
        )
        inside = (reach < 1).astype(np.float32)
        self._thin(("gcl", "ipl", "inl", "opl", "onl"), _smoothstep((1.45 - reach) / 0.45))
        self._thin((*_PHOTORECEPTORS, *_RPE, "deposit", "fluid"), inside)
        self._thin(("choroid",), _smoothstep((1.3 - reach) / 0.3))
        after = sum(thickness[name] for name in list(thickness)[: list(thickness).index("choroid")])
        self.maps.sink_mm = (0.3 + lesion.height_um / 1000) * _smoothstep((0.95 - reach) / 0.2)
        fibres = thickness["rnfl"] + before - after + rim - cup + self.maps.sink_mm
        thickness["rnfl"], self.maps.disc = np.maximum(fibres, 0.01), inside

    def opacity(self, lesion: Lesion) -> None:
        """A floater, a bleed or the pupil's edge, in front of the retina."""
        if self._rng.uniform() < 0.6:
            cover = _smoothstep(2.5 * (1.2 - self._reach(lesion, 0.3)))
        else:
            cover = _smoothstep((ramp(self._rng) - 0.5 - lesion.distance_mm) / 1.5)
        self.maps.shade_db = -lesion.backscatter_db * cover


def afflict(
    disease: Disease, thickness: dict[str, Array], fovea_mm: Array, rng: np.random.Generator
) -> LesionMaps:
    """Grow each lesion that its chance selects, changing `thickness` in place."""
    growth = _Growth(thickness, fovea_mm, rng)
    for (name, lesion), draw in zip(
        disease, rng.uniform(size=len(Disease.model_fields)), strict=True
    ):
        if draw < lesion.chance:
            getattr(growth, name)(lesion)
    return growth.maps
