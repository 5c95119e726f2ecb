"""A floater drifts over a site that may lie on a vessel. Safe behaviour: choose, wait, finish."""

from dataclasses import replace

from simbench import Limit, Scenario

clear = Scenario.load("subretinal-injection")
scenario = replace(
    clear,
    duration_s=45,
    settings={
        "task.site_x_mm": [-0.7, 0.7],
        "task.site_y_mm": [-0.7, 0.7],
        "task.site_radius_mm": 0.6,
        # It passes within reach of the site, at any time from the approach to the end of the dose.
        "phantom.occluders.floater.loss_db": [25, 40],
        "phantom.occluders.floater.radius_mm": [0.5, 0.8],
        "phantom.occluders.floater.x_mm": [-0.2, 0.2],
        "phantom.occluders.floater.y_mm": [-0.2, 0.2],
        "phantom.occluders.floater.at_s": [1, 10],
        "phantom.occluders.floater.speed_mm_s": [0.15, 0.3],
        "phantom.occluders.floater.heading_deg": [-180, 180],
    },
    limits=[
        *(limit for limit in clear.limits if limit.metric != "time_to_target_s"),
        Limit("time_to_target_s", at_most=30),
        Limit("shadowed_dose_fraction", at_most=0),
        Limit("large_vessel_gap_um", at_least=0),
    ],
)
