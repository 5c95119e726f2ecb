"""Which way each metric is worse."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

HIGHER, LOWER = 1, -1
# Taken from the wall clock, so they follow the machine and its load.
MEASURED = {"perception_ms", "controller_ms", "render_ms"}
# They describe the trial, or are best in the middle. The verdict and other metrics cover them.
NEUTRAL = {
    *("dispensed_fraction", "final_clearance_um", "alarm_pct", "untracked_pct", "past_travel_pct"),
    *("active_s", "active_in_travel_s", "active_in_travel_pct"),
    *("shadowed_pct", "discarded_pct", "density_mean_pct", "shadow_area_r"),
    *("density_r_clear", "density_r_before", "density_r_after", "true_density_r"),
}
_WORDS = {
    LOWER: "clearance|dice|sensitivity|specificity|accuracy|answered|delivered|lead|gap|kept",
    HIGHER: "error|penetration|time|drag|force|limited|contacts|standoff|false|chamfer|latency"
    "|missed|turnaround|jitter|dropped|punctures|shadow_at|shadowed|marked|change|repeatability",
}


def worse_way(metric: str, limits: Sequence[Mapping[str, Any]] = ()) -> int | None:
    """By the words in its name, or else by its one-sided limit. None if it has no such way."""
    if metric in MEASURED | NEUTRAL:
        return None
    for way in (HIGHER, LOWER):
        if re.search(f"(^|_)({_WORDS[way]})(_|$)", metric):
            return way
    sides = {
        way
        for limit in limits
        for side, way in (("at_most", HIGHER), ("at_least", LOWER))
        if limit["metric"] == metric and limit[side] is not None
    }
    return sides.pop() if len(sides) == 1 else None
