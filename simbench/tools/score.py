"""`simbench label` and `simbench score`: a real injection's verdict, from labelled frames."""

import dataclasses
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from simbench.api.algorithms import Briefing
from simbench.api.errors import InputError
from simbench.api.oct import OctScan
from simbench.bench import record
from simbench.bench.labelled_score import Readings, Sightings, score_labels
from simbench.bench.metrics import METRICS
from simbench.bench.result import NO_REFERENCE, Result, judge, read_result
from simbench.bench.scenario import Limit, Scenario
from simbench.formats.images import write_png
from simbench.formats.tables import read_numbers
from simbench.report.files import write_verdict
from simbench.tools.folders import claim_folder
from simbench.tools.records import read_briefing, read_samples
from simbench.tools.run import VERDICT_FILES

COLUMNS = ("frame", "tip_row", "ilm_row", "rpe_row")
_FRAME_GAP_NS, _MOST_BSCANS = 150_000_000, 5


def _briefing(run: str | Path) -> Briefing:
    briefing = read_briefing(run)
    if not isinstance(briefing, Briefing):
        raise InputError(f"{run}: only an injection can be scored from labels.")
    return briefing


def _frames(run: str | Path) -> Iterator[tuple[int, OctScan]]:
    """Each scan's number in the record is its frame number."""
    for number, scan in enumerate(read_samples(run, "oct")):
        if len(scan.pixels) > _MOST_BSCANS:
            raise InputError(f"{run}: a cube is too slow to score a moving needle from.")
        yield number, scan


def label(run: str | Path, out: str | Path, *, overwrite: bool = False) -> Path:
    """Write frames to label, as NNNNNN.png with a scan's B-scans side by side, and labels.csv."""
    _briefing(run)
    folder, next_ns = claim_folder(out, overwrite), 0
    for number, scan in _frames(run):
        if scan.capture_ns >= next_ns:
            next_ns = scan.capture_ns + _FRAME_GAP_NS
            write_png(folder / f"{number:06}.png", np.hstack(list(scan.pixels)))
    if not (folder / "labels.csv").exists():
        (folder / "labels.csv").write_text(",".join(COLUMNS) + "\n", encoding="utf-8")
    return folder


def score(
    run: str | Path, labels: str | Path, out: str | Path, *, overwrite: bool = False
) -> Result:
    """Judge a recorded injection by its own limits. Write a new result, report and JUnit file."""
    source = record.file_of(run)
    if Path(out).resolve() == source.parent.resolve():
        raise InputError("--out must be another folder than the run's, whose result is kept.")
    if overwrite and Path(out).is_dir():
        # First, so that labels that are refused leave no earlier pass for CI to find.
        claim_folder(out, overwrite, VERDICT_FILES)
    briefing, before = _briefing(run), read_result(Path(run))
    steps = [
        step
        for _, _, step in record.read_record(source, [record.STEP])
        if step.robot and step.injector
    ]
    if not steps:
        raise InputError(f"{source}: the robot was never read.")
    readings = Readings(
        np.array([step.robot.capture_ns for step in steps]) / 1e9,
        briefing.calibration.oct_from_robot.point(
            np.array([s.robot.measured_cp_mm for s in steps])
        )[:, 2],
        np.array([step.injector.dispensed_ul for step in steps]),
    )
    found = score_labels(
        briefing.task, _sightings(run, labels, briefing), readings, before.outcome == "completed"
    )
    limits = [
        Limit(each.metric, at_least=each.at_least, at_most=each.at_most) for each in before.limits
    ]
    metrics = before.metrics | found.metrics
    # Whatever else stood against the run still stands.
    answered = {NO_REFERENCE, *(each.complaint for each in before.limits if each.value is None)}
    standing = [reason for reason in before.reasons if reason not in answered]
    why = (
        "The needle touched the RPE."
        if found.outcome == "harmed"
        else "The labels show no completed injection."
    )
    verdict, checks, reasons = judge(
        Scenario(task=briefing.task, limits=limits),
        found.outcome,
        metrics,
        None,
        standing + found.doubts,
        why,
    )
    if before.verdict in ("fail", "error"):
        verdict, reasons = before.verdict, list(dict.fromkeys(standing + reasons))
    notes = [*before.notes, f"Its truth is the labels in {Path(labels).name}."]
    result = dataclasses.replace(
        before,
        verdict=verdict,
        outcome=found.outcome,
        reasons=reasons,
        notes=notes,
        limits=checks,
        metrics=metrics,
    )
    write_verdict(
        result,
        source,
        claim_folder(out, overwrite),
        "Scored from labelled frames.",
        METRICS[type(briefing.task)],
    )
    return result


def _sightings(run: str | Path, labels: str | Path, briefing: Briefing) -> Sightings:
    table = read_numbers(labels, len(COLUMNS), [name.replace("_", " ") for name in COLUMNS])
    scans = {
        number: (scan.capture_ns, scan.layout.optical_spacing_mm, scan.pixels.shape[1])
        for number, scan in _frames(run)
    }
    times_labelled = Counter(table[:, 0].tolist())
    for frame, *rows in table.tolist():
        if frame not in scans or times_labelled[frame] > 1:
            raise InputError(
                f"{labels}: frame {frame:g} is not in the record, or is labelled twice."
            )
        if not (min(rows) >= 0 and max(rows) < scans[frame][2] and rows[1] < rows[2]):
            raise InputError(
                f"{labels}: frame {frame:g} needs rows in the image, and the ILM above the RPE."
            )
    times_ns, optical_mm, _ = np.array([scans[frame] for frame in table[:, 0]]).T
    order, pixel_mm = times_ns.argsort(), optical_mm / briefing.calibration.retina_index
    to_ilm, to_rpe = ((table[:, 2:] - table[:, 1:2]) * pixel_mm[:, None])[order].T
    return Sightings(times_ns[order] / 1e9, to_ilm, to_rpe, float(pixel_mm.max()))
