"""Moves a failure toward nominal for as long as it fails the same way."""

from collections.abc import Callable, Sequence

import numpy as np

from simbench.bench.campaign.job import Progress
from simbench.bench.campaign.pool import Episode, EpisodePool
from simbench.bench.search.episodes import Attempt, varied
from simbench.bench.search.margins import Judge, Scale
from simbench.bench.search.ranges import Point, Range
from simbench.bench.search.trend import fit_slopes

_HALVINGS = 3


def shrink_failure(
    pool: EpisodePool,
    attempts: list[Attempt],
    ranges: dict[str, Range],
    judge: Judge,
    most_episodes: int,
    progress: Progress,
) -> tuple[Attempt, list[Episode]]:
    """The last of `attempts` shrunk on its own seed, and the episodes that this took."""
    first = attempts[-1]
    job, cause = first.episode.job, judge.causes(first.episode)[0]
    ran: dict[tuple[float, ...], Episode] = {}

    def fails(point: Point) -> bool:
        key = tuple(point.values())
        if key not in ran and len(ran) < most_episodes:
            (ran[key],) = pool.run([varied(job, job.seed or 0, point)])
            progress("shrink", len(ran), most_episodes)
        return key in ran and cause in judge.causes(ran[key])

    point = shrink(first.point, ranges, _idle_first(attempts, ranges, judge), fails)
    return Attempt(point, ran.get(tuple(point.values()), first.episode)), list(ran.values())


def _idle_first(attempts: list[Attempt], ranges: dict[str, Range], judge: Judge) -> list[str]:
    """Those that seemed not to matter come together, so that one episode can restore them all."""
    margins = [judge.margins(each.episode) for each in attempts]
    values = np.array(list(map(Scale(margins).smallest, margins)), float)
    known = np.isfinite(values)
    if known.sum() < 3:
        return list(ranges)
    shares = np.array([[ranges[n].share(each.point[n]) for n in ranges] for each in attempts])
    slopes = fit_slopes(shares[known], values[known])[0]
    return [list(ranges)[index] for index in np.argsort(abs(slopes), kind="stable")]


def shrink(
    point: Point, ranges: dict[str, Range], order: Sequence[str], fails: Callable[[Point], bool]
) -> Point:
    """Put ranges back to nominal, by halves of `order`, then bring each of the rest closer."""

    def moved(names: Sequence[str]) -> list[str]:
        return [name for name in names if point[name] != ranges[name].nominal]

    def restore(names: Sequence[str]) -> None:
        nonlocal point
        nearer = point | {name: ranges[name].nominal for name in names}
        if names and fails(nearer):
            point = nearer
        elif len(names) > 1:
            restore(names[: len(names) // 2])
            restore(names[len(names) // 2 :])

    # Again, since one change can free another.
    before = None
    while before != point:
        before = point
        restore(moved(order))
    for name in moved(order):
        passing = ranges[name].nominal
        for _ in range(_HALVINGS):
            middle = ranges[name].tidy((passing + point[name]) / 2)
            if middle in (passing, point[name]):
                break
            if fails(point | {name: middle}):
                point = point | {name: middle}
            else:
                passing = middle
    return point
