import dataclasses
import itertools
import math

import numpy as np
import pytest
from hypothesis import Phase, find, given, settings
from hypothesis import strategies as st

import simbench
from simbench import Command, Controller, InputError, Pipeline, Scenario, faults, strategies, tasks
from simbench.bench.oracle import Oracle
from simbench.bench.plan import make_plan
from simbench.sim.faults.kinds import KINDS

LINES = {"rig.oct.pattern": "line", "rig.oct.ascans": 270, "rig.oct.samples": 256}  # 10 ms each
STILL = {f"phantom.motion.{name}": 0 for name in ("heartbeat_um", "breathing_um", "drift_um_s")}
FREE = {"latency.perception_ms": 0, "latency.controller_ms": 0}
FRESH = settings(database=None, phases=[Phase.generate, Phase.shrink])


def with_faults(*some, name="subretinal-injection"):
    return dataclasses.replace(Scenario.load(name), faults=some)


def frames(*some, duration_s=1.0):
    """The scans that reach a pipeline."""
    seen = []

    class Keeps(Pipeline):
        def perceive(self, scan):
            seen.append(scan)

    simbench.run(
        with_faults(*some),
        perception=Keeps,
        controller="none",
        settings=LINES | FREE | {"duration_s": duration_s},
    )
    return seen


def ages_ms(scans):
    return np.array([scan.arrival_ns - scan.capture_ns for scan in scans]) / 1e6


def drive(*some, duration_s=0.5):
    """Push along the needle at 1 mm/s: the robot's readings, and the true estimates."""
    readings, truths = [], []

    class Pushes(Controller):
        def step(self, observation):
            if observation.robot is None or observation.estimate is None:
                return None
            readings.append(observation.robot)
            truths.append(observation.estimate)
            return Command(observation.robot.direction)

    exact = {"rig.robot.encoder_noise_um": 0, "duration_s": duration_s}
    options = {"perception": "oracle", "controller": Pushes}
    simbench.run(with_faults(*some), settings=LINES | FREE | STILL | exact, **options)
    return readings, truths


def travel_mm(readings):
    return math.dist(readings[0].measured_cp_mm, readings[-1].measured_cp_mm)


def test_delay_and_jitter_add_up_and_keep_the_order():
    usual = ages_ms(frames())[0]
    scans = frames(faults.Delay(ms=60), faults.Jitter(ms=8))
    late = ages_ms(scans) - usual
    assert late.min() >= 60 and late.max() <= 68 and np.ptp(late) > 6
    assert (np.diff([scan.capture_ns for scan in scans]) > 0).all()


def test_frames_are_dropped_and_overtaken_at_their_rates():
    assert len(frames(faults.DroppedFrames(rate=0.3), duration_s=3)) == pytest.approx(210, abs=25)
    times = [scan.capture_ns for scan in frames(faults.ReorderedFrames(rate=0.2), duration_s=3)]
    assert (np.maximum.accumulate(times) > times).mean() == pytest.approx(0.2, abs=0.07)


def test_a_timed_fault_repeats_and_a_frozen_picture_has_fresh_timestamps():
    scans = frames(faults.FrozenFrames(from_s=0.2, for_s=0.1, every_s=0.5))
    same = [
        b.arrival_ns / 1e9 for a, b in itertools.pairwise(scans) if (a.pixels == b.pixels).all()
    ]
    assert len(same) == 20 and all(0.2 <= time_s % 0.5 < 0.3 for time_s in same)
    assert np.ptp(ages_ms(scans)) == 0


def test_pictures_are_dimmed_striped_and_blurred():
    def picture(*some):
        return frames(*some, duration_s=0.02)[0].pixels[0].astype(float)

    clean = picture()
    retina = clean > np.percentile(clean, 97)
    lost_db = (clean - picture(faults.SignalLoss(db=6)))[retina].mean() * 56 / 255
    assert lost_db == pytest.approx(6, abs=0.5)
    assert np.diff(picture(faults.Blur(sd_px=2))).std() < 0.25 * np.diff(clean).std()
    striped = (picture(faults.Stripes(share=0.1)) > clean).mean(0) > 0.9
    assert striped.mean() == pytest.approx(0.1, abs=0.05)


def test_a_wrong_index_scales_depth_and_the_scan_is_pushed_aside():
    clean, wrong = (
        frames(*some, duration_s=0.02)[0].layout
        for some in ((), (faults.WrongIndex(error_pct=10), faults.TipOutOfScan(aside_um=400)))
    )
    assert clean.optical_spacing_mm / wrong.optical_spacing_mm == pytest.approx(1.1)
    shift = wrong.origin_mm[0] - clean.origin_mm[0]
    assert math.hypot(*shift) == pytest.approx(0.4) and abs(shift @ clean.step_mm[0]) < 1e-9


def test_actuators_stick_lag_and_saturate():
    sound = travel_mm(drive()[0])
    assert travel_mm(drive(faults.StuckActuator())[0]) < 1e-9
    assert travel_mm(drive(faults.SaturatedActuator(speed_mm_s=0.25))[0]) < 0.26 * 0.5
    # A first-order loop ends one time constant behind.
    behind = sound - travel_mm(drive(faults.SlowActuator(bandwidth_share=0.1))[0])
    assert behind == pytest.approx(1 / (math.tau * 2) - 0.012, abs=0.006)


