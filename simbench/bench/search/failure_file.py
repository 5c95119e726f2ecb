"""Writes a failure as a scenario file, and checks that the file fails."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from simbench.bench.campaign.pool import Episode
from simbench.bench.search.ranges import Range
from simbench.bench.search.scenario_file import scenario_text


def write_failure(file: Path, episode: Episode, scenario: str, changed: dict[str, Range]) -> None:
    remarks = {
        name: f"nominal {span.nominal:g}, in {span.low:g} to {span.high:g}"
        for name, span in changed.items()
    }
    about = f"A failure of {scenario}. {episode.why}"
    file.write_text(scenario_text(episode.job, about, remarks), encoding="utf-8", errors="replace")


def run_elsewhere(file: Path, expected: Episode, timeout_s: float) -> str | None:
    """Run it as a user would, in a new process and another folder. Returns what went amiss."""
    folder = file.resolve().with_suffix("")
    command = [sys.executable, "-m", "simbench", "run", file.resolve(), "--out", folder]
    path = [str(Path(__file__).parents[3]), *os.environ.get("PYTHONPATH", "").split(os.pathsep)]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, path))}
    hung = expected.reply.mishap == "hung"
    try:
        with tempfile.TemporaryDirectory() as empty:
            ran = subprocess.run(
                list(map(str, command)),
                cwd=empty,
                env=environment,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=timeout_s if hung else timeout_s + 300,  # rendering may have to compile
            )
    except subprocess.TimeoutExpired:
        return None if hung else f"Not verified: {file} did not end in time."
    verdict = folder / "result.json"
    if verdict.exists():
        again = json.loads(verdict.read_text(encoding="utf-8"))
        if again["verdict"] == expected.verdict:
            return None
        got = " ".join([f"the verdict {again['verdict']}.", *again["notes"]])
    elif expected.result is None and ran.returncode not in (0, 2):
        return None  # it crashed again
    else:
        got = f"exit status {ran.returncode}. {ran.stderr.decode(errors='replace')[-300:]}"
    return f"Not verified: run from another folder, {file} gave {got}".strip()
