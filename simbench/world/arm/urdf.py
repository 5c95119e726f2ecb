"""Reads and checks a URDF, which PyBullet would misread in silence or crash on if it were wrong."""

import copy
import math
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np

from simbench.api.errors import InputError, unknown_name
from simbench.world.arm.settings import ArmSettings

TIP = "simbench_tip"  # a link that is added at the needle's tip
LEAST_JOINTS = 5

_KINDS = ("revolute", "continuous", "prismatic", "fixed")
_NUMBERS = dict.fromkeys(("xyz", "rpy", "size", "scale"), 3) | dict.fromkeys(
    ("value", "radius", "length", "lower", "upper", "effort", "velocity", "damping", "friction"), 1
)
_NUMBERS |= dict.fromkeys(("ixx", "ixy", "ixz", "iyy", "iyz", "izz"), 1)
_SIGNED = ("xyz", "rpy", "scale", "lower", "upper", "ixy", "ixz", "iyz")
_READ = ("inertial", "collision", "parent", "child", "origin", "axis", "limit", "dynamics", "mimic")
_MASSLESS = (
    '<inertial><mass value="0"/>'
    '<inertia ixx="0" ixy="0" ixz="0" iyy="0" iyz="0" izz="0"/></inertial>'
)


class Joint(NamedTuple):
    """A joint that moves, in the URDF's units: metres or radians, and newtons or newton metres."""

    name: str
    child: str
    slides: bool
    moves_tip: bool
    lower: float
    upper: float
    speed: float
    effort: float
    damping: float
    friction: float


class Urdf:
    def __init__(self, path: Path, settings: ArmSettings) -> None:
        self.path = path
        try:
            self._robot = _read(path)
            self._above = _joints_by_child(self._robot)
            links = {link.attrib["name"]: link for link in self._robot.findall("link")}
            if settings.tip_link not in links:
                raise unknown_name("tip_link", settings.tip_link, links)
            chain = self.lineage(settings.tip_link)
            self.joints = [
                _moving_joint(joint, child, child in chain)
                for child, joint in self._above.items()
                if joint.get("type") != "fixed"
            ]
            self.links = list(links)
            self.solid = [name for name, link in links.items() if link.findall("collision")]
            self.meshes = sorted({mesh.attrib["filename"] for mesh in self._robot.iter("mesh")})
            self._check_enough(settings.tip_link)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
        self._add_frames(settings, root=chain[-1])

    def lineage(self, link: str) -> list[str]:
        """This link and those above it, up to the root."""
        line = [link]
        while line[-1] in self._above:
            line.append(_end(self._above[line[-1]], "parent"))
            if line[-1] in line[:-1]:
                raise InputError(f"its joints form a loop through {line[-1]}.")
        return line

    def moved_by(self, link: str) -> set[str]:
        """The names of the joints between the base and this link that can move."""
        line = self.lineage(link)
        return {joint.name for joint in self.joints if joint.child in line}

    def xml(self, shapes: bool) -> bytes:
        robot = copy.deepcopy(self._robot)
        for link in [] if shapes else robot.findall("link"):
            link[:] = link.findall("inertial")
        return ElementTree.tostring(robot, encoding="utf-8")

    def _check_enough(self, tip_link: str) -> None:
        moving = {link for link in self.links if self.moved_by(link)}
        count = len(self.moved_by(tip_link))
        if count < LEAST_JOINTS:
            raise InputError(
                f"{count} joints move {tip_link}, and it takes {LEAST_JOINTS} to place the tip "
                "and keep the shaft through the remote centre."
            )
        if moving.isdisjoint(self.solid):
            raise InputError("no moving link has a <collision>, so no collision could be found.")

    def _add_frames(self, settings: ArmSettings, root: str) -> None:
        """PyBullet gives a link's own frame in float32, and only its centre of mass in float64.

        So the tip and the root get inertial frames that coincide with their own.
        """
        add, robot = ElementTree.SubElement, self._robot
        add(robot, "link", name=TIP)
        joint = add(robot, "joint", name=TIP, type="fixed")
        add(joint, "parent", link=settings.tip_link)
        add(joint, "child", link=TIP)
        offset_mm = (settings.tip_x_mm, settings.tip_y_mm, settings.tip_z_mm)
        add(joint, "origin", xyz=" ".join(str(mm / 1000) for mm in offset_mm))
        for link in robot.findall("link"):
            # PyBullet would give 1 kg to a link that is only a frame.
            if link.get("name") == root or link.find("inertial") is None:
                link[:] = [ElementTree.fromstring(_MASSLESS), *link.findall("collision")]


