"""The tasks that a scenario can set."""

from simbench.api.tasks import Injection

__all__ = ["Injection"]
