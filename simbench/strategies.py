"""Hypothesis strategies for users' tests. Each shrinks toward the nominal case."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from simbench.api.errors import InputError, unknown_name
from simbench.api.tasks import Injection
from simbench.bench.catalog import locate, read_description
from simbench.formats.toml import flatten, is_range
from simbench.sim.faults.kinds import EVENTS, KINDS, Fault

try:
    from hypothesis import strategies as st
except ModuleNotFoundError:
    raise InputError("simbench.strategies needs Hypothesis: pip install hypothesis") from None

Span = tuple[float, float]
# From harmless to what a lab could meet on a bad day.
_SEVERITIES: dict[str, dict[str, Span]] = {
    "delay": {"ms": (0, 150)},
    "jitter": {"ms": (0, 80)},
    "dropped_frames": {"rate": (0, 1)},
    "reordered_frames": {"rate": (0, 0.3), "ms": (0, 300)},
    "signal_loss": {"db": (0, 15)},
    "stripes": {"share": (0, 0.05), "levels": (0, 120)},
    "blur": {"sd_px": (0, 3)},
    "tip_out_of_scan": {"aside_um": (0, 800)},
    "wrong_index": {"error_pct": (-8, 8)},
    "calibration_error": {"um": (0, 400), "deg": (0, 3)},
    "calibration_drift": {"um_s": (0, 40)},
    "slow_actuator": {"bandwidth_share": (1, 0.15)},
    "saturated_actuator": {"speed_mm_s": (20, 0.5)},
    "head_movement": {"um": (0, 400), "rise_s": (1, 0.2)},
    "bent_needle": {"um": (0, 250)},
}


def _between(nominal: float, low: float, high: float) -> st.SearchStrategy[float]:
    """In hundredths of the way from `nominal` to an end, since whole numbers shrink quickly."""
    steps = st.integers(-100 if low < nominal else 0, 100 if high > nominal else 0)
    return steps.map(
        lambda k: round(nominal + k / 100 * (high - nominal if k > 0 else nominal - low), 9)
    )


def _around_the_middle(spans: dict[str, Span]) -> st.SearchStrategy[dict[str, float]]:
    return st.fixed_dictionaries({name: _between(sum(x) / 2, *x) for name, x in spans.items()})


def phantoms(phantom: str | Path = "porcine-retina") -> st.SearchStrategy[dict[str, float]]:
    """`settings` that fix every range of a bundled phantom, or of a file."""
    values = flatten(read_description("phantom", locate("phantom", phantom)), "phantom.")
    return _around_the_middle({name: value for name, value in values if is_range(value)})


def poses() -> st.SearchStrategy[dict[str, float]]:
    """`settings` for an injection: the site, and where the needle starts and points."""
    return _around_the_middle(
        {
            "task.site_x_mm": (-0.4, 0.4),
            "task.site_y_mm": (-0.4, 0.4),
            "task.start_above_ilm_mm": (0.4, 1.1),
            "phantom.needle.azimuth_deg": (-180, 180),
            "phantom.needle.elevation_deg": (45, 65),
            "phantom.needle.aim_error_um": (0, 200),
        }
    )


def faults(
    task: type = Injection, kinds: Iterable[type[Fault]] | None = None
) -> st.SearchStrategy[Fault]:
    """One fault that suits a class of `simbench.tasks`, with its size and its timing."""
    if task not in EVENTS:
        raise unknown_name(
            "task", getattr(task, "__name__", ""), [each.__name__ for each in EVENTS]
        )
    suited = [each for each in kinds or KINDS.values() if task in each.tasks]
    if not suited:
        raise InputError(f"none of these faults applies to {task.__name__}.")
    return st.one_of([_fault(kind, task) for kind in suited])


def _fault(kind: type[Fault], task: type) -> st.SearchStrategy[Fault]:
    values: dict[str, st.SearchStrategy[Any]] = {
        name: _between(0 if span[0] < 0 else span[0], min(span), max(span))
        for name, span in _SEVERITIES.get(kind.kind(), {}).items()
    }
    return st.builds(
        kind,
        after=st.sampled_from(EVENTS[task]),
        from_s=_between(0, 0, 1),
        for_s=st.none() | _between(0.05, 0.05, 3),
        **values,
    )
