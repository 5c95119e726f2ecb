"""Calibration files: stereo cameras in four formats, and the OCT-to-robot transform."""

from simbench.formats.calibrations.files import read_calibration
from simbench.formats.calibrations.opencv import write_calibration
from simbench.formats.calibrations.plain import write_matrices
from simbench.formats.calibrations.ros import write_ros
from simbench.formats.calibrations.transform import read_transform, write_transform

__all__ = [
    "read_calibration",
    "read_transform",
    "write_calibration",
    "write_matrices",
    "write_ros",
    "write_transform",
]
