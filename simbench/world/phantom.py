"""What a retina phantom file holds, once a seed has sampled its ranges."""

import math
from typing import Literal, Self

import numpy as np
from pydantic import model_validator

from simbench.api.settings import Settings, between
from simbench.geometry.needle import NeedleShape
from simbench.world.occluders import Occluders


class Layer(Settings):
    thickness_um: float = between(1, 600)
    backscatter_db: float = between(-60, 15, about="against a typical RPE")
    attenuation_per_mm: float = between(0, 60, about="one way")
    fade_um: float = between(0, 50, 0.0, "of its underside that blends into the next layer")


class Layers(Settings):
    rnfl: Layer
    gcl: Layer
    ipl: Layer
    inl: Layer
    opl: Layer
    onl: Layer
    elm: Layer
    myoid: Layer
    ellipsoid: Layer
    outer_segments: Layer
    rpe_apical: Layer
    rpe: Layer
    rpe_basal: Layer
    choroid: Layer
    sclera: Layer


class Shape(Settings):
    depth_mm: float = between(-1, 4, about="of the ILM at the origin, below the image's top")
    radius_mm: float = between(5, 1000, about="of curvature")
    tilt_deg: float = between(0, 35)
    waviness_um: float = between(0, 60, about="RMS of the whole wall, over about 1 mm")
    ripple_um: float = between(0, 20, about="RMS of the ILM, over about 0.15 mm")
    ilm_um: float = between(0, 10, 0.0, "of the faint sheet on top of the nerve fibres")
    thickness_scale: float = between(0.5, 2, about="multiplies every layer above the RPE")
    thickness_variation: float = between(0, 0.5, about="relative, within one eye")
    rnfl_variation: float = between(0, 1, about="relative, within one eye")
    refractive_index: float = between(1.3, 1.45)
    vitreous_index: float = between(1.0, 1.45)
    choroid_texture: float = between(0, 3, about="SD of log backscatter")
    retina_texture: float = between(0, 1, about="SD of log backscatter")


class Fovea(Settings):
    distance_mm: float = between(0, 5, about="from the origin")
    radius_mm: float = between(0.1, 1.5)
    depth: float = between(0, 0.99, about="share of the inner layers that the pit lacks")


class Vessels(Settings):
    diameter_um: float = between(0, 300, about="of the large vessels")
    spacing_mm: float = between(0.4, 10)
    small_diameter_um: float = between(0, 100)
    small_spacing_mm: float = between(0.2, 10)
    bulge: float = between(0, 0.9, about="share of a large vessel that stands above the ILM")
    backscatter_db: float = between(-30, 10)
    attenuation_per_mm: float = between(0, 60)


class Lesion(Settings):
    chance: float = between(0, 1, 0.0, "that an eye has it")
    height_um: float = between(0, 1000, 100.0)
    radius_mm: float = between(0.05, 5, 1.0)
    distance_mm: float = between(0, 6, 0.5, "from the fovea")
    backscatter_db: float = between(-60, 10, -15.0, "of what fills it; for an opacity, the loss")


class Disease(Settings):
    drusen: Lesion = Lesion()
    detachment: Lesion = Lesion()
    fluid: Lesion = Lesion()
    oedema: Lesion = Lesion()
    atrophy: Lesion = Lesion()
    membrane: Lesion = Lesion()
    hyaloid: Lesion = Lesion()
    disc: Lesion = Lesion()
    opacity: Lesion = Lesion()

    def with_one_certain(self, names: tuple[str, ...], rng: np.random.Generator) -> Self:
        """One of `names`, chosen by their chances, is sure to grow. With no chances, none does."""
        chances = np.array([getattr(self, name).chance for name in names])
        if not chances.any():
            return type(self)()
        name = str(rng.choice(names, p=chances / chances.sum()))
        certain = getattr(self, name).model_copy(update={"chance": 1.0})
        return self.model_copy(update={name: certain})


class Motion(Settings):
    heartbeat_um: float = between(0, 200, about="peak to peak")
    heartbeat_hz: float = between(0.3, 4)
    breathing_um: float = between(0, 500, about="amplitude: half of peak to peak")
    breathing_hz: float = between(0.05, 1)
    cycle_variation: float = between(0, 0.3, about="SD of each cycle's period and amplitude")
    lateral_share: float = between(0, 1, about="sideways motion over motion along the beam")
    drift_um_s: float = between(0, 100)


class Tissue(Settings):
    puncture_force_mn: float = between(0.1, 50, about="when pushed faster than it relaxes")
    puncture_indentation: float = between(0.05, 0.95, about="share of the ILM-to-RPE thickness")
    relaxed_share: float = between(0.05, 1, about="of the force that a held dimple keeps")
    relaxation_s: float = between(0.01, 60)
    spring_back_s: float = between(0.002, 5)
    friction_mn_per_mm: float = between(0, 50, about="per length of needle in tissue")
    side_stiffness_mn_per_mm: float = between(0, 200)
    rpe_stiffness_mn_per_mm: float = between(0, 2000)
    rpe_breach_um: float = between(1, 100)
    bleb_reach_um: float = between(5, 200, about="a bleb forms with the tip this near the RPE")
    bleb_aspect: float = between(0.05, 0.6, about="height over radius")


class Eye(Settings):
    radius_mm: float = between(6, 16)
    trocar_stiffness_mn_per_mm: float = between(0, 5000)
    turning_stiffness_mn_per_mm: float = between(10, 100_000, about="felt at the eye's wall")
    turning_s: float = between(0.005, 2)


class Needle(Settings):
    diameter_um: float = between(30, 1000)
    bore: float = between(0.1, 0.9, about="inner over outer diameter")
    bevel_deg: float = between(10, 80, about="between the cut face and the axis")
    bevel: Literal["down", "up"]
    length_mm: float = between(1, 10, about="from the apex to the shaft")
    shaft_diameter_um: float = between(100, 1500)
    modulus_gpa: float = between(1, 500)
    elevation_deg: float = between(25, 75, about="above the image's horizontal")
    azimuth_deg: float = between(-360, 360)
    aim_error_um: float = between(0, 500, about="by which it misses the site at the start")

    @model_validator(mode="after")
    def _parts_fit(self) -> Self:
        if self.shaft_diameter_um < self.diameter_um:
            raise ValueError("shaft_diameter_um must be at least diameter_um")
        if self.diameter_um / 1000 / math.tan(math.radians(self.bevel_deg)) > self.length_mm:
            raise ValueError("the bevel is longer than length_mm")
        return self

    def shape(self) -> NeedleShape:
        return NeedleShape(
            self.diameter_um / 2000,
            math.radians(self.bevel_deg),
            1.0 if self.bevel == "down" else -1.0,
            self.length_mm,
            self.shaft_diameter_um / 2000,
        )


class RetinaPhantom(Settings):
    shape: Shape
    layers: Layers
    fovea: Fovea
    vessels: Vessels
    motion: Motion
    tissue: Tissue
    eye: Eye
    needle: Needle
    disease: Disease = Disease()
    occluders: Occluders = Occluders()