@pytest.mark.parametrize(
    ("fault", "reported_mm", "true_mm"),
    [
        (faults.CalibrationError(um=300), 0.3, 0),
        (faults.CalibrationDrift(um_s=400, for_s=0.25), 0.1, 0),
        (faults.BentNeedle(um=150), 0, 0.15),
    ],
)
def test_what_the_robot_reports_parts_from_the_truth(fault, reported_mm, true_mm):
    stuck = faults.StuckActuator()
    (sound, truths), (readings, moved) = drive(stuck), drive(stuck, fault)
    off_mm = math.dist(sound[-1].measured_cp_mm, readings[-1].measured_cp_mm)
    assert off_mm == pytest.approx(reported_mm, abs=0.002)
    assert math.dist(truths[-1].tip_mm, moved[-1].tip_mm) == pytest.approx(true_mm, abs=0.002)


def test_the_head_jumps_toward_the_needle_and_back():
    jump = faults.HeadMovement(um=200, rise_s=0.05, direction="toward", from_s=0.1, for_s=0.2)
    gaps = [truth.tip_to_rpe_mm for truth in drive(faults.StuckActuator(), jump)[1]]
    assert gaps[0] - min(gaps) == pytest.approx(0.2, abs=0.03)
    assert gaps[-1] == pytest.approx(gaps[0], abs=0.03)


def test_a_fault_waits_for_its_event_and_is_told_in_the_report(inject, tmp_path):
    blackout = with_faults(faults.DroppedFrames(after="flow", from_s=1))
    result = inject(blackout, perception="oracle", out=tmp_path)
    assert 1.0 < result.metrics["dispensed_fraction"] * 10 / 2.86 < 1.4
    assert "The fault dropped_frames began." in (tmp_path / "report.html").read_text()


def test_a_fault_that_never_acted_is_no_pass(inject):
    result = inject(with_faults(faults.FrozenFrames(from_s=100)), perception="oracle")
    assert result.verdict == "inconclusive" and "never acted" in result.reasons[0]


def test_a_fault_of_no_size_leaves_the_run_as_it_was(inject):
    plain, idle = (
        inject(perception="oracle", settings={"duration_s": 2} | extra)
        for extra in ({}, {"faults.delay.ms": 0, "faults.calibration_error.um": 0})
    )
    assert plain.trajectory_sha256 == idle.trajectory_sha256


def test_ranges_are_sampled_by_the_seed_and_options_override_them():
    scenario = with_faults(faults.Delay(ms=(10, 90)), faults.Delay(ms=5))
    drawn = [make_plan(scenario, seed=seed).faults["delay"].ms for seed in (1, 2, 1)]
    assert drawn[0] == drawn[2] != drawn[1] and all(10 <= each <= 90 for each in drawn)
    assert make_plan(scenario, settings={"faults.delay_2.ms": 7}).faults["delay_2"].ms == 7


@pytest.mark.parametrize(
    ("scenario", "setting", "message"),
    [
        ("subretinal-injection", {"faults.dellay.ms": 1}, "delay"),
        ("subretinal-injection", {"faults.delay.ms": -1}, "faults.delay.ms must be 0 to 2000"),
        ("subretinal-injection", {"faults.delay.after": "zone"}, "after must be one of"),
        ("subretinal-injection", {"faults.delay.every_s": 1}, "needs a for_s"),
        ("vessel-avoidance", {"faults.bent_needle.um": 1}, "applies to Injection"),
        ("subretinal-injection", {"faults.delay.device": "cameras"}, "must be oct"),
    ],
)
def test_a_wrong_fault_is_refused(scenario, setting, message):
    with pytest.raises(InputError, match=message):
        make_plan(scenario, settings=setting)


def test_micron_loses_its_tracker_and_the_phantom_jumps(avoid):
    lost = faults.TrackerOcclusion(from_s=0.2, for_s=0.1, every_s=0.4)
    jump = faults.HeadMovement(um=300, rise_s=0.01, direction="toward")
    small = {"rig.cameras.columns": 128, "rig.cameras.rows": 96, "duration_s": 1}
    sound, faulty = (
        avoid(with_faults(*some, name="vessel-avoidance"), perception="oracle", settings=small)
        for some in ((), (lost, jump))
    )
    assert faulty.metrics["untracked_pct"] == pytest.approx(20, abs=1)
    assert sound.metrics["vessel_clearance_um"] - faulty.metrics["vessel_clearance_um"] > 150


def test_a_shortened_trial_is_not_qualified():
    result = simbench.run("vessel-avoidance", settings={"duration_s": 0.05})
    assert not result.qualified and "cut to 0.05 s" in result.notes[0]


@settings(max_examples=15)
@given(strategies.phantoms(), strategies.poses(), st.lists(strategies.faults(), max_size=3))
def test_the_strategies_give_runs_that_start(eye, pose, some):
    chosen = eye | pose
    result = simbench.run(
        with_faults(*some), perception=Oracle, settings=chosen | FREE | {"duration_s": 0.3}
    )
    assert result.verdict == "fail" and result.outcome == "stopped"
    assert all(result.settings[name] == value for name, value in chosen.items())


def test_the_strategies_reach_every_fault_and_shrink_to_nominal():
    for task in (tasks.Injection, tasks.VesselAvoidance):
        for kind in (each for each in KINDS.values() if task in each.tasks):
            least = find(strategies.faults(task, [kind]), lambda fault: True, settings=FRESH)
            assert (type(least), least.after, least.from_s) == (kind, "start", 0)
    delay = find(
        strategies.faults(kinds=[faults.Delay]), lambda fault: fault.ms > 100, settings=FRESH
    )
    assert delay.ms == pytest.approx(100.5)
    eye = find(strategies.phantoms("clay-vessels"), lambda eye: True, settings=FRESH)
    assert make_plan("vessel-avoidance", settings=eye, seed=1).phantom == (
        make_plan("vessel-avoidance", settings=eye, seed=2).phantom
    )
