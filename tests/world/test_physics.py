"""Each part of the model against a closed form or a numerical solution of its own."""

import math

import numpy as np
import pytest
from scipy import integrate, signal

from simbench.world.retina import FLUID, RPE_TOP
from simbench.world.state import FREE, INDENTING, PUNCTURED, STEP_NS
from simbench.world.surfaces import column_at

RIGID = {"needle.modulus_gpa": 500, "needle.diameter_um": 600, "needle.length_mm": 2}


def drive(world, seconds, goal=(0, 0, 0), flow=0.0, is_position=False):
    """Hold a demand, and return the states that follow."""
    world.demand = type(world.demand)(tuple(map(float, goal)), is_position, flow)
    ticks = world.state["tick"] + 1 + np.arange(round(seconds * 1000))
    world.advance_to(int(ticks[-1]) * STEP_NS)
    return world.states_at(ticks * STEP_NS)


def move_to(world, rpe_gap_mm, seconds=1.5):
    """Along the needle, until the tip would be this far above the RPE."""
    state = world.state
    goal = (
        state["robot_mm"]
        + state["direction"] * (state["rpe_gap_mm"] - rpe_gap_mm) / state["direction"][2]
    )
    return drive(world, seconds, goal, is_position=True)


def force(states):
    return np.linalg.norm(states["force_mn"], axis=-1)


def test_the_velocity_loop_has_its_bandwidth(make_world):
    speeds = drive(make_world(bandwidth_hz=10.0), 0.1, (0.1, 0, 0))["velocity_mm_s"][:, 0]
    assert speeds == pytest.approx(0.1 * (1 - np.exp(-math.tau * 10 * np.arange(1, 101) / 1000)))


def test_speed_and_acceleration_are_limited(make_world):
    world = make_world(speed_mm_s=2.0, acceleration_mm_s2=10.0)
    speeds = np.linalg.norm(drive(world, 0.4, (0, 30, -40))["velocity_mm_s"], axis=1)
    assert speeds[:150] == pytest.approx(10 * np.arange(1, 151) / 1000)
    assert speeds.max() == pytest.approx(2.0)


def test_a_position_step_is_critically_damped(make_world):
    world = make_world()
    start = world.state["robot_mm"].copy()
    moved = (
        drive(world, 0.2, start + np.array([0.01, 0, 0]), is_position=True)["robot_mm"][:, 0]
        - start[0]
    )
    phase = math.tau * 20 / 2 * np.arange(1, 201) / 1000
    assert moved == pytest.approx(0.01 * (1 - (1 + phase) * np.exp(-phase)), abs=0.0003)
    far = drive(world, 3, start + np.array([0, 0, -1.5]), is_position=True)["robot_mm"][:, 2]
    assert far.min() == pytest.approx(start[2] - 1.5, abs=0.001)


def test_the_needle_pivots_about_the_remote_centre(make_world):
    world = make_world()
    last = drive(world, 0.5, (0.5, 1, -1))[-1]
    assert np.cross(
        last["tip_mm"] - world.model.servo.pivot_mm, last["direction"]
    ) == pytest.approx(0, abs=1e-9)


def test_the_needle_bends_as_a_stepped_cantilever(make_world):
    world = make_world({"tissue.puncture_force_mn": 8, "tissue.puncture_indentation": 0.7})
    state, needle = move_to(world, 0.15)[-1], world.phantom.needle

    def curvature_times_arm(s):
        diameter = (needle.diameter_um if s < needle.length_mm else needle.shaft_diameter_um) / 1000
        return s * s / (200e6 * math.pi / 64 * (diameter**4 - (0.6 * diameter) ** 4))

    free_length = np.linalg.norm(state["robot_mm"] - world.model.servo.pivot_mm)
    compliance = integrate.quad(curvature_times_arm, 0, free_length, points=[needle.length_mm])[0]
    side_load = np.linalg.norm(np.cross(state["force_mn"], state["direction"]))
    assert side_load > 1
    assert np.linalg.norm(state["bend_mm"]) == pytest.approx(compliance * side_load, rel=0.03)


