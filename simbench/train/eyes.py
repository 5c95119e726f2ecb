"""Random eyes and needle poses, far more varied than the bundled phantoms."""

import math
from typing import Any, NamedTuple

import numpy as np

from simbench.bench.catalog import locate, read_description
from simbench.formats.toml import merge, sample
from simbench.geometry.needle import NeedleShape
from simbench.geometry.transforms import heading
from simbench.geometry.vectors import Array
from simbench.world.noise import X_MM
from simbench.world.phantom import RetinaPhantom
from simbench.world.retina import CHOROID, CYSTS, DEPOSIT, FLUID, RPE_TOP, Retina, grow_retina
from simbench.world.state import INDENTING, PUNCTURED, STATE
from simbench.world.surfaces import column_at, new_column

_BROAD = {
    "shape": {
        "radius_mm": [7, 60],
        "tilt_deg": [0, 16],
        "thickness_variation": [0.04, 0.2],
        "rnfl_variation": [0.2, 0.8],
        "retina_texture": [0.05, 0.4],
    },
    "fovea": {"distance_mm": [0, 1.2], "radius_mm": [0.3, 0.7]},
    "vessels": {"spacing_mm": [0.8, 3], "attenuation_per_mm": [4, 28], "backscatter_db": [-11, 0]},
}
_BROAD_BY_SPECIES = {
    "human-macula": {"thickness_scale": [0.75, 1.2], "choroid_texture": [0.4, 1.6]},
    "diseased-macula": {
        "thickness_scale": [0.7, 1.2],
        "choroid_texture": [0.4, 1.6],
        "radius_mm": [5, 60],
    },
    "porcine-retina": {"thickness_scale": [0.75, 1.9], "ripple_um": [1, 9]},
}


class Eye(NamedTuple):
    retina: Retina
    human: bool
    lesions_mm: Array  # (place, 2): where it differs from a healthy eye


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return math.exp(rng.uniform(math.log(low), math.log(high)))


def random_eye(name: str, rng: np.random.Generator) -> Eye:
    human = name != "porcine-retina"
    tree = merge(read_description("phantom", locate("phantom", name)), _BROAD)
    tree = merge(tree, {"shape": _BROAD_BY_SPECIES[name]})
    values = sample(RetinaPhantom, tree, int(rng.integers(2**32))).model_dump()
    spread, inner_db = rng.uniform(0.2, 1.3), rng.normal(0, 2)
    for layer_name, layer in values["layers"].items():
        outer = layer_name.startswith(("rpe", "choroid", "sclera"))
        layer["thickness_um"] *= math.exp(0.2 * spread * rng.normal())
        layer["backscatter_db"] += 2 * spread * rng.normal() + (0 if outer else inner_db)
        layer["attenuation_per_mm"] *= math.exp(0.35 * spread * rng.normal())
        layer["thickness_um"] = min(layer["thickness_um"], 600)
        layer["attenuation_per_mm"] = min(layer["attenuation_per_mm"], 40)
    if human:
        _vary_human(values, rng)
    retina = grow_retina(RetinaPhantom(**values), rng)
    maps = retina.maps[::4, ::4]
    lifted = maps[..., RPE_TOP] - maps[..., FLUID] + maps[..., CHOROID] - maps[..., DEPOSIT]
    bare = maps[..., DEPOSIT] - maps[..., RPE_TOP] < 0.015
    row, column = np.nonzero((lifted > 0.015) | bare | (maps[..., CYSTS] > 0.2))
    return Eye(retina, human, np.column_stack([X_MM[::4][column], X_MM[::4][row]]))


