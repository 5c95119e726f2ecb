import json
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper
from PIL import Image

import simbench
from simbench.bench.oracle import true_estimate
from simbench.perception.runtime import WEIGHTS
from simbench.tools.render import staged_scan

SPACING = "1.953,5.859,23.62"


@pytest.fixture(scope="module")
def cube(tmp_path_factory):
    scan, bench = staged_scan("porcine-retina", "sim-4d", 11, 60)
    path = tmp_path_factory.mktemp("cube") / "cube.npy"
    np.save(path, scan.pixels)
    return path, true_estimate(bench.world, scan.capture_ns)


def own_network(path):
    """A per-pixel network in the documented form: RGB from 0 to 1 in, four classes out."""
    model = onnx.load(WEIGHTS / "paper-focal-dice.onnx")
    graph = model.graph
    graph.initializer.append(
        onnx.numpy_helper.from_array(np.full((1, 3, 1, 1), 85, np.float32), "mix")
    )
    graph.node.insert(0, helper.make_node("Conv", ["image", "mix"], ["grey"]))
    graph.input[0].CopyFrom(
        helper.make_tensor_value_info("image", onnx.TensorProto.FLOAT, [1, 3, 512, 512])
    )
    onnx.save(model, path)


@pytest.mark.parametrize("perception", ["fast", "paper", "own.onnx"])
def test_measure_gives_signed_distances(cli, cube, perception):
    own_network("own.onnx")
    done = cli("measure", cube[0], "--spacing-um", SPACING, "--perception", perception, "--json")
    found, slack = json.loads(done.stdout), 10 if perception == "fast" else 30
    assert (done.returncode, found["state"]) == (0, "inside")
    assert found["tip_to_rpe_um"] == pytest.approx(1000 * cube[1].tip_to_rpe_mm, abs=slack)
    assert found["tip_to_ilm_um"] == pytest.approx(1000 * cube[1].tip_to_ilm_mm, abs=2 * slack)


def test_measure_finds_a_thick_needle_that_comes_from_the_side():
    scan, bench = staged_scan("porcine-retina-27g", "sim-4d", 3, 500)
    turned = scan.pixels[:, :, 2::4].transpose(2, 1, 0)
    found = simbench.measure(turned, (1.953, 23.62, 23.44))
    assert found.needle["diameter_um"] == pytest.approx(400, abs=80)
    truth = true_estimate(bench.world, scan.capture_ns).tip_to_rpe_mm
    assert found.tip_to_rpe_um == pytest.approx(1000 * truth, abs=30)


def test_measure_asks_for_spacing_and_says_unknown(cli, cube):
    assert "Pass --spacing-um" in cli("measure", cube[0]).stderr
    assert "millimetres" in cli("measure", cube[0], "--spacing-um", "0.002,0.006,0.02").stderr
    np.save("bare.npy", np.load(cube[0])[:40])
    found = json.loads(cli("measure", "bare.npy", "--spacing-um", SPACING, "--json").stdout)
    assert (found["state"], found["tip_to_ilm_um"], found["tip_to_rpe_um"]) == (
        "unknown",
        None,
        None,
    )


def test_a_batch_goes_on_past_a_bad_file_and_maps_thickness(cli, cube):
    np.save("part.npy", np.load(cube[0])[:3])
    Path("cut.png").write_bytes(b"\x89PNG")
    Image.new("L", (64, 64)).save("part_001.png")
    done = cli(
        "segment",
        "cut.png",
        "part.npy",
        "part_001.png",
        "gone.png",
        "--spacing-um",
        "1.953,5.859",
        "--out",
        "o",
    )
    assert done.returncode == 2
    assert [line.split(": ")[1] for line in done.stderr.splitlines()] == [
        "cut.png",
        "part_001.png",
        "gone.png",
    ]
    assert sorted(path.name for path in Path("o").glob("*.csv")) == [
        f"part_00{k}.csv" for k in range(3)
    ]
    thickness = np.genfromtxt("o/thickness/part_um.csv", delimiter=",")
    assert thickness.shape == (3, 512)
    assert 230 < np.nanmedian(thickness) < 400
    assert "is an overlay" in cli("segment", "o/part_000.png", "--out", "again").stderr
    assert "could replace" in cli("segment", "part_001.png", "--out", ".", "--overwrite").stderr


