"""What stands in the beam before it reaches the retina, and how much light each takes."""

import math
from typing import Any

import numpy as np

from simbench.api.settings import Settings, between
from simbench.geometry.compiled import kernel
from simbench.geometry.vectors import Array

_LOSS = "there and back, where it is densest"
_SOFTNESS = "half of the edge's width, over the radius"


class Floater(Settings):
    """One floater, placed by hand. It moves in a straight line, in the `oct` frame."""

    loss_db: float = between(0, 80, 0.0, f"{_LOSS}; 0 for no floater")
    radius_mm: float = between(0.02, 5, 0.4, "to where the loss in dB is halved")
    softness: float = between(0.01, 1, 0.4, _SOFTNESS)
    x_mm: float = between(-20, 20, 0.0, "where its centre is at at_s")
    y_mm: float = between(-20, 20, 0.0)
    at_s: float = between(0, 3600, 0.0)
    speed_mm_s: float = between(0, 20, 0.0)
    heading_deg: float = between(-360, 360, 0.0, "of its drift, from x toward y")


class Floaters(Settings):
    """Knotted strands, placed by the seed. Each differs from these values by up to a half."""

    chance: float = between(0, 1, 0.0, "that an eye has them")
    most: int = between(1, 8, 3)
    loss_db: float = between(0, 80, 20.0, _LOSS)
    radius_mm: float = between(0.02, 2, 0.25)
    softness: float = between(0.01, 1, 0.6, _SOFTNESS)
    spread_mm: float = between(0, 5, 1.5, "from the origin, along x and y, at the start")
    speed_mm_s: float = between(0, 20, 0.05)


class Vignette(Settings):
    """The pupil's edge, which darkens one side of the field."""

    chance: float = between(0, 1, 0.0, "that an eye has it")
    loss_db: float = between(0, 80, 30.0, _LOSS)
    distance_mm: float = between(0, 6, 1.8, "from the origin to where the loss in dB is halved")
    edge_mm: float = between(0.05, 6, 1.5, "over which the loss sets in")


class Filament(Settings):
    """A straight, opaque thread before the eye, far out of focus."""

    chance: float = between(0, 1, 0.0, "that an eye has it")
    loss_db: float = between(0, 80, 25.0, _LOSS)
    width_mm: float = between(0.04, 4, 0.6, "of its shadow, where the loss in dB is halved")
    softness: float = between(0.01, 1, 0.6, _SOFTNESS)
    distance_mm: float = between(0, 5, 1.0, "from the origin to its middle")


class Occluders(Settings):
    floater: Floater = Floater()
    floaters: Floaters = Floaters()
    vignette: Vignette = Vignette()
    filament: Filament = Filament()
    filter_density: float = between(0, 4, 0.0, "of a neutral filter; each unit costs 20 dB")


# Every occluder is a soft-edged band around a line segment. A negative edge turns it inside out.
SHADE = np.dtype(
    [
        ("loss_db", "f8"),
        ("centre_mm", "f8", 2),  # at time zero
        ("velocity_mm_s", "f8", 2),
        ("axis", "f8", 2),
        ("half_length_mm", "f8"),
        ("radius_mm", "f8"),
        ("edge_mm", "f8"),
    ]
)
_STILL, _FAR_MM, _PUPIL_MM = (0.0, 0.0), 1000.0, 5.0


def _toward(angle: float) -> Array:
    return np.array([math.cos(angle), math.sin(angle)])


def place_occluders(occluders: Occluders, rng: np.random.Generator) -> Array:
    """Records of `SHADE`. It draws no numbers from `rng` itself."""
    shades: list[tuple[object, ...]] = []
    one, vignette, filament = occluders.floater, occluders.vignette, occluders.filament
    if one.loss_db:
        axis = _toward(math.radians(one.heading_deg))
        start = (one.x_mm, one.y_mm) - axis * one.speed_mm_s * one.at_s
        edge = 2 * one.softness * one.radius_mm
        shades.append((one.loss_db, start, axis * one.speed_mm_s, axis, 0, one.radius_mm, edge))
    if occluders.filter_density:
        shades.append((20 * occluders.filter_density, _STILL, _STILL, (1, 0), 0, _FAR_MM, 1))
    if not (occluders.floaters.chance or vignette.chance or filament.chance):
        return np.array(shades, SHADE)
    rng = rng.spawn(1)[0]
    draws, sides = rng.uniform(size=3), [_toward(each) for each in rng.uniform(0, math.tau, 2)]
    if draws[0] < vignette.chance:
        radius = _PUPIL_MM + vignette.distance_mm / 2
        centre = sides[0] * (vignette.distance_mm - radius)
        shades.append((vignette.loss_db, centre, _STILL, (1, 0), 0, radius, -vignette.edge_mm))
    if draws[1] < filament.chance:
        centre, along = sides[1] * filament.distance_mm, (-sides[1][1], sides[1][0])
        size = (_FAR_MM, filament.width_mm / 2, filament.softness * filament.width_mm)
        shades.append((filament.loss_db, centre, _STILL, along, *size))
    if draws[2] < occluders.floaters.chance:
        for _ in range(rng.integers(occluders.floaters.most) + 1):
            shades += _strand(occluders.floaters, rng)
    return np.array(shades, SHADE)


def _strand(floaters: Floaters, rng: np.random.Generator) -> list[tuple[object, ...]]:
    """A dense knot with up to three thinner links trailing from it."""
    place, angle = rng.uniform(-1, 1, 2) * floaters.spread_mm, rng.uniform(0, math.tau)
    loss, radius, speed = rng.uniform(0.5, 1.5, 3) * (
        floaters.loss_db,
        floaters.radius_mm,
        floaters.speed_mm_s,
    )
    velocity = speed * _toward(rng.uniform(0, math.tau))
    links: list[tuple[Any, ...]] = []
    for _ in range(rng.integers(4) + 1):
        axis, half = _toward(angle), radius * rng.uniform(0, 1.5)
        size = (half, radius, 2 * floaters.softness * radius)
        links.append((loss, place + axis * half * bool(links), velocity, axis, *size))
        place = links[-1][1] + axis * (half + 0.7 * radius)
        angle, radius = angle + rng.normal(0, 0.8), radius * rng.uniform(0.5, 1)
        loss *= rng.uniform(0.5, 0.9)
    return links


@kernel
def occlusion_db(shades: Array, time_s: float, x: float, y: float) -> float:
    """The light lost there and back at (x, y) of the `oct` frame."""
    total = 0.0
    for index in range(len(shades)):
        shade = shades[index]
        u = x - shade.centre_mm[0] - shade.velocity_mm_s[0] * time_s
        v = y - shade.centre_mm[1] - shade.velocity_mm_s[1] * time_s
        along = max(abs(u * shade.axis[0] + v * shade.axis[1]) - shade.half_length_mm, 0.0)
        distance = math.sqrt(along**2 + (v * shade.axis[0] - u * shade.axis[1]) ** 2)
        cover = min(max(0.5 + (shade.radius_mm - distance) / shade.edge_mm, 0.0), 1.0)
        total += shade.loss_db * cover * cover * (3 - 2 * cover)
    return total
