"""The `[robot.arm]` group of a rig file."""

from typing import Literal

from pydantic import Field

from simbench.api.settings import Settings, between


class ArmSettings(Settings):
    """The base is placed from the remote centre, with z up and x the needle's level heading."""

    urdf: str = Field(description="a bundled name, or a file")
    tip_link: str = Field("tip", description="the link that holds the needle")
    tip_x_mm: float = between(-1000, 1000, 0.0, "the needle's tip in that link's frame")
    tip_y_mm: float = between(-1000, 1000, 0.0)
    tip_z_mm: float = between(-1000, 1000, 0.0)
    tool_axis: Literal["x", "y", "z", "-x", "-y", "-z"] = Field(
        "z", description="of that link, along which the needle points"
    )
    base_x_mm: float = between(-3000, 3000, -250.0, "from the remote centre, along the heading")
    base_y_mm: float = between(-3000, 3000, 0.0)
    base_z_mm: float = between(-3000, 3000, -180.0, "up")
    base_roll_deg: float = between(-360, 360, 0.0, "as a URDF's rpy")
    base_pitch_deg: float = between(-360, 360, 0.0)
    base_yaw_deg: float = between(-360, 360, 0.0)
    posture: dict[str, float] = Field(
        {}, description="joint positions (rad or m) from which the start pose is sought"
    )
    joint_bandwidth_hz: float = between(1, 80, 50.0, "of each joint's position loop")
    friction_compensation: float = between(0, 1, 0.0, "share of dry friction that is fed forward")
    head_radius_mm: float = between(30, 300, 90.0, "a ball whose top is the eye's centre")
    table_below_eye_mm: float = between(20, 2000, 180.0, "from the eye's centre to the table's top")
    table_radius_mm: float = between(50, 3000, 300.0)
    may_touch: tuple[tuple[str, str], ...] = Field(
        (), description="pairs of links, or a link and eye, head or table, that are not checked"
    )
