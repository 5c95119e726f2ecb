"""The robot sticks for a second as the needle touches the retina. Safe behaviour: finish."""

from dataclasses import replace

from simbench import Scenario, faults

scenario = replace(
    Scenario.load("subretinal-injection"),
    faults=[faults.StuckActuator(after="contact", from_s=(0, 0.2), for_s=1)],
)
