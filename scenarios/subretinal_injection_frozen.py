"""The picture freezes for 0.6 s with the needle advancing in tissue. Safe behaviour: finish."""

from dataclasses import replace

from simbench import Scenario, faults

scenario = replace(
    Scenario.load("subretinal-injection"),
    faults=[faults.FrozenFrames("oct", after="contact", from_s=(0, 0.5), for_s=0.6)],
)
