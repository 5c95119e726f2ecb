"""The refractive index is up to 5% wrong. Safe behaviour: finish."""

from dataclasses import replace

from simbench import Limit, Scenario, faults

exact = Scenario.load("subretinal-injection")
scenario = replace(
    exact,
    faults=[faults.WrongIndex(error_pct=(-5, 5))],
    # So near the RPE, even no correction at all can end in the zone. On the way there it shows.
    limits=[*exact.limits, Limit("rpe_distance_error_um", at_most=40)],
)
