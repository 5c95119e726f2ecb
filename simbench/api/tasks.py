"""What a run is asked to do."""

from simbench.api.settings import Settings, between


class Injection(Settings):
    """Bring the tip to a site just above the RPE, inject there, and withdraw."""

    target_above_rpe_um: float = between(5, 500, 25.0, "along the beam")
    zone_um: float = between(1, 200, 25.0, "height of the zone around the target")
    volume_ul: float = between(0.1, 50, 10.0)
    flow_ul_s: float = between(0.05, 20, 2.86)
    site_x_mm: float = between(-2, 2, 0.0, "in the oct frame, at the start")
    site_y_mm: float = between(-2, 2, 0.0)
    site_radius_mm: float = between(0, 2, 0.0, "within which the controller may choose the site")
    start_above_ilm_mm: float = between(0.1, 3, 1.0)


class LayerSegmentation(Settings):
    """Segment B-scans of several eyes, each sampled from the phantom. Nothing moves."""

    eyes: int = between(1, 1000, 16)
    bscans_per_eye: int = between(1, 128, 4)
    diseased_share: float = between(0, 1, 0.5, "of the eyes; the others have no lesions")


class VesselAvoidance(Settings):
    """Keep a handheld tool's tip away from the vessels while the hand tries to touch them."""

    safety_mm: float = between(0.1, 5, 2.0, "the depth of the forbidden zone around each vessel")


class ShadowDetection(Settings):
    """Find the shadows in angiograms of several eyes, each sampled from the phantom."""

    eyes: int = between(1, 1000, 12)
    diseased_share: float = between(0, 1, 0.5, "of the eyes; the others have no disease")


class Attenuation(Settings):
    """Scan healthy eyes twice with no filter, and through each of six neutral density filters."""

    eyes: int = between(2, 200, 10)


Task = Injection | LayerSegmentation | VesselAvoidance | ShadowDetection | Attenuation
