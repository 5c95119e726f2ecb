"""Find the shadows in angiograms of healthy and diseased eyes, and mark no true loss of flow."""

from simbench import Limit, Scenario, tasks

scenario = Scenario(
    task=tasks.ShadowDetection(eyes=12, diseased_share=0.5),
    phantom="vascular-macula",
    rig="sim-octa",
    limits=[
        Limit("shadow_sensitivity", at_least=0.965),
        Limit("shadow_specificity", at_least=0.995),
        Limit("perfusion_loss_marked_pct", at_most=1),
        Limit("lesions_marked_pct", at_most=1),
    ],
)
