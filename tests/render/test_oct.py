import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage, stats

from simbench.api.oct import BM, ILM, NEEDLE, RPE, ScanField
from simbench.geometry.transforms import heading
from simbench.render.detector import fast_log2
from simbench.render.oct import render_oct
from simbench.render.scanner import PROFILES, Scanner
from simbench.tools.benchmarks.plain_render import plain_bscan
from simbench.tools.render import staged_scan
from simbench.world.retina import CHOROID, RPE_TOP
from simbench.world.state import PUNCTURED, STATE
from simbench.world.surfaces import column_at

SCANNER = Scanner(**PROFILES["rescan"], snr_db=35, black_db=-30, range_db=85)
LINE = ScanField("line", (0, 0), 0, 3, 1)


@pytest.fixture(scope="module")
def flat(make_world):
    return make_world()


def render(world, tip=(0, 9, 0), field=LINE, scanner=SCANNER, count=1, **changes):
    states = np.zeros(count, STATE)
    states["tip_mm"], states["direction"] = tip, heading(0, math.radians(55))
    for name, value in changes.items():
        states[name] = value
    lines = [np.repeat(part, count // len(part), 0) for part in field.lines(scanner.ascans, count)]
    model = world.model
    return render_oct(scanner, model.retina, model.needle, states, lines, np.random.default_rng(0))


def decibels(pixels):
    return pixels * (85 / 255) - 30


def power(pixels):
    return 10 ** (decibels(pixels) / 10)


def test_fast_log_is_close():
    values = np.geomspace(1e-3, 1e9, 500).astype(np.float32)
    assert [fast_log2(value) for value in values] == pytest.approx(np.log2(values), abs=0.008)


def test_mean_intensity_matches_the_plain_model(flat):
    ours = power(render(flat, count=8)[0]).mean((0, 2))
    origin, step = (part[0] for part in LINE.lines(512, 1))
    rng = np.random.default_rng(1)
    plain = power(
        np.array([plain_bscan(SCANNER, flat.model.retina, origin, step, rng) for _ in range(8)])
    )
    difference_db = 10 * np.log10(ours / plain.mean((0, 2)))
    assert np.abs(difference_db).mean() < 0.15
    assert np.abs(difference_db).max() < 2


def test_speckle_is_exponential_with_the_size_of_the_psf(flat):
    pixels, labels = render(flat, count=8)
    top = int(labels[0, 5].mean()) + 6  # inside the outer nuclear layer
    for patch in (power(pixels[:, top : top + 14]), power(pixels[:, 100:114])):
        patch = patch / patch.mean((0, 2), keepdims=True)
        assert patch.std() == pytest.approx(1, abs=0.06)
        assert stats.kstest(patch.ravel(), "expon").statistic < 0.03

    def neighbours(rows):
        patch = power(pixels[:, rows])
        return np.corrcoef(patch[..., 1:].ravel(), patch[..., :-1].ravel())[0, 1]

    sigma_px = 15 / 2.3548 / (3000 / 512)
    assert neighbours(slice(top, top + 14)) == pytest.approx(
        math.exp(-1 / (4 * sigma_px**2)), abs=0.06
    )
    assert abs(neighbours(slice(100, 200))) < 0.03


def test_averaging_frames_calms_speckle(flat):
    patch = power(render(flat, scanner=SCANNER.model_copy(update={"averages": 9}))[0][0, 100:130])
    assert patch.std() / patch.mean() == pytest.approx(1 / 3, abs=0.03)


def test_signal_rolls_off_with_depth(flat):
    def rpe_db(shift):
        pixels, labels = render(flat, count=8, eye_mm=(0, 0, shift))
        row = round(labels[0, RPE].mean())
        return 10 * np.log10(power(pixels[:, row - 60 : row + 30]).mean())

    assert rpe_db(-1.0) - rpe_db(0.0) == pytest.approx(4 * 1.336 / 1.36, abs=0.3)


def test_the_needle_shines_shadows_and_mirrors(flat):
    pixels, labels = render(flat, tip=(0.3, 0, 0.9))
    image, needle = decibels(pixels[0]), labels[0, NEEDLE]
    seen = np.flatnonzero(np.isfinite(needle))
    assert seen[-1] == pytest.approx((0.3 + 1.5) / 3 * 512, abs=1.5)
    assert image[np.rint(needle[seen]).astype(int), seen].mean() > 20
    assert power(pixels[0, 600:800, seen[5:-8]]).mean() == pytest.approx(10**-0.137, rel=0.05)
    assert np.isnan(labels[0, ILM:, seen]).all()
    # Further back the needle is above the image, and its echo folds down from the top.
    column, smooth = seen[0] - 50, ndimage.uniform_filter(image, (31, 5))
    folded = 50 * (3 / 512) * math.tan(math.radians(55)) * 1.336 / SCANNER.optical_spacing_mm
    assert smooth[:, column].argmax() == pytest.approx(folded, abs=35)
    assert smooth[:, column].max() > 10


def test_a_vessel_shades_the_rpe(make_world):
    world = make_world(
        {"vessels.diameter_um": 150, "vessels.attenuation_per_mm": 10, "vessels.spacing_mm": 1}
    )
    field = max(
        (ScanField("line", (0, 0), a, 3, 1) for a in (0, 1.57)),
        key=lambda f: -render(world, field=f)[1][0, ILM].mean(),
    )
    pixels, labels = render(world, field=field, count=16)
    row, crest = round(labels[0, RPE].mean()), labels[0, ILM].argmin()
    band = power(pixels[:, row : row + 15]).mean((0, 1))
    assert -18 < 10 * np.log10(band[crest] / np.median(band)) < -9


def test_a_retina_above_zero_delay_folds_over(flat):
    pixels, labels = render(flat, count=4, eye_mm=(0, 0, -2.2))
    assert np.isnan(labels).all()
    lit = np.flatnonzero(power(pixels).mean((0, 2)) > 30)
    assert lit[-1] == pytest.approx(
        (2.2 - flat.phantom.shape.depth_mm) * 1.336 / SCANNER.optical_spacing_mm, abs=4
    )
    assert power(render(flat)[0][0, :500]).mean() < 1.1  # nothing of it stays on the canvas


@settings(max_examples=25)
@given(
    st.floats(-1, 1), st.floats(-0.5, 0.2), st.floats(0, 0.15), st.floats(0, 0.5), st.floats(0, 6.3)
)
def test_labels_agree_with_truth_and_with_the_pixels(flat, x, z, dimple, bleb, angle):
    changes = {
        "eye_mm": (x, 0, z),
        "dimple_mm": dimple,
        "bleb_height_mm": bleb,
        "bleb_radius_mm": 2.5,
    }
    field = ScanField("line", (0.1, -0.2), angle, 3, 1)
    pixels, labels = render(flat, field=field, count=8, contact=PUNCTURED, **changes)
    state, retina = np.zeros(1, STATE)[0], flat.model.retina
    for name, value in changes.items():
        state[name] = value
    (origin,), (step,) = field.lines(512, 1)
    for ascan in range(0, 512, 37):
        column_at(retina, state, *(origin + ascan * step), flat.column)
        ilm, underside, rpe, bm = flat.column[[0, RPE_TOP - 1, RPE_TOP, CHOROID]]
        indices = [1.336, retina.refractive_index, 1.336, retina.refractive_index]
        optical = np.cumsum(np.diff([0, ilm, underside, rpe, bm]) * indices)[[0, 2, 3]]
        expected = optical / SCANNER.optical_spacing_mm - 0.5
        assert labels[0, [ILM, RPE, BM], ascan] == pytest.approx(expected, abs=0.01)
    # Intensity is at half its height on the ILM's label.
    mean = power(pixels).mean(0)
    above, on, below = (
        ndimage.map_coordinates(mean, [labels[0, ILM] + shift, np.arange(512)], order=1).mean()
        for shift in (-5, 0, 4)
    )
    assert above < 0.05 * below
    assert 0.4 < on / below < 0.65


def test_motion_distorts_a_volume():
    breathing = {"phantom.motion.breathing_um": 60, "phantom.motion.breathing_hz": 0.4}
    small = {"rig.oct.pattern": "cube", "rig.oct.breadth_mm": 0.01, "rig.oct.cube_lines": 64}
    scan, bench = staged_scan("human-macula", settings=breathing | small)
    assert np.diff(scan.layout.line_ns) == pytest.approx(512 / 27_000 * 1e9, abs=1)
    eye_mm = bench.world.states_at(scan.layout.line_ns)["eye_mm"][:, 2]
    seen_mm = bench.oct.labels[:, BM, 400] * scan.layout.optical_spacing_mm / 1.336
    assert np.ptp(eye_mm) > 0.05
    assert seen_mm - seen_mm[0] == pytest.approx(eye_mm - eye_mm[0], abs=0.008)


@pytest.mark.parametrize(
    ("pattern", "count"), [("line", 1), ("cross", 2), ("five-line", 5), ("cube", 9)]
)
def test_patterns_are_centred_and_turned(pattern, count):
    origins, steps = ScanField(pattern, (0.5, -1), math.pi / 2, 3, 2).lines(100, 9)
    middles = origins + 49.5 * steps
    assert len(origins) == count
    assert middles.mean(0) == pytest.approx([0.5, -1])
    assert steps[0] == pytest.approx([0, 0.03])
    assert np.ptp(middles[:, 0]) == pytest.approx(2 if count > 2 else 0)
    assert steps[0] @ steps[-1] == pytest.approx(0 if pattern == "cross" else 0.03**2)


@pytest.fixture(scope="module")
def unlit(make_world):
    return make_world({"occluders.filter_density": 4})


def loss_db(world, flat, unlit, **changes):
    """Of each A-scan's light, against the same eye with nothing in the way."""
    shaded, clear, noise = (
        power(render(each, count=4, **changes)[0]).mean((0, 1)) for each in (world, flat, unlit)
    )
    return 10 * np.log10((clear - noise) / (shaded - noise))


@pytest.mark.parametrize(("tick", "centre_mm"), [(2000, 0.5), (500, -0.25)])
def test_a_floater_shades_where_it_is_at_the_bscans_own_moment(
    make_world, flat, unlit, tick, centre_mm
):
    floater = {"loss_db": 10, "radius_mm": 0.3, "x_mm": 0.5, "at_s": 2, "speed_mm_s": 0.5}
    loss = loss_db(make_world({"occluders.floater": floater}), flat, unlit, tick=tick)
    x_mm = (np.arange(512) - 255.5) * 3 / 512
    assert loss[abs(x_mm - centre_mm) < 0.15] == pytest.approx(10, abs=0.5)
    assert x_mm[loss > 5][[0, -1]] == pytest.approx([centre_mm - 0.3, centre_mm + 0.3], abs=0.02)
    assert abs(loss[abs(x_mm - centre_mm) > 0.46]).max() < 0.01


def test_a_neutral_filter_is_passed_twice(make_world, flat, unlit):
    loss = loss_db(make_world({"occluders.filter_density": 0.3}), flat, unlit)
    assert loss == pytest.approx(6, abs=0.3)
