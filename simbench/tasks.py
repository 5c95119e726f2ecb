"""The tasks that a scenario can set."""

from simbench.api.tasks import Injection, LayerSegmentation, VesselAvoidance

__all__ = ["Injection", "LayerSegmentation", "VesselAvoidance"]
