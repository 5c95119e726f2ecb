import io
import struct

import cv2
import numpy as np
import pydicom
import pytest
from PIL import ExifTags, Image
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.encaps import encapsulate

from simbench import InputError, read_oct
from simbench.formats.pictures import read_picture

VOLUME = np.random.default_rng(0).integers(0, 256, (3, 40, 32), np.uint8)
BSCAN = VOLUME[0]
CIRRUS_NAME = "P_12x34_Macular Cube {}_1-2-2020_9-5-7_OD_sn0123_cube_z.img"


def save_dicom(path, per_frame=False, spacing=(0.002, 0.012), modality="OPT"):
    dataset, measures, group = Dataset(), Dataset(), Dataset()
    dataset.file_meta = FileMetaDataset()
    dataset.SOPClassUID, dataset.SOPInstanceUID = "1.2.840.10008.5.1.4.1.1.77.1.5.4", "1.2.3"
    dataset.Modality = modality
    dataset.set_pixel_data(VOLUME, "MONOCHROME2", 8)
    if spacing:
        measures.PixelSpacing, measures.SpacingBetweenSlices = list(spacing), 0.047
        group.PixelMeasuresSequence = [measures]
        if per_frame:
            dataset.PerFrameFunctionalGroupsSequence = [group] * 3
        else:
            dataset.SharedFunctionalGroupsSequence = [group]
    dataset.save_as(path, enforce_file_format=True)
    return dataset


def save_heidelberg(path):
    sizes = struct.pack(
        "<12s3I3d2I2d", b"HSF-OCT-103", 32, 3, 40, 0.0114, 0.12, 0.00387, 32, 32, 0.01, 0.01
    )
    exam = struct.pack("<Id4sQiI", 30, 0, b"OD", 132 * 10**15, 3, 256 + 2 * 4 * 32)
    content = (sizes + exam).ljust(2048, b"\0") + VOLUME[0, :32].tobytes()
    linear = (np.exp(VOLUME / 255 * 8.285 - 8.3) - 2.44e-4).astype("<f4")
    for y, bscan in zip((0.24, 0.12, 0), linear, strict=True):
        place = struct.pack("<12sI4d2I", b"HSF-BS-103", 256 + 2 * 4 * 32, 0, y, 0.36, y, 2, 256)
        content += place.ljust(256, b"\0") + np.ones((2, 32), "<f4").tobytes() + bscan.tobytes()
    path.write_bytes(content)


def jpeg2000(image):
    packed = io.BytesIO()
    Image.fromarray(image).save(packed, "JPEG2000", no_jp2=True)
    return packed.getvalue()


def save_topcon(path):
    images = b"".join(struct.pack("<I", len(each)) + each for each in map(jpeg2000, VOLUME))
    chunks = {
        b"@OTHER": bytes(7),
        b"@IMG_JPEG": struct.pack("<9x3I4x", 32, 40, 3) + images,
        b"@PARAM_SCAN_04": struct.pack("<12x3d18x", 0.384, 0.15, 2.6),
    }
    body = b"".join(bytes([len(k)]) + k + struct.pack("<I", len(v)) + v for k, v in chunks.items())
    path.write_bytes(b"FOCTFDA" + bytes(8) + body + b"\0")


@pytest.mark.parametrize("name", ["a.png", "é 1.PNG", "a.bmp", "a.TIF"])
@pytest.mark.parametrize("form", ["grey", "colour", "alpha", "16-bit", "12-bit", "deep colour"])
def test_an_image_reads_the_same_however_it_is_saved(tmp_path, name, form):
    wide = BSCAN.astype(np.uint16)
    pixels = {
        "grey": BSCAN,
        "colour": np.dstack([BSCAN] * 3),
        "alpha": np.dstack([BSCAN] * 3 + [np.full_like(BSCAN, 255)]),
        "16-bit": BSCAN if name.endswith("bmp") else wide * 257,
        "12-bit": BSCAN if name.endswith("bmp") else wide * 16,
        "deep colour": BSCAN if name.endswith("bmp") else np.dstack([wide * 16] * 3),
    }[form]
    (tmp_path / name).write_bytes(cv2.imencode(name[-4:].lower(), pixels)[1].tobytes())
    volume = read_oct(tmp_path / name)
    assert np.array_equal(volume.bscans, [BSCAN])
    assert volume.spacing_um is None


def test_a_turned_tiff_and_a_camera_jpeg_are_read_as_a_viewer_shows_them(tmp_path):
    image, exif = Image.fromarray(BSCAN), Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    image.rotate(90, expand=True).save(tmp_path / "a.tif", exif=exif)
    assert np.array_equal(read_oct(tmp_path / "a.tif").bscans, [BSCAN])
    assert np.array_equal(read_picture(tmp_path / "a.tif")[..., 0], BSCAN)
    image.save(tmp_path / "a.jpg", "MPO", save_all=True, append_images=[image.resize((20, 16))])
    assert read_oct(tmp_path / "a.jpg").bscans.shape == (1, *BSCAN.shape)


def test_stacks_folders_and_arrays(tmp_path):
    pages = [Image.fromarray(page) for page in VOLUME]
    pages[0].save(tmp_path / "stack.tiff", save_all=True, append_images=pages[1:])
    (tmp_path / "scans").mkdir()
    for name, page in zip(("B2.png", "b10.PNG", "b100.bmp"), pages, strict=True):
        page.save(tmp_path / "scans" / name)
    for litter in ("Thumbs.db", "._b1.png", "notes.txt"):
        (tmp_path / "scans" / litter).write_text("not an image")
    np.save(tmp_path / "float.npy", np.asfortranarray(VOLUME / 255))
    np.save(tmp_path / "big-endian.npy", VOLUME.astype(">u2") * 256)
    np.savez(tmp_path / "one.npz", scan=VOLUME.astype(np.int64))
    for name in ("stack.tiff", "scans", "float.npy", "big-endian.npy", "one.npz"):
        assert np.array_equal(read_oct(tmp_path / name).bscans, VOLUME), name


