"""The PyBullet arm, against kinematics and geometry worked out here."""

import math
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from simbench.api.errors import InputError
from simbench.api.tasks import Injection
from simbench.bench.catalog import bundled
from simbench.bench.injection import mount_arm
from simbench.bench.injection_score import InjectionScore
from simbench.world.arm.settings import ArmSettings
from simbench.world.robot import Demand

pybullet_data = pytest.importorskip("pybullet_data")

EYE_ROBOT = bundled("rig")["sim-arm"].with_name("eye-robot.urdf")
IIWA = {
    "urdf": str(Path(pybullet_data.getDataPath(), "kuka_iiwa", "model.urdf")),
    **{"tip_link": "lbr_iiwa_link_7", "tip_x_mm": 10, "tip_z_mm": 180},
    **{"base_x_mm": -650, "base_y_mm": 100, "base_z_mm": -200, "base_yaw_deg": 20},
}
X_LIMIT = '<limit lower="-0.03" upper="0.03" effort="40" velocity="0.04"/>'  # x comes first
SKEWED_INERTIA = ('iyy="0.000068" izz="0.000002" ixy="0" ixz="0"',
                  'iyy="0.00007" izz="0.00002" ixy="0.000004" ixz="0.000005"')  # fmt: skip


@pytest.fixture
def mounted(make_world, tmp_path):
    """A still world with an arm. `edits` are (old, new) texts in the eye robot's URDF."""
    worlds = []

    def mount(*edits, above_mm=3.0, **settings):
        text = EYE_ROBOT.read_text()
        for old, new in edits:
            assert old in text
            text = text.replace(old, new, 1)
        (tmp_path / "edited.urdf").write_text(text)
        world = make_world({"needle.azimuth_deg": 130}, start_above_ilm_mm=above_mm)
        world.settings = ArmSettings.checked({"urdf": str(tmp_path / "edited.urdf")} | settings)
        mount_arm(world, world.settings)
        worlds.append(world)
        return world

    yield mount
    for world in worlds:
        world.arm.close()


def drive(world, goal, steps, is_position=False):
    world.demand = Demand(tuple(map(float, goal)), is_position, 0.0)
    ticks = world.state["tick"] + 1 + np.arange(steps)
    world.advance_to(int(ticks[-1]) * 1_000_000)
    return world.states_at(ticks * 1_000_000)


def along(world):
    return world.arm.direction.copy()


def level(world):
    return world.arm.oct_from_base.rotation[:, 0]


def forward_kinematics(world):
    """The tip and its axis in the `oct` frame, from the URDF's text and the joint positions."""
    settings, arm = world.settings, world.arm
    joints = ElementTree.parse(settings.urdf).findall("joint")
    above = {joint.find("child").get("link"): joint for joint in joints}
    values = dict(zip((joint.name for joint in arm.body.joints), arm.positions, strict=True))
    tip = np.array([settings.tip_x_mm, settings.tip_y_mm, settings.tip_z_mm]) / 1000
    axis, link = np.array([0.0, 0.0, 1.0]), settings.tip_link

    def numbers(joint, tag, key):
        return np.array(joint.find(tag).get(key, "0 0 0").split(), float)

    while (joint := above.get(link)) is not None:
        turn = Rotation.from_euler("xyz", numbers(joint, "origin", "rpy"))
        if joint.get("type") != "fixed":
            move = values[joint.get("name")] * numbers(joint, "axis", "xyz")
            if joint.get("type") == "prismatic":
                tip = tip + move
            else:
                turn = turn * Rotation.from_rotvec(move)
        tip, axis = turn.apply(tip) + numbers(joint, "origin", "xyz"), turn.apply(axis)
        link = joint.find("parent").get("link")
    return arm.oct_from_base.point(1000 * tip), arm.oct_from_base.vector(axis)


