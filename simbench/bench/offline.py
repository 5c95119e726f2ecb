"""The trial for each task in which nothing moves."""

from collections.abc import Callable

from simbench.api.tasks import LayerSegmentation
from simbench.bench.layers import run_layers
from simbench.bench.plan import Plan
from simbench.bench.trial import OpenRecord, Trial

OFFLINE: dict[type, Callable[[Plan, OpenRecord], Trial]] = {LayerSegmentation: run_layers}
