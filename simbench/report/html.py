"""One offline page: the verdict, then the run's pictures and plots on one time slider."""

import importlib.resources
from pathlib import Path

import jinja2

from simbench.bench import record
from simbench.bench.result import Result
from simbench.report.angiography_page import AngiographyTimeline
from simbench.report.injection_page import InjectionTimeline
from simbench.report.terminal import headline, number
from simbench.report.timeline import Timeline
from simbench.report.vessel_page import VesselTimeline

# By a setting that only its tasks have.
_TIMELINES: dict[str, type[Timeline]] = {
    "task.safety_mm": VesselTimeline,
    "rig.octa.bands": AngiographyTimeline,
}


def write_html(
    result: Result, record_path: Path, path: Path, about: str, meanings: dict[str, str]
) -> None:
    loader = jinja2.PackageLoader("simbench.report", "page")
    environment = jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.filters["number"] = number
    plotly = importlib.resources.files("plotly") / "package_data" / "plotly.min.js"
    kinds = (kind for setting, kind in _TIMELINES.items() if setting in result.settings)
    timeline = next(kinds, InjectionTimeline)(result)
    for topic, time_ns, content in record.read_record(record_path, timeline.topics):
        timeline.read(topic, time_ns, content)
    page = environment.get_template("report.html").render(
        result=result,
        headline=headline(result),
        about=about,
        meanings=meanings,
        timeline=timeline,
        plotly=plotly.read_text(encoding="utf-8"),
    )
    path.write_text(page, encoding="utf-8", errors="replace")
