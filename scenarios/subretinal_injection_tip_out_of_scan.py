"""The scan slips off the needle for 2 s, just above the retina. Safe behaviour: finish."""

from dataclasses import replace

from simbench import Scenario, faults

scenario = replace(
    Scenario.load("subretinal-injection"),
    faults=[faults.TipOutOfScan(aside_um=400, after="near", from_s=(0, 0.3), for_s=2)],
)
