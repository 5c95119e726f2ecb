"""The tasks that a scenario can set."""

from simbench.api.tasks import (
    Attenuation,
    Injection,
    LayerSegmentation,
    ShadowDetection,
    VesselAvoidance,
)

__all__ = ["Attenuation", "Injection", "LayerSegmentation", "ShadowDetection", "VesselAvoidance"]
