"""Runs the tasks in which nothing moves."""

import time
from collections.abc import Callable

from simbench.api.errors import PluginError, SimbenchError
from simbench.api.tasks import Attenuation, LayerSegmentation, ShadowDetection
from simbench.bench.angiography.trial import angiography_exam
from simbench.bench.interrupts import interrupts
from simbench.bench.layers import layers_exam
from simbench.bench.plan import Plan
from simbench.bench.trial import Exam, OpenRecord, Trial

OFFLINE: dict[type, Callable[[Plan], Exam]] = {
    LayerSegmentation: layers_exam,
    ShadowDetection: angiography_exam,
    Attenuation: angiography_exam,
}


def run_offline(plan: Plan, open_record: OpenRecord) -> Trial:
    trial, exam, start = Trial(), None, time.perf_counter()
    try:
        # Before the record is opened, so that a refused setting costs no earlier record.
        exam = OFFLINE[type(plan.task)](plan)
    except PluginError as failure:
        trial.error = str(failure)
    with open_record(None) as writer:
        if exam is not None:
            stage = exam.stage
            try:
                with interrupts(lambda error: setattr(stage, "interruption", error), [stage]):
                    trial.metrics, trial.sha256 = exam.score(writer)
                trial.outcome = "completed"
            except SimbenchError as failure:
                trial.error = str(failure)
    trial.wall_s = time.perf_counter() - start
    return trial