@pytest.mark.parametrize("scan_type", ["Macular Cube 200x200", "MacularCube200x200"])
def test_a_cirrus_cube_is_turned_upright(tmp_path, scan_type):
    stored = np.zeros((200, 1024, 200), np.uint8)
    stored[1, 2, 3] = 9
    path = tmp_path / CIRRUS_NAME.replace("Macular Cube {}", scan_type)
    stored.tofile(path)
    volume = read_oct(path)
    assert np.argwhere(volume.bscans).tolist() == [[1, 1021, 196]]
    assert (*volume.spacing_um, volume.between_um) == pytest.approx((2000 / 1024, 30, 30))


def test_another_cirrus_file_needs_its_shape(tmp_path):
    path = tmp_path / CIRRUS_NAME.format("512x128").replace("cube_z", "cube_hidef")
    VOLUME.tofile(path)
    with pytest.raises(InputError, match="--shape"):
        read_oct(path)
    volume = read_oct(path, (3, 40, 32))
    assert np.array_equal(volume.bscans, VOLUME[:, ::-1, ::-1])
    assert volume.spacing_um is None


@pytest.mark.parametrize(
    ("name", "save", "spacing"),
    [
        ("a.dcm", save_dicom, (2, 12, 47)),
        ("IM0001", lambda path: save_dicom(path, per_frame=True), (2, 12, 47)),
        ("a.VOL", save_heidelberg, (3.87, 11.4, 120)),
        ("a.fda", save_topcon, (2.6, 12, 50)),
    ],
)
def test_vendor_files_give_pixels_and_spacing_and_a_cut_one_is_refused(
    tmp_path, name, save, spacing
):
    path = tmp_path / name
    save(path)
    volume = read_oct(path)
    assert np.array_equal(volume.bscans, VOLUME)
    assert (*volume.spacing_um, volume.between_um) == pytest.approx(spacing)
    path.write_bytes(path.read_bytes()[:-900])
    with pytest.raises(InputError, match="cut short"):
        read_oct(path)


def test_dicom_spacing_is_never_invented_and_other_images_are_refused(tmp_path):
    save_dicom(tmp_path / "a.dcm", spacing=None)
    assert read_oct(tmp_path / "a.dcm").spacing_um is None
    save_dicom(tmp_path / "a.dcm", modality="CT")
    with pytest.raises(InputError, match="modality is CT"):
        read_oct(tmp_path / "a.dcm")


def test_jpeg_2000_dicom_is_read_unless_scrambled(tmp_path):
    dataset = save_dicom(tmp_path / "a.dcm")
    dataset.file_meta.TransferSyntaxUID = pydicom.uid.JPEG2000Lossless

    def save(frames):
        dataset.PixelData = encapsulate(frames)
        dataset["PixelData"].is_undefined_length = True
        dataset.save_as(tmp_path / "a.dcm", enforce_file_format=True)

    frames = [jpeg2000(bscan) for bscan in VOLUME]
    save(frames)
    assert np.array_equal(read_oct(tmp_path / "a.dcm").bscans, VOLUME)
    save([frame[300:] + frame[:300] for frame in frames])
    with pytest.raises(InputError, match=r"scrambled.*Export \.img"):
        read_oct(tmp_path / "a.dcm")


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.png", b"", "empty"),
        ("a.png", cv2.imencode(".png", BSCAN)[1].tobytes()[:600], "truncated"),
        ("a.jpg", cv2.imencode(".jpg", BSCAN)[1].tobytes()[:900], "truncated"),
        ("a.png", cv2.imencode(".png", np.zeros((16, 9000), np.uint8))[1].tobytes(), "8192"),
        ("a.tif", b"hello", "not an image"),
        ("a.npy", b"\x80\x04hello", "damaged"),
        ("a.e2e", b"hello" * 50, "damaged"),
        ("a.xml", b"<a/>", "damaged"),
        ("a.oct", b"hello", "three makers"),
        ("a.pdf", b"hello", "unknown file type"),
        (CIRRUS_NAME.format("512x128"), b"hello", "cut short"),
    ],
    ids=range(11),
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=cause) as refusal:
        read_oct(tmp_path / name)
    assert str(refusal.value).startswith(str(tmp_path / name))
    assert "\n" not in str(refusal.value)


def test_dicom_slices_in_a_folder_are_ordered_and_spaced_by_position(tmp_path):
    save_dicom(tmp_path / "DICOMDIR", modality="")
    (tmp_path / "README").write_text("not a slice")
    for name, index in (("a.DCM", 0), ("IM0002", 2), ("1.2.840.3", 1)):
        dataset = save_dicom(tmp_path / name)
        dataset.set_pixel_data(VOLUME[index], "MONOCHROME2", 8)
        dataset.ImagePositionPatient = [1, 0.03 * index, 2]
        dataset.save_as(tmp_path / name, enforce_file_format=True)
    volume = read_oct(tmp_path)
    assert np.array_equal(volume.bscans, VOLUME)
    assert volume.between_um == pytest.approx(30)


@pytest.mark.parametrize(("scale", "offset"), [(1.02 / 255, 0), (5 / 255, 0), (1, 0), (0.2, -60)])
def test_floats_of_any_range_keep_their_contrast(tmp_path, scale, offset):
    np.save(tmp_path / "a.npy", VOLUME * float(scale) + offset)
    assert np.array_equal(read_oct(tmp_path / "a.npy").bscans, VOLUME)
