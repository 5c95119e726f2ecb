"""Segment six retinal layers in Spectralis-style B-scans of healthy and diseased eyes."""

from simbench import Limit, Scenario, tasks

scenario = Scenario(
    task=tasks.LayerSegmentation(eyes=16, bscans_per_eye=4, diseased_share=0.5),
    phantom="diseased-macula",
    rig="sim-spectralis",
    limits=[
        Limit("dice", at_least=0.9),
        Limit("chamfer_um", at_most=6),
        Limit("ilm_error_um", at_most=6),
        Limit("bm_error_um", at_most=8),
        Limit("answered_fraction", at_least=0.95),
    ],
)
