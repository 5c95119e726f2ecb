import pytest

from simbench.api.errors import InputError
from simbench.formats import tables
from simbench.formats.tables import read_numbers


@pytest.mark.parametrize(
    "content",
    [
        b"1.5,-2,3e2\n4,.5,6",
        b"\xef\xbb\xbf1.5\t-2\t300\t\r\n\r\n4\t0.5\t6\t\r\n",
        b"Session 3\nx (\xb5m);y;z\n1,5;-2;300;\n;;\n4;0,5;6;\n",
        b"# x y z\n  1.5   -2 300  # first\n4\t.5 6\n4 .5 6\n",
        b'"x","y","z"\r"1,5", "-2", "300"\r4,"0,5",6\r',
        "1.5,\N{MINUS SIGN}2,+300\n4,0.5,6".encode(),
    ],
)
def test_reads_tables_as_they_are_saved(tmp_path, content):
    (tmp_path / "t").write_bytes(content)
    assert read_numbers(tmp_path / "t", (2, 3))[:2].tolist() == [[1.5, -2, 300], [4, 0.5, 6]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "no rows"),
        (b"x,y,z\n", "no rows"),
        (b"1,2,3,4\n", "line 1 needs 2 or 3 numbers, got 4"),
        (b"1,2,3\n\n4,5\n", "line 3 needs 3 numbers, got 2"),
        (b"l.5,2,3\n4,5,6\n", "line 1, column 1"),
        (b"1,2,3\n4,,6\n", "line 2, column 2 needs a number, got an empty cell"),
        (b"1,2,3\n#DIV/0!,5,6\n", "line 2, column 1"),
        (b"1,2,3\n4,nan,6\n", "line 2, column 2"),
        (b"1,2,3\n4,1e999,6\n", "line 2, column 2"),
        (b"1,234\t2\t3\n", "decimals or thousands"),
        (b"1,25;2.5;3\n", "decimals or thousands"),
        ("1\t2\t3".encode("utf-16"), "Save it as UTF-8"),
    ],
)
def test_names_what_is_wrong(tmp_path, content, message):
    (tmp_path / "t").write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_numbers(tmp_path / "t", (2, 3))


@pytest.mark.parametrize(
    "header",
    ["oct_x,robot_x", "# oct_x,robot_x", "oct_x,robot_x\nmm,mm", "Robot X (µm),b", "robotY,octX"],
)
def test_headings_may_not_contradict_the_order(tmp_path, header):
    names = ["robot x mm", "oct y mm"]
    (tmp_path / "t").write_text("Robot X (mm),anything\n1,2")
    assert read_numbers(tmp_path / "t", 2, names).shape == (1, 2)
    (tmp_path / "t").write_text(f"{header}\n1,2", encoding="utf-8")
    with pytest.raises(InputError, match="column 1 is headed"):
        read_numbers(tmp_path / "t", 2, names)


def test_refuses_a_large_or_missing_file(tmp_path, monkeypatch):
    with pytest.raises(InputError, match="No such file"):
        read_numbers(tmp_path / "t", 2)
    monkeypatch.setattr(tables, "MOST_MEGABYTES", 1)
    (tmp_path / "t").write_text("1 2\n" * 250_001)
    with pytest.raises(InputError, match="1 MB at most"):
        read_numbers(tmp_path / "t", 2)