@pytest.mark.parametrize(
    ("edits", "settings", "within_um"),
    [
        ([], {}, 4),  # its joints have dry friction
        ([SKEWED_INERTIA], {"base_roll_deg": 3, "base_y_mm": 5, "base_pitch_deg": -2}, 4),
        ([], {"friction_compensation": 1}, 0.5),
        ([], IIWA, 0.5),
    ],
)
def test_it_tracks_through_the_remote_centre(mounted, make_world, edits, settings, within_um):
    world = mounted(*edits, **settings)
    ideal = make_world({"needle.azimuth_deg": 130}, start_above_ilm_mm=3.0)
    goal = world.state["robot_mm"] + (0.8, 0.6, -0.5)
    for command in ((goal, 400, True), ((-1, 2, 1), 200)):
        apart = drive(world, *command)["robot_mm"] - drive(ideal, *command)["robot_mm"]
        assert 1000 * np.linalg.norm(apart, axis=1).max() < within_um
        tip, axis = forward_kinematics(world)
        assert tip == pytest.approx(world.state["robot_mm"], abs=1e-6)
        assert axis == pytest.approx(world.state["direction"], abs=1e-8)
        off_centre = np.linalg.norm(np.cross(tip - world.model.servo.pivot_mm, axis))
        assert off_centre - 1e-6 <= world.arm.worst_pivot_error_mm < within_um / 1000
    assert world.arm.limited_s == 0


def test_an_end_stop_halts_the_tip_on_its_line_and_lets_it_back(mounted):
    start = mounted().arm.positions[0]
    world = mounted((X_LIMIT, X_LIMIT.replace('upper="0.03"', f'upper="{start + 0.0002}"')))
    axis, first = along(world), world.state["robot_mm"].copy()
    travel = (drive(world, 3 * axis, 600)["robot_mm"][-1] - first) @ level(world)
    assert travel == pytest.approx(0.2, abs=0.004)
    assert world.arm.limited_s > 0.3 and world.arm.worst_pivot_error_mm < 0.005
    assert drive(world, -axis, 80)["velocity_mm_s"][-1] @ axis == pytest.approx(-1, abs=0.02)


def test_a_slow_joint_slows_the_tip_and_leaves_nothing_to_catch_up(mounted):
    world = mounted((X_LIMIT, X_LIMIT.replace('velocity="0.04"', 'velocity="0.0005"')))
    steps = drive(world, 3 * along(world), 300)
    assert steps["velocity_mm_s"][-1] @ level(world) == pytest.approx(0.5, rel=0.01)
    coasted = drive(world, (0, 0, 0), 200)["robot_mm"][-1] - steps["robot_mm"][-1]
    assert np.linalg.norm(coasted) < 0.02


def test_a_weak_joint_lags_and_loads_the_trocar(mounted):
    world = mounted((X_LIMIT, X_LIMIT.replace('effort="40"', 'effort="0.33"')))
    steps = drive(world, 5 * along(world), 150)
    assert world.arm.efforts[0] == 0.33
    assert world.arm.worst_pivot_error_mm > 0.05 and world.arm.limited_s > 0.1
    strong = drive(mounted(), 5 * along(world), 150)
    assert steps["trocar_force_mn"].max() > 2 + strong["trocar_force_mn"].max()


def test_the_tissues_force_deflects_the_arm_by_its_compliance(mounted):
    world = mounted(**IIWA, joint_bandwidth_hz=10)
    arm, state, force_mn = world.arm, world.state.copy(), np.array([6.0, -3.0, -8.0])
    state["force_mn"] = force_mn
    for _ in range(300):
        velocity, _ = arm.step(world.demand, state)
    bullet = arm.body.bullet
    masses = np.array(bullet.call("calculateMassMatrix", bullet.body, arm.positions.tolist()))
    jacobian = arm.oct_from_base.rotation @ arm.body.jacobians(arm.positions)[0] / 1000
    expected_mm = jacobian @ np.linalg.solve(masses * (math.tau * 10) ** 2, jacobian.T @ force_mn)
    assert velocity / 1000 == pytest.approx(expected_mm, rel=0.02)


def test_gaps_are_right_to_micrometres(mounted):
    world = mounted(may_touch=[["x_stage", "table"]])
    tip, axis = forward_kinematics(world)
    globe = world.model.globe
    # The rim of the handle's end: 5 mm in radius, 35 mm up the needle.
    to_eye = np.subtract(globe.trocar_mm, globe.arm_mm) - (tip - 35 * axis)
    aside = np.linalg.norm(np.cross(to_eye, axis))
    outside, own = world.arm.clearance.gaps(world.arm.positions)
    assert outside.between == "handle and the eye"
    expected_mm = math.hypot(to_eye @ axis, aside - 5) - globe.radius_mm
    assert outside.mm == pytest.approx(expected_mm, abs=0.003)
    assert own == (pytest.approx(25, abs=0.003), "base and column")


