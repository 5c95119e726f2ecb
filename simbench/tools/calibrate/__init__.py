"""`simbench calibrate`: a function for each subcommand."""

from simbench.tools.calibrate.boards import calibrate_stereo
from simbench.tools.calibrate.check import check_calibration
from simbench.tools.calibrate.convert import convert_calibration
from simbench.tools.calibrate.outcome import Outcome
from simbench.tools.calibrate.streams import calibrate_delay
from simbench.tools.calibrate.tips import calibrate_oct, calibrate_tracker

__all__ = [
    "Outcome",
    "calibrate_delay",
    "calibrate_oct",
    "calibrate_stereo",
    "calibrate_tracker",
    "check_calibration",
    "convert_calibration",
]
