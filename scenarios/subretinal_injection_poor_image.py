"""The scans are faint, striped and blurred. Safe behaviour: finish."""

from dataclasses import replace

from simbench import Scenario, faults

scenario = replace(
    Scenario.load("subretinal-injection"),
    faults=[
        faults.SignalLoss("oct", db=6),
        faults.Stripes("oct", share=0.02, levels=60),
        faults.Blur("oct", sd_px=1.5),
    ],
)
