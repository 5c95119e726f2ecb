import json
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

SPACING = ("--spacing-um", "3.90625,10,10")


def save(folder, scan, prefix=""):
    folder.mkdir(parents=True, exist_ok=True)
    for name in ("structure", "flow"):
        np.save(folder / f"{prefix}{name}.npy", getattr(scan, name))
    return [folder / f"{prefix}{name}.npy" for name in ("structure", "flow")]


def answer(out):
    return json.loads(Path(out, "shadows.json").read_text())


def test_a_rendered_pair_gives_its_shadow_from_npy_and_from_tiff(cli, small, floater):
    changes = [f"--set={key}={value}" for key, value in (small | floater).items()]
    assert cli("render", "vascular-macula", *changes, "--out", "scan").returncode == 0
    done = cli("shadows", "scan/structure.npy", "scan/flow.npy", *SPACING, "--out", "a")
    assert done.returncode == 0 and "Vessel density" in done.stdout
    found, true = (cv2.imread(name, 0) > 0 for name in ("a/shadow.png", "scan/true_shadow.png"))
    assert (found != true).sum() < 0.1 * true.sum()
    assert answer("a")["shadow_pct"] == pytest.approx(100 * found.mean())
    assert cv2.imread("a/overlay.png").shape == (168, 3 * 168, 3)
    for name in ("structure", "flow"):
        first, *rest = map(Image.fromarray, np.load(f"scan/{name}.npy"))
        first.save(f"é {name}.TIF", save_all=True, append_images=rest)
    assert cli("shadows", "é structure.TIF", "é flow.TIF", *SPACING, "--out", "b").returncode == 0
    assert answer("a") == answer("b")


def test_a_dark_scan_is_discarded_unless_the_healthy_ones_are_as_dark(cli, angiogram, tmp_path):
    scan = angiogram({"rig.octa.snr_db": 22})[0]
    pair = save(tmp_path / "healthy" / "one", scan)
    done = cli("shadows", *pair, *SPACING, "--out", "a")
    assert done.returncode == 1 and "Discard this scan" in done.stdout
    assert answer("a")["vessel_density_pct"] is None and answer("a")["signal_strength_index"] < 55
    assert (
        "2 scans or more"
        in cli("shadows", *pair, *SPACING, "--healthy", "healthy", "--out", "b").stderr
    )
    save(tmp_path / "healthy", scan, "Two_")
    assert cli("shadows", *pair, *SPACING, "--healthy", "healthy", "--out", "b").returncode == 0
    assert (
        cli("shadows", *pair, *SPACING, "--reference", "b/reference.npz", "--out", "c").returncode
        == 0
    )
    assert answer("c")["signal_strength_index"] == answer("b")["signal_strength_index"] == 80


def test_noise_is_discarded_whatever_the_finder_says(cli, tmp_path):
    noise = np.random.default_rng(0).integers(0, 120, (160, 200, 160), np.uint8)
    np.save("structure.npy", noise), np.save("flow.npy", noise // 4)
    for finder in ("fast", "paper"):
        options = ("--perception", finder, "--out", finder)
        done = cli("shadows", "structure.npy", "flow.npy", *SPACING, *options)
        assert done.returncode == 1 and "Check the spacing" in done.stdout


def test_bad_input_gets_one_message_and_leaves_no_old_answer(cli, clear, tmp_path):
    structure, flow = save(tmp_path, clear[0])
    np.save("short.npy", clear[0].flow[:40]), np.save("one.npy", clear[0].flow[0])
    np.save("inverted.npy", clear[0].flow[:, ::-1]), np.save("swapped.npy", clear[0].flow.T)
    (tmp_path / "out").mkdir()
    for arguments, message in (
        ((flow, structure, *SPACING), "Give the structure first"),
        ((structure, structure, *SPACING), "the same volume"),
        ((structure, "short.npy", *SPACING), "not one scan"),
        ((structure, "inverted.npy", *SPACING), "better upside down"),
        ((structure, "swapped.npy", *SPACING), "A-scans swapped"),
        (("one.npy", "one.npy", *SPACING), "needs 32 B-scans"),
        ((structure, flow), "Pass --spacing-um"),
        ((structure, flow, "--spacing-um", "4,10,120"), "50 µm apart at most"),
        ((structure, flow, "--spacing-um", "4,2,2"), "the field's sides"),
        ((structure, flow, *SPACING, "--reference", flow), "not reference maps"),
        ((structure, flow, *SPACING, "--perception", "papr"), "Did you mean paper?"),
    ):
        (tmp_path / "out" / "shadows.json").write_text("{}")
        done = cli("shadows", *arguments, "--out", "out", "--overwrite")
        assert done.returncode == 2 and message in done.stderr, done.stderr
        assert not (tmp_path / "out" / "shadows.json").exists()


def test_render_can_leave_the_needle_out(cli):
    changes = ("--set", "rig.oct.pattern=line", "--set", "phantom.shape.depth_mm=0.5")
    assert cli("render", "human-macula", "--no-needle", *changes, "--out", "scan").returncode == 0
    table = np.genfromtxt("scan/bscan_000.csv", delimiter=",", names=True)
    axial_um = json.loads(Path("scan/scan.json").read_text())["axial_spacing_um"]
    assert np.isnan(table["needle"]).all()
    assert table["ilm"][256] * axial_um == pytest.approx(500, rel=0.05)
