"""Dim healthy eyes with filters: outside shadows, vessel density must not follow the signal."""

from simbench import Limit, Scenario, tasks

scenario = Scenario(
    task=tasks.Attenuation(eyes=10),
    phantom="vascular-macula",
    rig="sim-octa",
    limits=[
        Limit("density_r_after", at_least=-0.15, at_most=0.15),
        Limit("density_change_pct", at_most=2),
        Limit("density_error_pct", at_most=5),
        Limit("vessel_accuracy", at_least=0.8),
        Limit("kept_pct", at_least=95),
        Limit("shadow_sensitivity", at_least=0.75),
    ],
)