def test_a_very_soft_needle_stays_stable(make_world):
    world = make_world({"needle.modulus_gpa": 2, "tissue.puncture_force_mn": 10})
    assert np.abs(np.diff(force(move_to(world, 0.15))[-300:])).max() < 1e-3


def test_a_held_dimple_relaxes_as_a_standard_linear_solid(make_world):
    tissue = {
        "tissue.relaxation_s": 1,
        "tissue.relaxed_share": 0.6,
        "tissue.puncture_indentation": 0.7,
    }
    world = make_world(RIGID | tissue | {"tissue.side_stiffness_mn_per_mm": 0})
    states = move_to(world, 0.15, seconds=4)
    stiffness = world.model.mechanics.ilm_mn_per_mm
    solid = signal.lti([stiffness, 0.6 * stiffness], [1, 1])
    expected = signal.lsim(solid, states["dimple_mm"], np.arange(len(states)) / 1000)[1]
    assert force(states) == pytest.approx(expected, abs=0.01 * expected.max())
    assert force(states)[-1] < 0.7 * force(states).max()


def test_the_ilm_punctures_at_its_threshold_and_springs_back(make_world):
    tissue = {
        "tissue.puncture_force_mn": 6,
        "tissue.puncture_indentation": 0.5,
        "tissue.relaxation_s": 60,
    }
    world = make_world(
        RIGID | tissue | {"tissue.spring_back_s": 0.1, "tissue.friction_mn_per_mm": 0}
    )
    states = drive(world, 0.75, 0.5 * world.state["direction"])
    torn = np.argmax(states["contact"] == PUNCTURED)
    assert list(dict.fromkeys(states["contact"])) == [FREE, INDENTING, PUNCTURED]
    assert states["dimple_mm"][torn] == pytest.approx(0.5 * 0.25, rel=0.01)
    assert force(states).max() == pytest.approx(6, rel=0.01)
    assert force(states)[torn + 2] < 0.1
    assert states["dimple_mm"][torn + 100] == pytest.approx(0.125 / math.e, rel=0.02)


def test_friction_grows_with_the_length_in_tissue_and_opposes_motion(make_world):
    world = make_world(RIGID | {"tissue.friction_mn_per_mm": 2, "tissue.puncture_indentation": 0.3})
    move_to(world, 0.12)
    axis = world.state["direction"].copy()
    for speed in (0.05, -0.05):
        state = drive(world, 1.2, speed * axis)[-1]
        embedded = -state["ilm_gap_mm"] / axis[2]
        assert state["force_mn"] @ axis == pytest.approx(-np.sign(speed) * 2 * embedded, rel=0.08)
    assert drive(world, 1, -axis)[-1]["contact"] == FREE


def test_moving_sideways_in_tissue_drags_it(make_world):
    world = make_world(
        RIGID | {"tissue.side_stiffness_mn_per_mm": 5, "eye.trocar_stiffness_mn_per_mm": 0}
    )
    assert move_to(world, 0.04)["drag_mm"].max() < 0.003
    state = drive(world, 1, world.state["robot_mm"] + (0, 0.08, 0), is_position=True)[-1]
    assert state["drag_mm"] == pytest.approx(0.08, rel=0.03)
    assert state["force_mn"][1] == pytest.approx(-5 * 0.08, rel=0.03)


def test_the_rpe_resists_and_then_is_breached(make_world):
    tissue = {
        "tissue.rpe_stiffness_mn_per_mm": 200,
        "tissue.rpe_breach_um": 20,
        "tissue.friction_mn_per_mm": 0,
    }
    world = make_world(RIGID | tissue | {"needle.bevel_deg": 20})
    touching = move_to(world, -0.01)[-1]
    assert touching["rpe_clearance_mm"] == pytest.approx(-0.01, abs=0.002)
    assert touching["force_mn"][2] == pytest.approx(200 * touching["rpe_clearance_mm"], rel=0.02)
    through = move_to(world, -0.03)[-1]
    assert (touching["breached"], through["breached"]) == (0, 1)
    assert force(through) < 0.05
    assert drive(world, 0.5, flow=2.0)[-1]["bleb_ul"] == 0


