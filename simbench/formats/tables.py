"""Tables of numbers, as programs and spreadsheets save them."""

import array
import csv
import math
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from simbench.api.errors import InputError
from simbench.geometry.vectors import Array

MOST_MEGABYTES = 50
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
_COMMENT = re.compile(r"(^|\s)#+( .*|$)")  # not a spreadsheet's #DIV/0!
_STARTS_WITH_NUMBER = re.compile(r"[\s\"+.,-]*\d")
_SPACED_NUMBERS = re.compile(r"\d +[-+.\d]")
_UNITS = {"um", "mm", "cm", "m", "ns", "us", "ms", "s"}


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
    path: str | Path,
    columns: int | tuple[int, ...],
    names: Sequence[str] | Mapping[int, Sequence[str]] = (),
) -> Array:
    """Finite numbers (row, column) from a file of up to 50 MB. `columns` is the count allowed.

    Tabs, semicolons, commas or spaces separate them. Blank rows, "# " comments and any text above
    the numbers are skipped. Columns go by their order. `names` gives the words that fit each,
    as in "robot x mm", and a heading with another column's word or another unit is refused.
    Where they depend on the count of columns, `names` maps each count to them.
    """
    allowed = (columns,) if isinstance(columns, int) else columns
    text = read_text(path, MOST_MEGABYTES).replace("\N{MINUS SIGN}", "-")
    lines = text.split("\n")
    separator, captions, values = _separator(lines), list[list[str]](), array.array("d")
    commas = DecimalCommas()
    try:
        for number, line in enumerate(lines, 1):
            cells = _cells(line, separator)
            if values and not cells:
                continue
            if not values and _is_caption(cells):
                # NumPy writes its header as a comment.
                captions.append(cells or _cells(line.lstrip("# "), separator) * (separator != " "))
                continue
            values.extend(_numbers(number, cells, allowed))
            commas.see(number, cells)
            allowed = (len(cells),)
        if not values:
            raise InputError("holds no rows of numbers.")
        commas.check()
        (count,), captions = allowed, list(filter(None, captions))
        # Between spaces, the words of a title cannot be told from headings.
        for headings in captions[-1:] if separator == " " else captions:
            if len(headings) == count:
                _check_headings(headings, names[count] if isinstance(names, Mapping) else names)
    except (InputError, csv.Error) as error:
        raise InputError(f"{path}: {error}") from None
    return np.array(values).reshape(-1, count)


def as_text(cell: str) -> str:
    """For a table's cell: on one line, and never a spreadsheet's formula."""
    line = re.sub(r"[\0-\x1f]", " ", cell)
    return f"'{line}" if line.lstrip(' "').startswith(("=", "+", "-", "@")) else line


class DecimalCommas:
    """A comma is taken as a decimal mark only where it cannot be grouping thousands."""

    def __init__(self) -> None:
        self._first: tuple[int, str] | None = None
        self._points = self._not_thousands = False

    def see(self, line_number: int, numbers: Sequence[str]) -> None:
        joined = "".join(numbers)
        self._points |= "." in joined
        for cell in numbers if "," in joined else ():
            if "," in cell:
                self._first = self._first or (line_number, cell)
                self._not_thousands = self._not_thousands or not _THOUSANDS.fullmatch(cell)

    def check(self) -> None:
        if self._first and (self._points or not self._not_thousands):
            raise InputError(
                "line {}: the comma in '{}' could mark decimals or thousands. ".format(*self._first)
                + "Write a point for decimals, and nothing between thousands."
            )


def _separator(lines: list[str]) -> str:
    filled = [_uncommented(line).strip() for line in lines if _STARTS_WITH_NUMBER.match(line)]
    typical = filled[len(filled) // 2] if filled else ""
    separator = next((mark for mark in ";\t," if mark in typical), " ")
    aligned_by_eye = separator == "\t" and any(map(_SPACED_NUMBERS.search, filled))
    return " " if aligned_by_eye else separator


def _uncommented(line: str) -> str:
    return _COMMENT.sub("", line) if "#" in line else line


def _cells(line: str, separator: str) -> list[str]:
    line = _uncommented(line)
    spaced = " ".join(line.split()) if separator == " " else line
    cells = [
        *map(str.strip, next(csv.reader([spaced], delimiter=separator, skipinitialspace=True)))
    ]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _is_caption(cells: list[str]) -> bool:
    """A first row with a slip in it is data, and must be reported instead of skipped."""
    words = [word for cell in cells for word in re.split(r"[\s;]+", cell) if word]
    numbers = sum(bool(_NUMBER.match(word)) for word in words)
    return not words or (2 * numbers <= len(words) and not _NUMBER.fullmatch(words[0]))


def _numbers(number: int, cells: list[str], allowed: tuple[int, ...]) -> list[float]:
    found = [float(c.replace(",", ".")) if _NUMBER.fullmatch(c) else math.nan for c in cells]
    if not all(map(math.isfinite, found)):
        column = list(map(math.isfinite, found)).index(False)
        got = repr(cells[column][:40]) if cells[column] else "an empty cell"
        raise InputError(f"line {number}, column {column + 1} needs a number, got {got}.")
    if len(cells) not in allowed:
        counts = " or ".join(map(str, allowed))
        raise InputError(f"line {number} needs {counts} numbers, got {len(cells)}.")
    return found


def _check_headings(headings: list[str], names: Sequence[str]) -> None:
    telling = _UNITS.union(*(name.split() for name in names))
    for column, (heading, name) in enumerate(zip(headings, names, strict=False), 1):
        spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", re.sub("[\xb5\u03bc]", "u", heading))
        if wrong := set(re.findall("[a-z]+", spaced.lower())) & telling - set(name.split()):
            raise InputError(
                f"column {column} is headed '{heading}', but '{min(wrong)}' does not fit there. "
                f"Columns go by their order, and this one is: {name}."
            )