def _read(path: Path) -> Element:
    """Only what the physics needs, with plain numbers and whole paths."""
    try:
        robot = ElementTree.parse(path).getroot()
    except OSError as error:
        raise InputError(f"{error.strerror}.") from None
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise InputError(f"not valid XML: {error}.") from None
    if robot.tag != "robot":
        raise InputError(f"not a URDF: it starts with <{robot.tag}>, not <robot>.")
    if any("xacro" in element.tag for element in robot.iter()):
        raise InputError("it holds xacro macros. Expand them with the xacro command first.")
    robot[:] = robot.findall("link") + robot.findall("joint")
    robot.attrib = {"name": "arm"}
    for part in robot:
        if not part.get("name"):
            raise InputError(f"a <{part.tag}> has no name.")
        owner = f"{part.tag} {part.get('name')}"
        part[:] = [element for element in part if element.tag in _READ]
        for element in part.iter():
            _tidy_numbers(element, owner)
        for inertia in part.iter("inertia"):
            _check_inertia(inertia, owner)
        for mesh in part.iter("mesh"):
            mesh.set("filename", str(_find_mesh(mesh.get("filename", ""), path, owner)))
    return robot


def _tidy_numbers(element: Element, owner: str) -> None:
    for key in sorted(_NUMBERS.keys() & element.attrib.keys()):
        text, count = element.attrib[key], _NUMBERS[key]
        said = f'{owner}: <{element.tag} {key}="{text}">'
        try:
            values = [float(word) for word in text.split()]
        except ValueError:
            values = []
        if len(values) != count or not all(map(math.isfinite, values)):
            raise InputError(f"{said} must be {'a number' if count == 1 else 'three numbers'}.")
        if key not in _SIGNED and min(values) < 0:
            raise InputError(f"{said} must not be negative.")
        if element.tag == "axis" and any(values):  # CAD exporters give fixed joints a zero axis
            values = [value / math.hypot(*values) for value in values]
        element.set(key, " ".join(map(str, values)))


def _check_inertia(inertia: Element, owner: str) -> None:
    """PyBullet would replace an impossible one with zero."""
    tensor = [[float(inertia.get(f"i{min(a, b)}{max(a, b)}", 0)) for a in "xyz"] for b in "xyz"]
    least, middle, most = np.linalg.eigvalsh(tensor)
    if least < 0 or most > least + middle:
        raise InputError(
            f"{owner}: no body has this <inertia>. Each principal moment must be from 0 to the "
            f"sum of the other two, got {least:.6g}, {middle:.6g} and {most:.6g}."
        )


def _find_mesh(name: str, urdf: Path, owner: str) -> Path:
    """Beside the URDF; for `package://NAME/REST`, REST or NAME/REST in a folder above it."""
    folders = urdf.resolve().parents
    places = [folders[0] / name.removeprefix("file://")]
    if name.startswith("package://"):
        package, _, rest = name.removeprefix("package://").partition("/")
        places = [folder / within / rest for within in (package, "") for folder in folders]
    for place in places:
        if place.is_file():
            return place
    raise InputError(f"{owner}: no such mesh file: {name}.")


def _end(joint: Element, which: str) -> str:
    end = joint.find(which)
    return "" if end is None else end.get("link", "")


def _joints_by_child(robot: Element) -> dict[str, Element]:
    links, joints = ([each.attrib["name"] for each in robot.findall(t)] for t in ("link", "joint"))
    for names in (links, joints):
        if twice := [name for name in names if names.count(name) > 1]:
            raise InputError(f"the name {twice[0]} is used twice.")
    above: dict[str, Element] = {}
    for joint in robot.findall("joint"):
        name, child = joint.get("name"), _end(joint, "child")
        if joint.get("type") not in _KINDS:
            raise InputError(f"joint {name}: {unknown_name('type', joint.get('type', ''), _KINDS)}")
        for which in ("parent", "child"):
            if _end(joint, which) not in links:
                raise InputError(f"joint {name}: {unknown_name(which, _end(joint, which), links)}")
        if above.setdefault(child, joint) is not joint:
            raise InputError(f"link {child} has two parents. Closed chains are not simulated.")
    roots = [link for link in links if link not in above]
    if len(roots) != 1:
        raise InputError(f"one link must have no parent, got: {', '.join(roots) or 'none'}.")
    return above


def _moving_joint(joint: Element, child: str, moves_tip: bool) -> Joint:
    def number(tag: str, key: str) -> float:
        element = joint.find(tag)
        return 0.0 if element is None else float(element.get(key, 0))

    name, kind = joint.attrib["name"], joint.get("type")
    if moves_tip and joint.find("mimic") is not None:
        raise InputError(f"joint {name} mimics another. Coupled joints are not simulated.")
    if joint.find("axis[@xyz='0.0 0.0 0.0']") is not None:
        raise InputError(f"joint {name} needs an axis that is not zero.")
    lower, upper = number("limit", "lower"), number("limit", "upper")
    if kind == "continuous":
        lower, upper = -math.inf, math.inf
    speed, effort = number("limit", "velocity"), number("limit", "effort")
    if not (lower < upper and speed > 0 and effort > 0):
        raise InputError(
            f"joint {name} needs a <limit> with lower below upper, and effort and velocity over 0."
        )
    losses = number("dynamics", "damping"), number("dynamics", "friction")
    return Joint(name, child, kind == "prismatic", moves_tip, lower, upper, speed, effort, *losses)
