"""Tables of numbers, as programs and spreadsheets save them."""

import csv
import math
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from simbench.api.errors import InputError
from simbench.geometry.vectors import Array

MOST_MEGABYTES = 50
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
_COMMENT = re.compile(r"(^|\s)#+( .*|$)")  # not a spreadsheet's #DIV/0!
_UNITS = {"um", "mm", "cm", "m", "ns", "us", "ms", "s"}

_Row = tuple[int, list[str]]  # a line's number, and its cells


def read_text(path: str | Path, most_megabytes: int) -> str:
    """Only numbers and ASCII keys are used, so a caption in another code page does no harm."""
    try:
        with Path(path).open(encoding="utf-8-sig", errors="replace") as file:
            text = file.read(most_megabytes * 1_000_000 + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from None
    if len(text) > most_megabytes * 1_000_000:
        raise InputError(f"{path}: may be {most_megabytes} MB at most.")
    if "\0" in text:
        raise InputError(f"{path}: not UTF-8 text. Save it as UTF-8, or in Excel as CSV UTF-8.")
    return text


def read_numbers(
    path: str | Path, columns: int | tuple[int, ...], names: Sequence[str] = ()
) -> Array:
    """Finite numbers (row, column) from a file of up to 50 MB. `columns` is the count allowed.

    Tabs, semicolons, commas or spaces separate them. Blank rows, "# " comments and any text above
    the numbers are skipped. Columns go by their order. `names` gives the words that fit each,
    as in "robot x mm", and a heading with another column's word or another unit is refused.
    """
    allowed = (columns,) if isinstance(columns, int) else columns
    text = read_text(path, MOST_MEGABYTES)
    try:
        headings, rows = _split(text)
        _check_cells(rows, allowed)
        _check_commas(rows)
        if len(headings) == len(rows[0][1]):
            _check_headings(headings, names)
    except (InputError, csv.Error) as error:
        raise InputError(f"{path}: {error}") from None
    return np.array([[_value(cell) for cell in cells] for _, cells in rows])


def _value(cell: str) -> float:
    return float(cell.replace(",", ".")) if _NUMBER.fullmatch(cell) else math.nan


def _split(text: str) -> tuple[list[str], list[_Row]]:
    lines = [_COMMENT.sub("", line) for line in text.replace("\N{MINUS SIGN}", "-").split("\n")]
    filled = [line.strip() for line in lines if re.match(r"[\s\"+.,-]*\d", line)]
    typical = filled[len(filled) // 2] if filled else ""
    separator = next((mark for mark in ";\t," if mark in typical), " ")
    if separator == "\t" and any(re.search(r"\d +[-+.\d]", line) for line in filled):
        separator = " "  # aligned by eye, with both
    headings: list[str] = []
    rows: list[_Row] = []
    for number, line in enumerate(lines, 1):
        spaced = " ".join(line.split()) if separator == " " else line
        cells = next(csv.reader([spaced], delimiter=separator, skipinitialspace=True))
        cells = [cell.strip() for cell in cells]
        while cells and not cells[-1]:
            cells.pop()
        if cells and (rows or not _is_caption(cells)):
            rows.append((number, cells))
        elif cells:
            headings = cells
    if not rows:
        raise InputError("holds no rows of numbers.")
    return headings, rows


def _is_caption(cells: list[str]) -> bool:
    """A first row with a slip in it is data, and must be reported instead of skipped."""
    words = [word for cell in cells for word in re.split(r"[\s;]+", cell) if word]
    numbers = sum(bool(_NUMBER.match(word)) for word in words)
    return not words or (2 * numbers <= len(words) and not _NUMBER.fullmatch(words[0]))


def _check_cells(rows: list[_Row], allowed: tuple[int, ...]) -> None:
    for number, cells in rows:
        for column, cell in enumerate(cells, 1):
            if not math.isfinite(_value(cell)):
                got = repr(cell[:40]) if cell else "an empty cell"
                raise InputError(f"line {number}, column {column} needs a number, got {got}.")
        if len(cells) not in allowed:
            counts = " or ".join(map(str, allowed))
            raise InputError(f"line {number} needs {counts} numbers, got {len(cells)}.")
        allowed = (len(cells),)


def _check_headings(headings: list[str], names: Sequence[str]) -> None:
    telling = _UNITS.union(*(name.split() for name in names))
    for column, (heading, name) in enumerate(zip(headings, names, strict=False), 1):
        spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", re.sub("[\xb5\u03bc]", "u", heading))
        if wrong := set(re.findall("[a-z]+", spaced.lower())) & telling - set(name.split()):
            raise InputError(
                f"column {column} is headed '{heading}', but '{min(wrong)}' does not fit there. "
                f"Columns go by their order, and this one is: {name}."
            )


def _check_commas(rows: list[_Row]) -> None:
    """A comma is taken as a decimal mark only where it cannot be grouping thousands."""
    commas = [(number, cell) for number, cells in rows for cell in cells if "," in cell]
    if commas and (
        all(_THOUSANDS.fullmatch(cell) for _, cell in commas)
        or any("." in cell for _, cells in rows for cell in cells)
    ):
        number, cell = commas[0]
        raise InputError(
            f"line {number}: the comma in '{cell}' could mark decimals or thousands. "
            "Write a point for decimals, and nothing between thousands."
        )
