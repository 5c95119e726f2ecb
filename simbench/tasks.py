"""The tasks that a scenario can set."""

from simbench.api.tasks import Injection, LayerSegmentation

__all__ = ["Injection", "LayerSegmentation"]
