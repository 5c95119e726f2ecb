"""Writes the rig that connects `simbench run` to this server, and the files that it names."""

import ipaddress
import json
import math
import socket
from pathlib import Path
from typing import Any

from simbench.api.algorithms import Briefing, VesselBriefing
from simbench.bench.serve.plant import Plant
from simbench.bench.serve.ports import Ports
from simbench.bench.serve.reference import ERROR_UM
from simbench.formats.calibrations import write_calibration, write_transform
from simbench.formats.toml import Tree

RIG_FILE = "rig.toml"
_CAMERAS, _ROBOT, _REFERENCE = "cameras.yml", "oct_from_robot.toml", "phantom_from_reference.toml"
_PLACEMENT = "phantom_from_tracker.toml"
FILES = (RIG_FILE, _CAMERAS, _ROBOT, _REFERENCE, _PLACEMENT)


def write_rig(folder: Path, plant: Plant, ports: Ports) -> None:
    """Last of all and in one step, so that a script can wait for it to appear."""
    rig, briefing, (host, port) = plant.rig, plant.session.briefing, ports.hub.address
    same_clock = ipaddress.ip_address(host).is_loopback
    host = socket.gethostname() if host == "0.0.0.0" else host
    link = {"driver": "igtl", "host": host, "port": port, "clock": "unix" if same_clock else "own"}
    tree: Tree = {"control_rate_hz": rig.control_rate_hz}
    if isinstance(briefing, Briefing):
        tree |= _needle(folder, rig, briefing, link)
    else:
        tree |= _handheld(folder, rig, briefing, link, ports)
    tree["supervisor"] = rig.supervisor.model_dump(exclude_none=True) | tree.get("supervisor", {})
    if ports.reference:
        transform = ports.reference.phantom_from_reference
        write_transform(folder / _REFERENCE, transform, "phantom_from_reference")
        if not isinstance(briefing, Briefing):
            placement = plant.session.tracker_from_table.inverse()  # type: ignore[attr-defined]
            write_transform(folder / _PLACEMENT, placement, "phantom_from_tracker")
            tree = {"placement_file": _PLACEMENT} | tree
        tree["reference"] = link | {"registration_file": _REFERENCE, "error_um": ERROR_UM}
    lines = ["# The devices of one `simbench serve`, with what the lab believes about them."]
    for name, value in tree.items():
        group = value if isinstance(value, dict) else {name: value}
        lines += [f"\n[{name}]"] * isinstance(value, dict)
        lines += [f"{key} = {json.dumps(each)}" for key, each in group.items()]
    draft = folder / f"{RIG_FILE}.part"
    draft.write_text("\n".join(lines) + "\n", encoding="utf-8")
    draft.replace(folder / RIG_FILE)


def _needle(folder: Path, rig: Any, briefing: Briefing, link: Tree) -> Tree:
    write_transform(folder / _ROBOT, briefing.calibration.oct_from_robot, "oct_from_robot")
    field = briefing.scan
    return {
        "vitreous_index": rig.vitreous_index,
        "retina_index": rig.retina_index,
        "oct": {
            **link,
            "delay_ms": rig.oct.transfer_ms + rig.oct.line_ns / 2e6,
            "pattern": field.pattern,
            "width_mm": field.width_mm,
            "breadth_mm": field.breadth_mm,
            "centre_x_mm": field.centre_mm[0],
            "centre_y_mm": field.centre_mm[1],
            "angle_deg": math.degrees(field.angle_rad),
        },
        "robot": {
            **link,
            "delay_ms": rig.robot.delay_ms,
            "length_unit": "mm",
            "watchdog_ms": rig.robot.watchdog_ms,
            "registration_file": _ROBOT,
        },
        "injector": link | {"watchdog_ms": rig.injector.watchdog_ms},
        "supervisor": {"speed_mm_s": rig.supervisor.speed_mm_s or rig.robot.speed_mm_s},
    }


def _handheld(folder: Path, rig: Any, briefing: VesselBriefing, link: Tree, ports: Ports) -> Tree:
    assert ports.micron is not None
    write_calibration(folder / _CAMERAS, briefing.cameras)
    udp, delay_ms = ports.micron.link, rig.cameras.transfer_ms + rig.cameras.exposure_ms / 2
    return {
        "cameras": link | {"delay_ms": delay_ms, "calibration_file": _CAMERAS},
        "micron": {
            "driver": "micron",
            "host": link["host"],
            "bind_host": udp.peer[0],
            "status_port": udp.peer[1],
            "command_port": udp.address[1],
            "serve_port": link["port"],
            "delay_ms": rig.micron.asap.delay_ms,
            **briefing.micron.model_dump(),
        },
    }
