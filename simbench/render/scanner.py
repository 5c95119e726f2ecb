"""Scanner profiles: timing, sampling, optics and display."""

from typing import Any, Literal

from simbench.api.oct import NOMINAL_INDEX
from simbench.api.settings import Settings, between


class Scanner(Settings):
    ascan_rate_hz: float = between(1000, 1e7)
    ascans: int = between(16, 2048, about="per B-scan")
    samples: int = between(64, 2048, about="per A-scan")
    cube_lines: int = between(2, 512, 128, "B-scans in a cube")
    depth_mm: float = between(0.2, 12, about="geometric, in tissue")
    axial_resolution_um: float = between(1, 30, 5.5, "FWHM in tissue")
    lateral_resolution_um: float = between(2, 60, 15.0, "FWHM")
    snr_db: float = between(-20, 60, about="of an unshaded, typical RPE at the top of the image")
    rolloff_db_per_mm: float = between(0, 15, 4.0)
    noise_fall_db_per_mm: float = between(0, 6, 1.0, "of the noise floor, with depth")
    averages: int = between(1, 32, 1, "frames behind each B-scan's speckle")
    needle_db: float = between(-15, 30, 8.0, "face-on, against a typical RPE")
    needle_tail_um: float = between(0, 100, 4.0, "of multiply scattered light below its surface")
    mirror_blur_um: float = between(5, 200, 45.0, "SD of the mirror image, from dispersion")
    mirror_loss_db: float = between(0, 40, 9.0, "of the mirror image, which is out of focus")
    black_db: float = between(-40, 20, -12.0, "against the noise floor")
    range_db: float = between(10, 100, 56.0, "from black to white")
    display: Literal["log", "fourth-root"] = "log"

    @property
    def optical_spacing_mm(self) -> float:
        return self.depth_mm * NOMINAL_INDEX / self.samples

    @property
    def line_ns(self) -> int:
        return round(1e9 * self.averages * self.ascans / self.ascan_rate_hz)


PROFILES: dict[str, dict[str, Any]] = {
    "rescan": {"ascan_rate_hz": 27_000, "ascans": 512, "samples": 1024, "depth_mm": 2.0},
    "4d": {"ascan_rate_hz": 15 * 128 * 512, "ascans": 512, "samples": 1024, "depth_mm": 2.0},
    "leica": {
        "ascan_rate_hz": 32_000,
        "ascans": 1000,
        "samples": 1024,
        "depth_mm": 3.379,
        "noise_fall_db_per_mm": 2.5,
        "black_db": -20.0,
    },
    "spectralis": {
        "ascan_rate_hz": 40_000,
        "ascans": 512,
        "samples": 496,
        "cube_lines": 49,
        "depth_mm": 1.92,
        "axial_resolution_um": 7.0,
        "rolloff_db_per_mm": 2.0,
        "averages": 10,
        "display": "fourth-root",
    },
}
QUALITIES: dict[str, dict[str, float]] = {
    "high": {"snr_db": 35.0},
    "low": {"snr_db": 24.0, "lateral_resolution_um": 22.0},
}
