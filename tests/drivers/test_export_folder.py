import os
import shutil

import numpy as np
import pytest
from pydicom.dataset import Dataset, FileMetaDataset

from simbench import InputError

SHAPE = (8, 64, 64)
NAME = "SMITH42_Macular Cube 64x8_1-2-2020_9-5-7_OD_sn{}_cube_z.img"
# Each stops part of the way, for longer than a file takes to settle.
WRITERS = {
    "slow": "file.write(data[:-2000]); wait(); file.write(data[-2000:])",
    "preallocated": """file.truncate(len(data))
file.write(data[:-2000]); wait(); file.write(data[-2000:])""",
    "mapped, with a hole": """import mmap; file.truncate(len(data)); m = mmap.mmap(file.fileno(), 0)
m[:8192], m[12288:] = data[:8192], data[12288:]; wait(); m[:] = data""",
}


def volume(seed):
    return np.random.default_rng(seed).integers(1, 256, SHAPE, np.uint8)


def save(path, seed, spacing_mm=(0.03125, 0.05)):
    if path.suffix == ".img":
        return path.write_bytes(volume(seed)[:, ::-1, ::-1].tobytes())
    dataset = Dataset()
    dataset.file_meta, dataset.PatientID = FileMetaDataset(), "SMITH42"
    dataset.SOPClassUID, dataset.SOPInstanceUID = "1.2.840.10008.5.1.4.1.1.77.1.5.4", "1.2.3"
    dataset.PixelSpacing, dataset.SpacingBetweenSlices = list(spacing_mm), 0.1
    dataset.set_pixel_data(volume(seed), "MONOCHROME2", 8)
    dataset.save_as(path, enforce_file_format=True)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "exports").mkdir()
    return tmp_path / "exports"


@pytest.fixture
def watch(opened, folder):
    values = {"pattern": "cube", "width_mm": 3.2, "breadth_mm": 0.7, "depth_mm": 2, "shape": SHAPE}
    values |= {"export_folder": folder, "export_delay_s": 5, "settle_s": 0.02}
    return lambda **changes: opened("oct", "export-folder", **values | changes)


@pytest.mark.parametrize("name", [NAME.format(1), "SMITH42.dcm"])
@pytest.mark.parametrize("writer", WRITERS)
def test_a_file_is_never_read_half_written(watch, folder, process, until, tmp_path, writer, name):
    save(tmp_path / name, 1)
    driver = watch()
    head = "data, file = open(sys.argv[1], 'rb').read(), open(sys.argv[2], 'w+b', 0)\n"
    scanner = process(head + WRITERS[writer], tmp_path / name, folder / name)
    scanner.stdout.readline()
    begun_ns = driver.clock.now_ns
    problem = until(lambda: "unfinished" in driver.problem() and driver.problem())
    assert driver.measure() is None and "SMITH" not in problem
    scanner.step()
    scan = until(driver.measure)
    assert np.array_equal(scan.pixels, volume(1))
    assert scan.capture_ns <= begun_ns - 5e9 and scan.arrival_ns > begun_ns
    layout = scan.layout
    assert (layout.axial_spacing_mm, layout.lateral_spacing_mm) == pytest.approx((0.03125, 0.05))
    assert layout.origin_mm[:, 1] == pytest.approx(np.linspace(-0.35, 0.35, 8))


def test_a_renamed_file_is_as_old_as_its_first_byte(watch, folder, process, until, tmp_path):
    save(source := tmp_path / "a.dcm", 1)
    (folder / "SMITH42").mkdir()
    driver = watch()
    code = """
        data, file = open(sys.argv[1], "rb").read(), open(sys.argv[2] + ".tmp", "wb", 0)
        wait(); file.write(data); os.rename(file.name, sys.argv[2])
    """
    scanner = process(code, source, folder / "SMITH42/A.DCM")
    scanner.stdout.readline()
    begun_ns = driver.clock.now_ns
    until(lambda: driver._watcher._files)
    scanner.step()
    assert until(driver.measure).capture_ns <= begun_ns - 5e9


def test_old_scans_are_never_fresh(watch, folder, until, tmp_path):
    for number in (1, 2):
        save(folder / NAME.format(number), number)
    save(archived := tmp_path / "archived.dcm", 3)
    os.utime(archived, (1e9, 1e9))
    driver = watch()
    (folder / NAME.format(1)).rename(folder / NAME.format(9))
    (folder / NAME.format(2)).touch()
    until(lambda: "an old file was written to" in driver.problem())
    archived.rename(folder / "moved.dcm")
    until(lambda: "dated before the start" in driver.problem())
    assert driver.measure() is None
    save(folder / NAME.format(4), 4)
    assert np.array_equal(until(driver.measure).pixels, volume(4))
    shutil.copy(folder / NAME.format(4), folder / NAME.format(5))
    until(lambda: "a copy of an earlier scan" in driver.problem())
    assert driver.measure() is None and driver.dropped() == 2


def test_a_scan_that_was_overtaken_is_dropped(watch, folder, until):
    driver = watch()
    (folder / "slow.dcm").write_bytes(b"DICM")
    until(lambda: "unfinished" in driver.problem())
    save(folder / "quick.dcm", 2)
    until(driver.measure)
    save(folder / "slow.dcm", 1)
    until(lambda: "a newer scan was ready first" in driver.problem())
    assert driver.measure() is None


@pytest.mark.parametrize(
    ("name", "changes", "words"),
    [
        ("SMITH42.dcm", {"width_mm": 6}, "its width_mm is 3.2, and the rig's is 6"),
        ("SMITH42.dcm", {"pattern": "line"}, "line has 1 B-scans, and this has 8"),
        (NAME.format(1), {"shape": None}, "Set shape to"),
        (NAME.format(1), {"depth_mm": None}, "Set depth_mm"),
    ],
)
def test_a_scan_that_cannot_be_placed_is_explained(watch, folder, until, name, changes, words):
    driver = watch(**changes)
    save(folder / name, 1)
    problem = until(lambda: words in driver.problem() and driver.problem())
    assert driver.measure() is None and "SMITH" not in problem


def test_the_folder_must_be_there(watch, folder, until):
    driver = watch()
    folder.rmdir()
    until(lambda: "has gone" in driver.problem())
    with pytest.raises(InputError, match="not a folder"):
        watch()