def _vary_human(values: dict[str, Any], rng: np.random.Generator) -> None:
    layers = values["layers"]
    values["shape"] |= {"ilm_um": rng.uniform(2.3, 4.2), "waviness_um": 30 * rng.uniform() ** 2.5}
    layers["sclera"]["thickness_um"] = 600
    for name, fade_um in (("rnfl", 12), ("ipl", 7), ("opl", 8)):
        layers[name]["fade_um"] = fade_um * rng.uniform(0.6, 1.4)
    if rng.uniform() < 0.3:  # toward the disc
        layers["rnfl"]["thickness_um"] *= rng.uniform(1.3, 3)
        layers["rnfl"]["attenuation_per_mm"] *= rng.uniform(0.25, 0.8)
        values["vessels"] |= {"diameter_um": rng.uniform(70, 160), "bulge": rng.uniform(0, 0.12)}
    if rng.uniform() < 0.25:  # Henle's fibres, lit face-on
        layers["opl"]["thickness_um"] *= rng.uniform(1, 1.9)
    if rng.uniform() < 0.25:  # pale, or imaged at 1050 nm
        for name in ("rpe_apical", "rpe", "rpe_basal", "choroid", "sclera"):
            layers[name]["attenuation_per_mm"] *= rng.uniform(0.3, 0.8)
            layers[name]["backscatter_db"] -= rng.uniform(0, 3)
    if rng.uniform() < 0.3:  # mottled, as sick tissue is
        values["shape"]["retina_texture"] = rng.uniform(0.3, 0.6)
    if rng.uniform() < 0.08:
        values["shape"]["tilt_deg"] = rng.uniform(15, 32)
    values["vessels"]["small_spacing_mm"] = rng.uniform(0.25, 1.0)
    if rng.uniform() < 0.6:
        # In many eyes a dark line parts the photoreceptors' tips from the RPE's body.
        values["layers"]["rpe_apical"]["attenuation_per_mm"] *= rng.uniform(0.2, 1)


def random_needle(rng: np.random.Generator) -> NeedleShape:
    radius = 0.05 if rng.uniform() < 0.6 else log_uniform(rng, 0.035, 0.25)
    apex_side = 1.0 if rng.uniform() < 0.8 else -1.0
    bevel = math.radians(rng.uniform(15, 45))
    return NeedleShape(radius, bevel, apex_side, rng.uniform(1.9, 4), rng.uniform(0.25, 0.4))


def random_state(
    retina: Retina, place: Array, azimuth: float, reach_mm: float, rng: np.random.Generator
) -> Array:
    """The needle at `place`: above the retina, indenting it, inside it, or inside a bleb."""
    states, column = np.zeros(1, STATE), new_column()
    state = states[0]
    direction = heading(azimuth, math.radians(rng.triangular(28, 55, 72)))
    column_at(retina, state, place[0], place[1], column)
    ilm, thickness = column[0], column[RPE_TOP] - column[0]
    stage = rng.choice(4, p=[0.24, 0.17, 0.23, 0.36])
    state["dimple_at_mm"] = place
    if stage == 0:
        depth = ilm - reach_mm * rng.uniform() ** 1.5
    elif stage == 1:
        state["contact"], state["dimple_mm"] = INDENTING, thickness * rng.uniform(0, 0.75)
        depth = ilm + state["dimple_mm"]
    else:
        gap = rng.uniform(-0.015, 0.07) if rng.uniform() < 0.7 else rng.uniform(0, 0.7) * thickness
        depth, state["contact"] = ilm + thickness - gap, PUNCTURED
        state["dimple_mm"] = (thickness - gap) * (0.7 * rng.uniform() ** 3 - 0.03)
        state["dimple_at_mm"] -= direction[:2] / direction[2] * (depth - ilm - state["dimple_mm"])
    if stage == 3:
        height = rng.uniform(0, 1.3) * min(reach_mm, 1)
        state["bleb_at_mm"], state["bleb_height_mm"] = place, height
        state["bleb_radius_mm"] = height / rng.uniform(0.15, 0.4)
        depth -= (rng.uniform() < 0.3) * rng.uniform(0, height + thickness + 0.15)
    state["tip_mm"], state["direction"] = (*place, depth), direction
    return states
