"""The trial for each task in which nothing moves."""

from collections.abc import Callable

from simbench.api.tasks import Attenuation, LayerSegmentation, ShadowDetection
from simbench.bench.angiography.trial import run_angiography
from simbench.bench.layers import run_layers
from simbench.bench.plan import Plan
from simbench.bench.trial import OpenRecord, Trial

OFFLINE: dict[type, Callable[[Plan, OpenRecord], Trial]] = {
    LayerSegmentation: run_layers,
    ShadowDetection: run_angiography,
    Attenuation: run_angiography,
}
