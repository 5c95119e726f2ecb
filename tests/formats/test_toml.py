import pytest

import simbench
from simbench.formats.toml import read_toml


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        (r'mesh = "C:\Users\lab\scan.stl"', "with / and not"),
        ("size_mm =\N{NO-BREAK SPACE}3", "no-break space"),
        ("bevel = \N{LEFT DOUBLE QUOTATION MARK}up\N{RIGHT DOUBLE QUOTATION MARK}", "straight"),
        ("size_mm = 1,5", "point for decimals"),
        ("size_mm 3 # not = 1,5", r"column 9\)\.$"),
    ],
)
def test_a_slip_is_named(tmp_path, line, advice):
    (tmp_path / "a.toml").write_bytes(f"\ufeff# µm\r\n{line}\r\n".encode())
    with pytest.raises(simbench.InputError, match=f"line 2.*{advice}"):
        read_toml(tmp_path / "a.toml")
