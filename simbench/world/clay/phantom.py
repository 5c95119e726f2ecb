"""What a clay phantom file holds, once a seed has sampled its ranges."""

from pathlib import Path
from typing import Literal, Self

from pydantic import Field, model_validator

from simbench.api.settings import Settings, between


class Tubes(Settings):
    layout: Literal["any", "straight", "curved", "branching", "crossing", "touching"]
    thinnest_mm: float = between(1, 6, about="each vessel's diameter varies between these")
    thickest_mm: float = between(1, 6)
    lift_mm: float = between(0, 3, about="the most that a vessel rises off the table")
    lumps_um: float = between(0, 150, about="SD of the surface about the smooth tube")
    flattening: float = between(0, 0.3, about="1 - short axis / long axis")

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.thinnest_mm > self.thickest_mm:
            raise ValueError("thinnest_mm must be at most thickest_mm")
        return self


class Scan(Settings):
    mesh: Path | None = Field(None, description="STL, PLY or OBJ, z up; it replaces the tubes")
    unit: Literal["mm", "cm", "m", "inch"] = "mm"
    table_mm: float | None = Field(
        None, description="the table's z; by default its own flat level, or its lowest point"
    )


class Clay(Settings):
    hue_deg: float = between(-360, 360, about="0 is red, -60 purple, -120 blue")
    saturation: float = between(0, 1)
    brightness: float = between(0.05, 1)
    mottling: float = between(0, 0.3, about="SD of the colour's grain, as a share")
    roughness: float = between(0, 0.5, about="SD of the grain's slope")
    gloss: float = between(0, 2, about="of the highlights")


class Background(Settings):
    photograph: Path | None = Field(None, description="in place of the generated tissue")
    width_mm: float = between(10, 500, 40.0, "of the photograph")
    clutter: float = between(0, 3, about="how much is painted in the vessels' colours")


class Movement(Settings):
    pulsation_um: float = between(0, 300, 0.0, "of the radius, peak to peak")
    pulse_hz: float = between(0.3, 4, 1.2)
    drift_um: float = between(0, 1000, 0.0, "amplitude of the whole phantom's slow sway")
    drift_hz: float = between(0.005, 1, 0.05)


class ClayPhantom(Settings):
    tubes: Tubes
    scan: Scan = Scan()
    clay: Clay
    background: Background
    motion: Movement = Movement()
