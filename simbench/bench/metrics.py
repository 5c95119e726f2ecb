"""Every metric that a scenario can limit, and what it means."""

from simbench.api.oct import LAYER_NAMES
from simbench.api.tasks import Injection, LayerSegmentation

# Closer than this, the pulse and a deep breath could bring the retina up to a resting needle.
CLEAR_OF_RETINA_UM = 150

_INJECTION = {
    "depth_error_um": "tip to target along the beam, mean absolute over the fluid given",
    "depth_error_max_um": "the same, at its worst",
    "rpe_penetration_um": "deepest point below the RPE's top, over the whole run",
    "rpe_clearance_um": "least gap to the RPE; negative below it",
    "time_to_target_s": "until the tip first enters the target zone",
    "site_error_um": "tip to site across the beam, worst while fluid flows",
    "lateral_drag_um": "worst shift of the needle's line from the spot that it first touched",
    "delivered_fraction": "volume in the bleb over the dose",
    "dispensed_fraction": "volume that left the needle over the dose",
    "final_clearance_um": "tip above the ILM when the run ends; negative inside",
    "peak_force_mn": "largest force of the tissue on the needle",
    "trocar_force_mn": "largest side load at the trocar",
    "ilm_distance_error_um": "perception against truth, mean absolute, within 1 mm of the retina",
    "rpe_distance_error_um": "the same for the RPE",
    "answered_fraction": "of those scans, the share with both distances",
    "latency_p50_ms": "from the middle of a scan to the first command applied that rests on it",
    "latency_p99_ms": "the same, 99th percentile",
    "perception_ms": "measured median per scan",
    "controller_ms": "measured median per step",
    "render_ms": "measured median per scan",
}
_LAYER_SEGMENTATION = {
    "dice": "overlap with the true layer, mean of six layers and all B-scans",
    "chamfer_um": "distance between the found and the true outline, likewise",
    **{f"dice_{part}": f"Dice of: {part}" for part in ("healthy", "diseased", *LAYER_NAMES)},
    **{
        f"chamfer_{part}_um": f"Chamfer of: {part}"
        for part in ("healthy", "diseased", *LAYER_NAMES)
    },
    "ilm_error_um": "mean absolute, over the answered columns",
    "bm_error_um": "the same for Bruch's membrane",
    "answered_fraction": "of the columns, for the ILM or BM, whichever is less",
    "perception_ms": "measured median per B-scan",
}
METRICS: dict[type, dict[str, str]] = {
    Injection: _INJECTION,
    LayerSegmentation: _LAYER_SEGMENTATION,
}
