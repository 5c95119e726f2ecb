"""Running episodes so that a search's answer does not depend on the number of workers."""

import itertools
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from simbench.bench.campaign.pool import Episode, EpisodePool, Job


class Attempt(NamedTuple):
    point: dict[str, float]
    episode: Episode


def varied(job: Job, seed: int, changes: Mapping[str, Any]) -> Job:
    return job.changed(changes, seed=seed)


def run_until(
    pool: EpisodePool,
    jobs: Iterable[Job],
    is_last: Callable[[Episode], bool],
    on_episode: Callable[[], None] = lambda: None,
) -> list[Episode]:
    """The episodes that one worker would run: in order, up to the first for which `is_last`."""
    ended: dict[int, Episode] = {}
    stops: list[int] = []
    for episode in pool.run(itertools.takewhile(lambda job: not stops, jobs)):
        ended[episode.number] = episode
        on_episode()
        if is_last(episode):
            stops.append(episode.number)
        if stops and all(number in ended for number in range(min(stops))):
            break
    return [ended[number] for number in range(min(stops) + 1 if stops else len(ended))]
