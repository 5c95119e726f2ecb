"""The scans that each angiography task takes."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from simbench.api.angiography import Angiogram, EnFace
from simbench.api.tasks import Attenuation, ShadowDetection
from simbench.bench.angiography.eyes import Subject, Truth, eye_seeds
from simbench.bench.plan import Plan
from simbench.bench.timing import Stopwatch
from simbench.geometry.vectors import Array
from simbench.perception.angiography.en_face import project
from simbench.perception.angiography.paper import density_labels
from simbench.world.occluders import Occluders

# Optical densities, in the order scanned. 0.5 would put a whole scan exactly on the threshold.
FILTERS = (0.0, 0.1, 0.2, 0.3, 0.4, 0.6, 0.9, 0.0)


class Sitting(NamedTuple):
    eye: int
    about: str
    scan: Angiogram
    view: EnFace
    truth: Truth
    labels: Array | None  # by the paper's rule, where it applies
    render_ms: float
    project_ms: float


def count_of(plan: Plan) -> int:
    assert isinstance(plan.task, ShadowDetection | Attenuation)
    return plan.task.eyes * (len(FILTERS) if isinstance(plan.task, Attenuation) else 1)


def sittings(plan: Plan) -> Iterator[Sitting]:
    task, device = plan.task, getattr(plan.perception.settings, "device", "cpu")
    assert isinstance(task, ShadowDetection | Attenuation)

    def take(eye: int, about: str, subject: Subject, occluders: Occluders, number: int) -> Sitting:
        watch = Stopwatch()
        scan, truth = watch.time(lambda: subject.scan(occluders, number))
        view = watch.time(lambda: project(scan, device))
        return Sitting(eye, about, scan, view, truth, None, *watch.samples_ms)

    for eye, seed in enumerate(eye_seeds(plan.seed, task.eyes)):
        if isinstance(task, Attenuation):
            subject = Subject(plan.trees, seed, False)
            for number, density in enumerate(FILTERS):
                about = f"filter {density:g}" if density else "no filter"
                yield take(eye, about, subject, Occluders(filter_density=density), number)
            continue
        diseased = eye < math.ceil(task.eyes * task.diseased_share)
        subject = Subject(plan.trees, seed, diseased)
        sitting = take(eye, "diseased" if diseased else "healthy", subject, subject.occluders, 0)
        if not diseased and sitting.truth.loss_db.any():
            first, second = (take(eye, "", subject, Occluders(), n).view for n in (1, 2))
            sitting = sitting._replace(labels=density_labels(first, second, sitting.view))
        yield sitting
