"""One offline page: the verdict, then the run's pictures and plots on one time slider."""

from pathlib import Path

from simbench.bench import record
from simbench.bench.result import Result
from simbench.report.angiography_page import AngiographyTimeline
from simbench.report.injection_page import InjectionTimeline
from simbench.report.pages import write_page
from simbench.report.terminal import headline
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
    kinds = (kind for setting, kind in _TIMELINES.items() if setting in result.settings)
    timeline = next(kinds, InjectionTimeline)(result)
    for topic, time_ns, content in record.read_record(record_path, timeline.topics):
        timeline.read(topic, time_ns, content)
    write_page(
        "report.html",
        path,
        result,
        headline(result),
        about=about,
        settings=result.settings | {"trajectory_sha256": result.trajectory_sha256},
        meanings=meanings,
        timeline=timeline,
    )
