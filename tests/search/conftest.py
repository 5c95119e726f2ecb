import dataclasses
import itertools

import pytest

from simbench.bench.campaign.job import Episode, Reply
from simbench.bench.result import Result, judge
from simbench.bench.scenario import Scenario

PAPER = Scenario.load("distance-paper-safe-speed")


class FormulaPool:
    """Episodes of the paper's scenario whose metrics are a formula of (seed, settings).

    The searches' own logic needs thousands of them. Like workers, it ends jobs out of order.
    """

    def __init__(self, formula, workers=1):
        self.formula, self.workers, self.jobs = formula, workers, []

    def run(self, jobs):
        numbered = enumerate(jobs)
        while batch := list(itertools.islice(numbered, self.workers)):
            for number, job in reversed(batch):
                self.jobs.append(job)
                found = self.formula(job.seed, job.settings)
                yield Episode(number, job, self.reply(job, found))

    def reply(self, job, found):
        if isinstance(found, Reply):
            return found
        result = self.result(job, found)
        return Reply(result, overruled="by" in found, doubts=found.get("doubts", ()))

    @staticmethod
    def result(job, found):
        metrics = {"rpe_clearance_um": 10, "time_to_target_s": 3, "delivered_fraction": 1} | found
        metrics["rpe_penetration_um"] = max(-metrics["rpe_clearance_um"], 0)
        outcome = "harmed" if metrics["rpe_penetration_um"] else found.get("outcome", "completed")
        verdict, checks, reasons = judge(
            PAPER, outcome, metrics, None, found.get("doubts", []), "No.", found.get("by")
        )
        known = {"verdict": verdict, "outcome": outcome, "limits": checks, "reasons": reasons}
        known |= {
            "notes": [],
            "qualified": True,
            "repeatable": True,
            "seed": job.seed,
            "metrics": metrics,
            "simulated_s": 1.0,
            "trajectory_sha256": str(found),
        }
        return Result(**{each.name: known.get(each.name) for each in dataclasses.fields(Result)})


@pytest.fixture
def formula_pool():
    return FormulaPool


@pytest.fixture
def quick():
    """A thin retina and a slower control loop shorten the paper's episodes."""
    return {"phantom.shape.thickness_scale": [0.5, 0.6], "rig.control_rate_hz": 250}
