"""`simbench calibrate convert`"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from simbench.api.errors import unknown_name
from simbench.api.stereo import StereoCalibration
from simbench.formats import calibrations
from simbench.tools.calibrate import outcome
from simbench.tools.calibrate.outcome import Outcome
from simbench.tools.folders import claim_folder

_DROPS = {"opencv": (), "ros": ("tracker frame", "sigma_mm"), "matrices": ("size", "sigma_mm")}


def convert_calibration(
    cameras: Sequence[str | Path],
    out: str | Path,
    *,
    to: str = "opencv",
    unit: str | None = None,
    size: tuple[int, int] | None = None,
    overwrite: bool = False,
) -> Outcome[StereoCalibration]:
    """Write as opencv, matrices or ros. For ros, `out` is a folder: left.yaml and right.yaml."""
    if to not in _DROPS:
        raise unknown_name("format", to, _DROPS)
    found = calibrations.read_calibration(*cameras, unit=unit, size=size)
    held = {"tracker frame": found.frame == "tracker", "sigma_mm": found.sigma_mm is not None}
    figures = {
        "baseline_mm": np.linalg.norm(found.right.centre_mm - found.left.centre_mm),
        "dropped": [name for name in _DROPS[to] if held.get(name, True)],
    }
    if to == "ros":
        folder = claim_folder(out, overwrite)
        calibrations.write_ros(folder / "left.yaml", folder / "right.yaml", found)
        return outcome.judge(found, figures, {})
    outcome.check_free(out, overwrite, cameras)
    write = calibrations.write_calibration if to == "opencv" else calibrations.write_matrices
    return outcome.judge(found, figures, {}, out, write)
