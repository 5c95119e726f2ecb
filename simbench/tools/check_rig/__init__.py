"""`simbench check-rig`, and the same checks for one driver. They send no command."""

from simbench.tools.check_rig.checks import check_driver, check_rig
from simbench.tools.check_rig.report import DeviceReport, DriverFault, RigReport

__all__ = ["DeviceReport", "DriverFault", "RigReport", "check_driver", "check_rig"]
