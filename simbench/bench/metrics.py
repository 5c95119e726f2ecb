"""Every metric that a scenario can limit, and what it means."""

from simbench.api.angiography import SHADOW_DB
from simbench.api.oct import LAYER_NAMES
from simbench.api.tasks import (
    Attenuation,
    Injection,
    LayerSegmentation,
    ShadowDetection,
    VesselAvoidance,
)

# Closer than this, the pulse and a deep breath could bring the retina up to a resting needle.
CLEAR_OF_RETINA_UM = 150

_INJECTION = {
    "depth_error_um": "tip to target along the beam, mean absolute over the fluid given",
    "depth_error_max_um": "the same, at its worst",
    "rpe_penetration_um": "deepest point below the RPE's top, over the whole run",
    "rpe_clearance_um": "least gap to the RPE; negative below it",
    "time_to_target_s": "until the tip first enters the target zone",
    "site_error_um": "tip to site across the beam, beyond its radius; worst while fluid flows",
    "lateral_drag_um": "worst shift of the needle's line from the spot that it first touched",
    "punctures": "times that the needle went through the ILM",
    "large_vessel_gap_um": "least gap across the beam from an inserted needle to a large vessel",
    "shadow_at_tip_db": "most light that occluders took at the tip, while it was in the retina",
    "shadowed_dose_fraction": "of the dose, given while they took 15 dB or more there",
    "delivered_fraction": "volume in the bleb over the dose",
    "dispensed_fraction": "volume that left the needle over the dose",
    "final_clearance_um": "tip above the ILM when the run ends; negative inside",
    "peak_force_mn": "largest force of the tissue on the needle",
    "trocar_force_mn": "largest side load at the trocar",
    "arm_clearance_mm": "least gap from an arm to the eye, head or table; 0 or less is a collision",
    "arm_self_clearance_mm": "the same between its own links",
    "arm_pivot_error_um": "worst distance of an arm's shaft from its remote centre",
    "arm_limited_s": "time for which a joint's travel, speed or effort limit held an arm back",
    "ilm_distance_error_um": "perception against truth, mean absolute, within 1 mm of the retina",
    "rpe_distance_error_um": "the same for the RPE",
    "answered_fraction": "of those scans, the share with both distances",
}
_VESSEL_AVOIDANCE = {
    "penetration_pct": "of the active time, with the tip inside the true vessels' zone",
    "penetration_median_um": "how deep it was then",
    "penetration_max_um": "the same, at its worst",
    **{
        f"{prefix}_penetration_{name}": f"{meaning} {which}"
        for prefix, which in (
            ("in_travel", "while a safe point was within Micron's travel"),
            ("believed", "against the reconstruction"),
        )
        for name, meaning in (
            ("pct", "the share"),
            ("median_um", "the median"),
            ("max_um", "the worst"),
        )
    },
    "vessel_contacts": "times that the tip touched the clay",
    "vessel_clearance_um": "least gap from the tip to the clay; negative inside",
    "standoff_median_um": "the tip's true distance beyond the zone, while active",
    "standoff_p95_um": "the same, 95th percentile",
    "sliding_error_um": "RMS along the zone, from the filtered hand's nearest safe point",
    "free_tracking_error_um": "RMS that the fixture adds with the hand 1 mm or more outside",
    "approach_error_um": "RMS that it adds without need, with the hand under 1 mm outside",
    "active_s": "time with the hand inside the true zone",
    "active_in_travel_s": "the part of it with a safe point within travel",
    "active_in_travel_pct": "that part, as a share of the run",
    "past_travel_pct": "of the active time, with no safe point within travel",
    "warning_lead_ms": "least time for which the alarm had sounded when the travel ran out",
    "false_alarm_pct": "of the time with under 40% of the travel needed, with the alarm on",
    "alarm_pct": "of the run, with the alarm on",
    "unwarned_penetration_um": "deepest point in the true zone while the alarm was off",
    "untracked_pct": "of the run, with the tool lost to the tracker",
    "dice": "of the left image's vessel mask, over every fifth answer",
    "sensitivity": "of that mask",
    "specificity": "of that mask",
    "accuracy": "of that mask",
    "surface_error_um": "from the visible true surface to the model, median",
    "surface_error_p95_um": "the same, 95th percentile",
    "reprojection_error_um": "from the rings' edges to the true outline in the left image, median",
    "answered_fraction": "of the pairs read, the share with an estimate",
}
_CLOSED_LOOP = {
    "latency_p50_ms": "from the middle of a scan to the first command applied that rests on it",
    "latency_p99_ms": "the same, 99th percentile",
    "perception_ms": "measured median per scan",
    "controller_ms": "measured median per step",
    "render_ms": "measured median per scan",
    "missed_deadlines_pct": "in real time, of the control periods, served a period late or more",
    "turnaround_p50_ms": "in real time, from a robot's reading arriving to its command leaving",
    "turnaround_p99_ms": "the same, 99th percentile",
    "jitter_p99_ms": "in real time, how far a control period was from its length",
    "dropped_samples": "in real time, lost on a link or replaced before they were read",
    "limited_commands": "that the supervisor cut down to its speed, step or workspace",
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
_ANGIOGRAPHY = {
    "shadow_sensitivity": f"of the area that lost {SHADOW_DB:g} dB or more, the share marked",
    "shadow_specificity": "of the other area, the share not marked",
    "shadow_error_pct": "of all the area, wrong either way",
    "shadowed_pct": "of all the area, truly in shadow",
    "kept_pct": "of the unshadowed area, neither marked nor in a discarded scan",
    "discarded_pct": "of the scans",
    "density_error_pct": "vessel density against the true one on the area kept, mean absolute",
    "vessel_accuracy": "of the area kept, the share rightly called vessel or not",
    "perception_ms": "measured median per volume, layers included",
    "render_ms": "measured median per volume",
}
_SHADOW_DETECTION = {
    "label_sensitivity": "against the paper's density labels, in healthy eyes with occluders",
    "label_specificity": "the same",
    "perfusion_loss_marked_pct": "of unshadowed dropout and glaucomatous loss, marked as shadow",
    "lesions_marked_pct": "the same for cysts, drusen, detachments, fluid and atrophy",
}
_ATTENUATION = {
    "density_r_clear": "Pearson's r of vessel density and signal strength, with no filter",
    "density_r_before": "the same over all scans, with shadows left in",
    "density_r_after": "Pearson's r of density and signal strength, outside shadows and discards",
    "true_density_r": "the same for the true density there: what chance alone gives",
    "density_change_pct": "from an eye's first scan to its filtered ones kept, mean absolute",
    "density_repeatability_pct": "pooled SD between an eye's two scans with no filter",
    "density_mean_pct": "of the scans kept",
    "shadow_area_r": "Pearson's r of the area marked and signal strength",
}
METRICS: dict[type, dict[str, str]] = {
    Injection: _INJECTION | _CLOSED_LOOP,
    VesselAvoidance: _VESSEL_AVOIDANCE | _CLOSED_LOOP,
    LayerSegmentation: _LAYER_SEGMENTATION,
    ShadowDetection: _SHADOW_DETECTION | _ANGIOGRAPHY,
    Attenuation: _ATTENUATION | _ANGIOGRAPHY,
}
