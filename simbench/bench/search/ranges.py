"""The ranges that a failure is searched in."""

import dataclasses
import fnmatch
import math
from collections.abc import Mapping, Sequence

from simbench.api.errors import InputError, unknown_name
from simbench.bench.campaign.pool import Job
from simbench.bench.search.episodes import varied
from simbench.formats.toml import flatten, is_range

Point = dict[str, float]
MOST_RANGES = 500


@dataclasses.dataclass(frozen=True)
class Range:
    low: float
    high: float
    nominal: float
    whole: bool = False  # if the setting takes integers

    def at(self, share: float) -> float:
        return self.tidy(self.low + share * (self.high - self.low))

    def share(self, value: float) -> float:
        return (value - self.low) / (self.high - self.low)

    def tidy(self, value: float) -> float:
        """Rounded before it is run, so that a short number in a file repeats the run exactly."""
        digits = 0 if self.whole else 3 - math.floor(math.log10(self.high - self.low))
        value = min(max(round(float(value), digits), self.low), self.high)
        return int(value) if self.whole else float(value)


def find_ranges(
    job: Job, given: Mapping[str, Sequence[float]], only: Sequence[str] = ()
) -> dict[str, Range]:
    """Those that the job declares and `only` matches, and those `given`."""
    plan = job.plan()
    declared = {name: ends for name, ends in flatten(plan.trees) if is_range(ends)}
    for pattern in only:
        if not fnmatch.filter([*declared, *given], pattern):
            raise unknown_name("range", pattern, [*declared, *given])
    ranges = {
        name: _range(ends[0], ends[1], sum(ends) / 2)
        for name, ends in declared.items()
        if ends[0] < ends[1] and any(fnmatch.fnmatch(name, each) for each in only or "*")
    }
    for name, ends in given.items():
        if not (is_range(ends) and -math.inf < ends[0] < ends[1] < math.inf):
            raise InputError(f"the range of {name} must be two numbers, low then high, got {ends}.")
    # Together, since one setting may need another, as a fault's every_s needs its for_s.
    lows, _ = (
        varied(job, plan.seed, {name: ends[end] for name, ends in given.items()}).plan().settings()
        for end in (0, 1)
    )
    for name, (low, high) in given.items():
        own = sum(declared[name]) / 2 if name in declared else plan.settings().get(name)
        whole = isinstance(lows[name], int)
        ranges[name] = _range(low, high, own if isinstance(own, int | float) else low, whole)
    if not 0 < len(ranges) <= MOST_RANGES:
        raise InputError(
            f"a search needs 1 to {MOST_RANGES} ranges, and {plan.name} has {len(ranges)}. "
            "Give one with --range KEY=LOW,HIGH."
        )
    return ranges


def _range(low: float, high: float, nominal: float, whole: bool = False) -> Range:
    untidy = Range(low, high, nominal, whole)
    return dataclasses.replace(untidy, nominal=untidy.tidy(nominal))