def test_a_graze_between_links_is_found_in_the_step_that_it_happens(mounted):
    # A post on the base, 0.1 mm ahead of the column.
    ahead = mounted().arm.positions[0] + 0.025 + 0.0001 + 0.005
    post = f'<origin xyz="{ahead} 0 0.1"/><geometry><box size="0.01 0.01 0.01"/></geometry>'
    world = mounted(("<collision>", f"<collision>{post}</collision><collision>"))
    arm, start = world.arm, world.arm.positions[0]
    while (moved_mm := 1000 * (arm.positions[0] - start)) < 0.11:
        assert (arm.clearance.least_own.mm <= 0) == (moved_mm > 0.1) or abs(moved_mm - 0.1) < 0.002
        drive(world, along(world), 1)
    score = InjectionScore(Injection(), world)
    assert score.outcome(ended_itself=True) == "harmed"
    assert score.why("harmed") == "The arm collided: base and column touched."


def test_a_mesh_counts_as_a_shape_or_is_refused(mounted, tmp_path):
    def handle(shape):
        return [('<cylinder radius="0.005" length="0.08"/>', shape)] * 2  # seen, then solid

    corners = [f"v {x} {y} {z}" for x in (-5, 5) for y in (-5, 5) for z in (-40, 40)]
    (tmp_path / "bar.obj").write_text("\n".join([*corners, "f 1 2 3", "f 4 5 6", "f 6 7 8", ""]))
    mesh = mounted(*handle('<mesh filename="package://arm/bar.obj" scale="1e-3 1e-3 1e-3"/>'))
    box = mounted(*handle('<box size="0.01 0.01 0.08"/>'))
    gaps_mm = [world.arm.clearance.least_outside.mm for world in (mesh, box)]
    assert gaps_mm[0] == pytest.approx(gaps_mm[1], abs=0.003)

    (tmp_path / "text.stl").write_text("solid bar\n" + "facet normal 0 0 1\n" * 9)
    with pytest.raises(InputError, match=r"text\.stl: PyBullet finds no shape"):
        mounted(*handle('<mesh filename="text.stl"/>'))


@pytest.mark.parametrize(
    ("edit", "settings", "message"),
    [
        (("</robot>", ""), {}, "not valid XML"),
        (('"tilt" type="revolute"', '"tilt" type="fixed"'), {}, "4 joints move tip"),
        (('"tilt" type="revolute"', '"tilt" type="floating"'), {}, "unknown type 'floating'"),
        (('<axis xyz="0 0 1"/>', '<axis xyz="1 0 0"/>'), {}, "cannot reach the start pose"),
        (('<axis xyz="0 0 1"/>', '<axis xyz="0 0 0"/>'), {}, "joint z needs an axis"),
        (('<parent link="boom"/>', '<parent link="bom"/>'), {}, "Did you mean boom"),
        (('<parent link="base"/>', '<parent link="boom"/>'), {}, "form a loop"),
        ((X_LIMIT, ""), {}, "joint x needs a <limit>"),
        ((X_LIMIT, X_LIMIT + '<mimic joint="y"/>'), {}, "joint x mimics another"),
        (('"0.12"', '"0,12"'), {}, 'link handle: <mass value="0,12"> must be a number'),
        (('<mass value="0.6"/>', '<mass value="6"/>'), {}, "joint z needs an effort of 62"),
        (('<mass value="0.6"/>', ""), {}, "PyBullet cannot use it"),
        (("<collision>", '<collision><mesh filename="gone.stl"/>'), {}, "no such mesh file"),
        (('izz="0.000002"', 'izz="0.2"'), {}, "link handle: no body has this <inertia>"),
        (None, {"base_x_mm": -400}, r"cannot reach the start pose .* misses by \d"),
        (None, {"tip_link": "tipp"}, "Did you mean tip"),
        (None, {"posture": {"tilt": 20}}, "posture.tilt must be -0.6 to 0.45 rad"),
        (None, {"may_touch": [["handle", "eyes"]]}, "Did you mean eye"),
        (None, {"urdf": "eye-robt"}, "Did you mean eye-robot"),
        (None, {"urdf": "gone.urdf"}, "no such URDF file"),
    ],
)
def test_a_bad_arm_gets_one_message(mounted, capfd, edit, settings, message):
    with pytest.raises(InputError, match=message):
        mounted(*[edit] if edit else [], **settings)
    assert capfd.readouterr() == ("", "")