def test_many_files_give_what_each_gives_alone_and_their_names_stay_text(cli, cube):
    Path("=folder é").mkdir()
    files = [Path(f"=folder é/-{k}.PNG") for k in range(20)]
    for file, bscan in zip(files, np.load(cube[0])[::6, ::8, ::8], strict=False):
        Image.fromarray(bscan).save(file)
    assert cli("segment", *files, "=folder é", "--out", "o").returncode == 0
    for k in range(20):
        assert Path(f"o/-{k}.csv").read_text() == Path(f"o/=folder é_{k:03}.csv").read_text()
    assert len({Path(f"o/-{k}.csv").read_text() for k in range(20)}) > 10
    sources = Path("o/=folder é_sources.txt").read_text(encoding="utf-8")
    assert sources.startswith("'=folder é_000\t'-0.PNG\n")


def test_a_new_segmenter_wraps_a_network_of_another_form(cli):
    """Channels last, with the ILM for what is bright and the RPE for nothing."""
    nodes = [helper.make_node("MatMul", ["x", "w"], ["a"]), helper.make_node("Add", "ab", "y")]
    values = {"w": [[0, 1, 0]], "b": [0.5, 0, 0]}
    weights = [onnx.numpy_helper.from_array(np.float32(v), name) for name, v in values.items()]
    ends = [[helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None)] for name in "xy"]
    graph = helper.make_graph(nodes, "keras", *ends, weights)
    versions = {"ir_version": 9, "opset_imports": [helper.make_opsetid("", 17)]}
    onnx.save(helper.make_model(graph, **versions), "FILE.onnx")
    Image.fromarray(np.repeat(np.uint8([0, 255]), 64 * 80).reshape(128, 80)).save("a.png")
    command = cli("new", "segmenter", "mine").stdout.splitlines()[-1].replace("SCANS", "a.png")
    assert cli(*command.split()[1:]).returncode == 0
    rows = np.genfromtxt("DIR/a.csv", delimiter=",", names=True)
    assert (rows["ilm"] == 64).all() and np.isnan(rows["rpe"]).all()


def test_a_dataset_can_be_evaluated(cli):
    assert cli("dataset", "surgical", "--count", 6, "--out", "set").returncode == 0
    assert len(list(Path("set").glob("*.png"))) == 6
    scores = json.loads(cli("evaluate", "set", "--json").stdout)
    assert scores["images"] == 6
    assert scores["surfaces"]["needle"]["accuracy"] > 0.9
    assert scores["surfaces"]["ilm"]["l1_um"] < 6
    assert "rpe" in cli("evaluate", "set", "--perception", "distance-paper").stdout


def test_a_wrong_network_is_named(cli):
    Image.new("L", (64, 64)).save("a.png")
    Path("junk.onnx").write_text("junk")
    model = onnx.load(WEIGHTS / "layer-unet.onnx")
    model.graph.node.insert(0, helper.make_node("Identity", ["image"], ["grey"]))
    model.graph.input[0].name = "image"
    onnx.save(model, "mask.onnx")
    for name, cause in (
        ("junk.onnx", "not a usable ONNX"),
        (WEIGHTS / "paper-mask.onnx", "1 or 3 channels"),
        ("mask.onnx", "for 4 classes"),
    ):
        done = cli("segment", "a.png", "--perception", name, "--out", "o")
        assert (done.returncode, cause in done.stderr) == (2, True)


def test_cuda_is_used_or_refused_but_never_quietly_the_cpu(cli):
    Image.new("L", (64, 64)).save("a.png")
    session = onnxruntime.InferenceSession(
        WEIGHTS / "needle.onnx", providers=["CUDAExecutionProvider"]
    )
    has_gpu = session.get_providers()[0] == "CUDAExecutionProvider"
    done = cli("segment", "a.png", "--device", "cuda", "--out", "o")
    assert (done.returncode, "cuda is not available" in done.stderr) == (
        (0, False) if has_gpu else (2, True)
    )
