"""Runs whatever a campaign's journal lacks."""

import contextlib
import time
from pathlib import Path

from simbench.api.errors import InputError
from simbench.bench.campaign.design import Design
from simbench.bench.campaign.job import Episode, Progress
from simbench.bench.campaign.journal import Journal, Row
from simbench.bench.campaign.pool import EpisodePool
from simbench.bench.campaign.sources import own_files
from simbench.bench.plan import Plan
from simbench.bench.runner import why_unqualified
from simbench.bench.sessions import SESSIONS

_BUDGET_TRIES = 3  # episodes at a point, if they end before both plug-ins have been timed


def has_budget(plan: Plan) -> bool:
    """Whether a pass depends on the plug-ins' compute time."""
    return type(plan.task) in SESSIONS and not why_unqualified(plan)


def overruns(journal: Journal, point: int) -> list[str] | None:
    """What the check of a point's compute budgets found, or None if it has not been made."""
    return journal.fact(f"overruns at {point}")


class Watch:
    """Workers read the scenario and the plug-ins for each episode, so an edit would mix two."""

    def __init__(self, design: Design) -> None:
        paths = [*design.sources.files, *design.sources.installed, *own_files()]
        self._stamps = {path: self._stamp(path) for path in paths}

    def check(self) -> None:
        for path, stamp in self._stamps.items():
            if self._stamp(path) != stamp:
                raise InputError(f"{path} changed while the campaign ran. Restore it to resume.")

    @staticmethod
    def _stamp(path: Path) -> tuple[int, ...] | None:
        with contextlib.suppress(OSError):
            status = path.stat()
            return status.st_mtime_ns, status.st_size, status.st_ino
        return None


class Sitting:
    """One start of the command."""

    def __init__(self, design: Design, journal: Journal, watch: Watch, progress: Progress) -> None:
        self._design, self._journal, self._watch, self._progress = design, journal, watch, progress
        self._done = journal.numbers()
        self._origin = time.monotonic() - journal.fact("wall_s", 0.0)

    def check_budgets(self, alone: EpisodePool) -> None:
        """A point's first episode runs with the machine to itself, and counts like any other.

        If it overran, the next sitting times it again, so that a busy minute wastes no campaign.
        """
        for index, point in enumerate(self._design.points):
            if not has_budget(point.plan) or overruns(self._journal, index) == []:
                continue
            self._progress("timing the plug-ins", len(self._done), self._design.size)
            for number in self._design.numbers(index)[:_BUDGET_TRIES]:
                [episode] = alone.run([self._design.job(number)])
                self._watch.check()
                if episode.reply.overruns is not None:
                    self._journal.note(f"overruns at {index}", episode.reply.overruns)
                if number not in self._done:
                    self._keep(number, episode)
                if episode.reply.overruns is not None:
                    break

    def run_the_rest(self, pool: EpisodePool) -> None:
        waiting = [number for number in range(self._design.size) if number not in self._done]
        self._progress("episodes", len(self._done), self._design.size)
        for episode in pool.run(map(self._design.job, waiting)):
            self._watch.check()
            self._keep(waiting[episode.number], episode)

    def _keep(self, number: int, episode: Episode) -> None:
        self._journal.add(Row.of(number, episode), time.monotonic() - self._origin)
        self._done.add(number)
        self._progress("episodes", len(self._done), self._design.size)
