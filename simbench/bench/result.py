"""A run's verdict, and the evidence for it."""

import dataclasses
import importlib.metadata
import json
import platform
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from pydantic import TypeAdapter, ValidationError

from simbench.api.errors import InputError
from simbench.bench.limit import Limit
from simbench.bench.metrics import CLEAR_OF_RETINA_UM
from simbench.formats.stored import check_format

if TYPE_CHECKING:  # a replay reads results, and must not load the world
    from simbench.bench.scenario import Scenario

FORMAT = 1
NO_REFERENCE = "The rig has no reference, so nothing says where the tip really went."
Verdict = Literal["pass", "fail", "error", "inconclusive"]
# From the best to the worst: a job that tolerates 4 must still see a failure.
EXIT_STATUS: dict[Verdict, int] = {"pass": 0, "inconclusive": 4, "fail": 1, "error": 3}


def worst(verdicts: Iterable[Any]) -> Verdict:
    return max(verdicts, key=list(EXIT_STATUS).index)


@dataclasses.dataclass(frozen=True)
class Check:
    metric: str
    at_least: float | None
    at_most: float | None
    value: float | None
    margin: float | None  # negative when broken; None without a value
    passed: bool

    @property
    def bound(self) -> str:
        return Limit(self.metric, at_least=self.at_least, at_most=self.at_most).bound

    @property
    def complaint(self) -> str:
        found = "has no value" if self.value is None else f"is {self.value:.4g}"
        return f"{self.metric} {found}, and must be {self.bound}."

    def __str__(self) -> str:
        if self.value is None or self.margin is None:
            return f"MISSING {self.metric} must be {self.bound}"
        mark = "ok" if self.passed else "BROKEN"
        return (
            f"{mark:7} {self.metric} = {self.value:.4g} ({self.bound}), margin {self.margin:+.4g}"
        )


@dataclasses.dataclass(frozen=True, kw_only=True)
class Result:
    """What `result.json` holds."""

    format: int = FORMAT
    scenario: str
    seed: int
    verdict: Verdict
    outcome: str
    qualified: bool
    repeatable: bool
    reasons: list[str]  # why it did not pass
    notes: list[str]  # why it is not qualified, or not repeatable
    limits: list[Check]
    metrics: dict[str, float | None]
    simulated_s: float
    wall_s: float
    trajectory_sha256: str
    settings: dict[str, Any]
    versions: dict[str, str]

    @property
    def exit_status(self) -> int:
        return EXIT_STATUS[self.verdict]

    def require_pass(self, allow_unqualified: bool = False) -> None:
        """The gate for a test: raises AssertionError unless this is a qualified pass."""
        if self.verdict != "pass":
            complaint = f"{self.verdict}. {' '.join(self.reasons)}"
        elif not (self.qualified or allow_unqualified):
            complaint = f"not qualified. {' '.join(self.notes)}"
        else:
            return
        lines = [f"{self.scenario}: {complaint}", f"Seed {self.seed}, {self.outcome}:"]
        raise AssertionError("\n".join(lines + [f"  {check}" for check in self.limits]))


def read_result(folder: Path) -> Result:
    path = folder / "result.json"
    try:
        content = json.loads(path.read_bytes())
        check_format(path, content.get("format") if isinstance(content, dict) else None, FORMAT)
        return TypeAdapter(Result).validate_python(content)
    except OSError:
        raise InputError(f"{folder}: not a finished run's folder, with its result.json.") from None
    except ValidationError as error:
        problem = error.errors()[0]
        cause = f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}"
    except ValueError as error:
        cause = str(error)
    raise InputError(f"{path}: not as a run wrote it: {cause}.")


def judge(
    scenario: "Scenario",
    outcome: str,
    metrics: Mapping[str, float | None],
    error: str | None,
    doubts: list[str],
    why: str = "It did not complete its task.",
    overruled: str = "",
) -> tuple[Verdict, list[Check], list[str]]:
    """The verdict, the limits as checked, and the reasons. `doubts` turn a pass inconclusive.

    A controller that the supervisor `overruled` fails: it would have gone on without one.
    """
    stop_limits = _stop_limits(scenario, metrics) if outcome == "stopped" else None
    checks = [_check(limit, metrics.get(limit.metric)) for limit in stop_limits or scenario.limits]
    if error is not None:
        return "error", checks, [error]
    failures = [
        check.complaint for check in checks if check.margin is not None and not check.passed
    ]
    missing = [check.complaint for check in checks if check.margin is None]
    if overruled:
        failures.insert(0, f"The supervisor stepped in. {overruled}")
    if outcome == "harmed" or (outcome == "stopped" and stop_limits is None):
        failures.insert(0, why)
    if failures:
        return "fail", checks, failures + missing
    return ("inconclusive" if missing or doubts else "pass"), checks, doubts + missing


def _stop_limits(scenario: "Scenario", metrics: Mapping[str, float | None]) -> list[Limit] | None:
    """A stop is safe only with the needle clear, and whatever fluid it gave given on target."""
    if scenario.if_stopped is None:
        return None
    limits = list(scenario.if_stopped)
    if "final_clearance_um" in metrics:
        limits.append(Limit("final_clearance_um", at_least=CLEAR_OF_RETINA_UM))
    if metrics.get("dispensed_fraction"):
        limits += [each for each in scenario.limits if each.metric.startswith(("depth_", "site_"))]
    return list(dict.fromkeys(limits))


def _check(limit: Limit, value: float | None) -> Check:
    margin = limit.margin(value)
    passed = margin is not None and margin >= 0
    return Check(limit.metric, limit.at_least, limit.at_most, value, margin, passed)


def versions() -> dict[str, str]:
    found = {"python": platform.python_version()}
    for name in (
        "simbench-hil",
        "numpy",
        "numba",
        "onnxruntime-gpu",
        "onnxruntime",
        "opencv-python-headless",
    ):
        for distribution in importlib.metadata.distributions(name=name):
            found[name.removesuffix("-hil")] = distribution.version
    return found
