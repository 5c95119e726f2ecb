"""Runs either angiography task, and records a picture of each scan."""

from simbench.bench import record
from simbench.bench.angiography.finding import Finding, Found
from simbench.bench.angiography.score import ShadowScore
from simbench.bench.angiography.sittings import Sitting, sittings
from simbench.bench.plan import Plan
from simbench.bench.record_writer import RecordWriter
from simbench.bench.trial import Exam
from simbench.formats.angiogram_pictures import overlay
from simbench.formats.pictures import jpeg_of
from simbench.perception.angiography.reference import read_reference

_PICTURE_SIZE = (1200, 400)


def angiography_exam(plan: Plan) -> Exam:
    finding = Finding(plan.perception, read_reference())

    def score_scans(writer: RecordWriter | None) -> tuple[dict[str, float | None], str]:
        score = ShadowScore(finding)
        for index, sitting in enumerate(sittings(plan)):
            found = score.add(sitting)
            if writer is not None:
                row = {name: column[-1:] for name, column in score.columns.items()}
                _record(writer, index, sitting, found, row)
        return score.metrics(), score.digest.hexdigest()

    return Exam(finding.stage, score_scans)


def _record(
    writer: RecordWriter, index: int, sitting: Sitting, found: Found, row: dict[str, list[float]]
) -> None:
    """Scans have no time of their own here, so they are logged a second apart."""
    writer.now_ns, perfusion = index * 10**9, found.perfusion
    density = perfusion.vessel_density_pct
    caption = (
        f"Eye {sitting.eye + 1}, {sitting.about}: signal strength "
        f"{perfusion.signal_strength_index:.0f}, {perfusion.shadow_pct:.1f}% marked, "
        + ("discarded" if density is None else f"vessel density {density:.1f}%")
    )
    picture = overlay(sitting.view, found.shadow, found.vessels, sitting.truth.shadow)
    writer.json(record.TRUTH, row)
    writer.json(record.VIEWS, record.Views(writer.now_ns, _PICTURE_SIZE, [], caption))
    writer.jpeg(record.PICTURE, writer.now_ns, "oct", jpeg_of(picture, _PICTURE_SIZE))
    writer.flush()
