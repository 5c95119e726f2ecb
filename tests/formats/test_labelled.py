import cv2
import numpy as np
import pytest

from simbench import InputError
from simbench.api.oct import BM, ILM, NEEDLE, RPE
from simbench.formats.labelled import find_labelled, read_labelled

CLEAN = "column,ilm,bm\n0,3.5,20\n1,,21.25\n"


def read(folder, table):
    cv2.imwrite(str(folder / "a.png"), np.zeros((32, 16), np.uint8))
    (folder / "a.csv").write_bytes(table.encode("utf-8" if "\ufeff" in table else "cp1252"))
    return read_labelled(*find_labelled(folder)[0], None)


@pytest.mark.parametrize(
    "table",
    [
        CLEAN,
        "column,ilm,bm,remarks\n0,3.5,20,blurred\n1,,21.25,\n",
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "Rows for each column, in µm\ncolumn,ilm,bm\n0,3.5,20\n1,,21.25\n",
        "Column;ILM;BM\n0;3,5;20\n\n;;\n1;;21,25",
        "My labels\n\nbm\tcolumn\tilm\t\n21.25\t1\t\t\n20\t0\t3.5\t\n",
        '"column", "ilm", "bm"\n0, 3.5, 20\n1, NaN, 21.25\n',
    ],
)
def test_a_table_reads_the_same_however_it_is_saved(tmp_path, table):
    item = read(tmp_path, table)
    assert np.array_equal(item.rows[[ILM, BM], :2], [[3.5, np.nan], [20, 21.25]], equal_nan=True)
    assert np.argwhere(item.known).tolist() == [[ILM, 0], [ILM, 1], [BM, 0], [BM, 1]]


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("column,ilm,bm\n0,3,5,20\n", "line 2"),
        ("column,ilm\n0,high\n", "line 2"),
        ("column,ilm\n16,3\n", "0 to 15"),
        ("column,ilm\n0,3\n0,4\n", "line 3"),
        ("column,imlm\n0,3\n", "mean ilm"),
        ("column,ilm\n0,300\n", "in pixels"),
        ("column,ilm\n", "no labels"),
        ("0,3\n", "no header"),
        ('column,ilm\n0,"1,010"\n', "decimals or thousands"),
    ],
)
def test_an_unclear_table_is_refused(tmp_path, table, cause):
    with pytest.raises(InputError, match=rf"a\.csv: .*{cause}"):
        read(tmp_path, table)


def test_a_spacing_file_is_found_in_either_case_and_named_if_wrong(tmp_path):
    spacing = tmp_path / "a.JSON"
    spacing.write_text('{"axial_spacing_um": 4, "lateral_spacing_um": 11}', encoding="utf-8-sig")
    assert read(tmp_path, CLEAN).spacing_um == (4, 11)
    spacing.write_text('{"axial_spacing_um": null, "lateral_spacing_um": 11}')
    with pytest.raises(InputError, match=r"a\.JSON: its spacing"):
        read(tmp_path, CLEAN)


def test_the_public_ioct_layout_gives_first_occurrences(tmp_path):
    mask = np.zeros((32, 16), np.uint8)
    mask[4:6, :3], mask[10:13, 3:], mask[20:22, 3:] = 1, 2, 3
    for name, image in (("run1/img/7.jpg", mask), ("run1/masks_machine/7.png", mask)):
        (tmp_path / name).parent.mkdir(parents=True)
        cv2.imwrite(str(tmp_path / name), image)
    (pair,) = find_labelled(tmp_path)
    rows = read_labelled(*pair, None).rows[[NEEDLE, ILM, RPE], 2:4]
    assert np.array_equal(rows, [[4, np.nan], [np.nan, 10], [np.nan, 20]], equal_nan=True)
    cv2.imwrite(str(tmp_path / "run1/img/8.jpg"), mask)
    with pytest.raises(InputError, match=r"8\.jpg: has no labels"):
        find_labelled(tmp_path)