@pytest.mark.parametrize(
    ("gap_mm", "kept"), [(0.025, True), (0.05, True), (0.075, False), (0.3, False)]
)
def test_fluid_raises_a_bleb_only_near_the_rpe(make_world, gap_mm, kept):
    world = make_world(RIGID | {"tissue.puncture_indentation": 0.4})
    move_to(world, gap_mm)
    state = drive(world, 1, flow=2.0)[-1]
    assert state["dispensed_ul"] == pytest.approx(2 - 2**2 / (2 * 20), abs=0.002)
    assert state["bleb_ul"] == (state["dispensed_ul"] if kept else 0)

    def lift(r):
        column_at(world.model.retina, state, state["bleb_at_mm"][0] + r, 0.0, world.column)
        return world.column[RPE_TOP] - world.column[FLUID]

    volume = integrate.quad(lambda r: math.tau * r * lift(r), 0, 4, limit=200)[0]
    assert volume == pytest.approx(state["bleb_ul"], abs=0.002)


def test_side_load_at_the_trocar_turns_the_eye(make_world):
    springs = {"eye.trocar_stiffness_mn_per_mm": 200, "eye.turning_stiffness_mn_per_mm": 100}
    world = make_world(springs, pivot_error_mm=0.2, start_above_ilm_mm=1.0)
    state, globe = drive(world, 1)[-1], world.model.globe
    # Least energy of the two springs, solved directly.
    across = np.eye(3) - np.outer(state["direction"], state["direction"])
    lever = across @ np.cross(np.eye(3)[:2], globe.arm_mm).T
    offset = across @ np.subtract(world.model.servo.pivot_mm, globe.trocar_mm)
    turn = np.linalg.solve(
        200 * lever.T @ lever + 100 * 11.5**2 * np.eye(2), 200 * lever.T @ offset
    )
    assert np.linalg.norm(turn) > 0.002
    assert state["turn_rad"] == pytest.approx(turn, rel=0.01)
    assert state["eye_mm"] == pytest.approx(np.cross([*turn, 0], [0, 0, 11.5]), rel=0.01)
    assert state["trocar_force_mn"] == pytest.approx(
        200 * np.linalg.norm(offset - lever @ turn), rel=0.01
    )


@pytest.mark.parametrize(
    ("motion", "span_um", "rate_hz"),
    [
        ({"motion.heartbeat_um": 21, "motion.heartbeat_hz": 1.2}, 21, 1.2),
        ({"motion.breathing_um": 40, "motion.breathing_hz": 0.4}, 80, 0.4),
    ],
)
def test_the_eye_pulses_and_breathes_irregularly(make_world, motion, span_um, rate_hz):
    world = make_world(motion | {"motion.cycle_variation": 0.1}, start_above_ilm_mm=1.0)
    rise_um = -1000 * drive(world, 30)["eye_mm"][:, 2]
    peaks = signal.find_peaks(rise_um, prominence=span_um / 3)[0]
    assert rise_um[peaks].mean() - rise_um.min() == pytest.approx(span_um, rel=0.1)
    assert 1000 / np.diff(peaks).mean() == pytest.approx(rate_hz, rel=0.1)
    assert 0.03 < np.diff(peaks).std() / np.diff(peaks).mean() < 0.2
    assert (np.diff(rise_um) > 0).mean() < 0.45  # it rises faster than it falls


def test_the_eye_drifts_at_its_speed(make_world):
    world = make_world({"motion.drift_um_s": 3, "eye.trocar_stiffness_mn_per_mm": 0})
    path = drive(world, 2)["eye_mm"]
    assert 1000 * np.linalg.norm(path[-1] - path[0]) == pytest.approx(6, rel=0.01)


@pytest.mark.parametrize("seed", range(4))
def test_the_tip_starts_at_its_height(make_world, seed):
    world = make_world(plain=False, seed=seed, start_above_ilm_mm=1.0, pivot_error_mm=0.05)
    assert world.state["ilm_gap_mm"] == pytest.approx(1.0, abs=0.002)
