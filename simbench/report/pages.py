"""Fills the templates in `page/`. Whatever they are given is escaped."""

import importlib.resources
from pathlib import Path
from typing import Any

import jinja2

from simbench.report.terminal import number, percent


def _plotly() -> str:
    """Its source, since a page must open offline."""
    script = importlib.resources.files("plotly") / "package_data" / "plotly.min.js"
    return script.read_text(encoding="utf-8")


_ENVIRONMENT = jinja2.Environment(
    loader=jinja2.PackageLoader("simbench.report", "page"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
)
_ENVIRONMENT.filters |= {"number": number, "percent": percent}


def write_page(template: str, path: Path, result: Any, headline: str, **values: Any) -> None:
    """`result` has the verdict, the scenario and the versions that `layout.html` shows."""
    page = _ENVIRONMENT.get_template(template).render(
        result=result, headline=headline, plotly=_plotly, **values
    )
    path.write_text(page, encoding="utf-8", errors="replace")
