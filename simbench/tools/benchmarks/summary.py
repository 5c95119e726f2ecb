"""The README of a folder of reports. Its words are in `summary.md`, and its figures in the JSON."""

from collections.abc import Mapping
from pathlib import Path

import jinja2

from simbench.api.errors import InputError
from simbench.tools.benchmarks.stored import Report

_FILE, _MARK = "README.md", "<!-- Written by `simbench bench` from the JSON files beside it. -->"


class Summary:
    def __init__(self, reports: Mapping[str, Report | None]) -> None:
        self._reports = reports
        self.not_found: list[tuple[str, str]] = []  # each part and figure asked for in vain
        template = jinja2.Environment(
            loader=jinja2.PackageLoader("simbench.tools.benchmarks", ""),
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            keep_trailing_newline=True,
        ).get_template("summary.md")
        missed = [
            (part, *figure.cells()[:3])
            for part, report in reports.items()
            for figure in (report.figures if report else ())
            if not figure.met
        ]
        self.text = template.render(mark=_MARK, reports=reports, figure=self._figure, missed=missed)

    def _figure(self, part: str, name: str, unit: str = "") -> str:
        """A name may end in `*`, and then the rest of the figure's name follows its value."""
        report, start = self._reports[part], name.removesuffix("*")
        for figure in report.figures if report else ():
            if figure.what == name or (start != name and figure.what.startswith(start)):
                if figure.value is None:
                    return "not measured"
                after = figure.what.removeprefix(start) or figure.unit or unit
                return f"{figure.value:g} {after}".strip().replace(" %", "%")
        self.not_found.append((part, name))
        return "not measured"

    def write(self, folder: Path) -> None:
        (folder / _FILE).write_text(self.text, encoding="utf-8")


def refuse_other_readme(folder: Path) -> None:
    path = folder / _FILE
    if path.exists() and _MARK.encode() not in path.read_bytes():
        raise InputError(f"{path} is not a summary by `simbench bench`. Choose another --out.")
