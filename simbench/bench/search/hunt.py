"""Searches ranges for the smallest margin, until an episode fails."""

import itertools
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import optuna
from optuna.trial import TrialState

from simbench.bench.campaign.job import Progress
from simbench.bench.campaign.pool import EpisodePool, Job
from simbench.bench.search.episodes import Attempt, run_until, varied
from simbench.bench.search.margins import Judge, Scale
from simbench.bench.search.ranges import Range
from simbench.bench.search.trend import trend_corner

RANDOM_EPISODES = 12
_STUDY_EPISODES = 500  # then it starts afresh, since each proposal costs more than the last


def hunt(
    pool: EpisodePool,
    job: Job,
    ranges: dict[str, Range],
    judge: Judge,
    seeds: range,
    batch: int,
    progress: Progress = lambda what, done, total: None,
) -> Iterator[Attempt]:
    """An attempt for each of `seeds`, ending early with the first that fails.

    Each has its own seed, so what no range declares, such as the heartbeat's phase, varies too.
    The first are random. Then Optuna's TPE, which finds pockets inside the ranges, takes turns with
    the corner that a linear trend points to, which TPE is slow to reach among many ranges.
    """
    count = itertools.count(1)

    def on_episode() -> None:
        progress("search", next(count), len(seeds))

    for first in range(0, len(seeds), _STUDY_EPISODES):
        some = seeds[first : first + _STUDY_EPISODES]
        for attempt in _study(pool, job, ranges, judge, some, batch, on_episode):
            yield attempt
            if judge.causes(attempt.episode):
                return


def _study(
    pool: EpisodePool,
    job: Job,
    ranges: dict[str, Range],
    judge: Judge,
    seeds: range,
    batch: int,
    on_episode: Callable[[], None],
) -> Iterator[Attempt]:
    study, shares = _new_study(seeds[0], list(ranges))
    rng, scale = np.random.default_rng(seeds[0]), None
    done: list[tuple[Any, dict[str, float]]] = []
    while len(done) < len(seeds):
        told = [trial for trial in study.get_trials(deepcopy=False) if trial.value is not None]
        seen = np.array([[trial.params[name] for name in ranges] for trial in told])
        trials, size = [], batch if done else max(RANDOM_EPISODES, batch)
        for number in range(len(done), min(len(done) + size, len(seeds))):
            if len(told) > 2 and number % 2:
                corner = trend_corner(seen, np.array([trial.value for trial in told]), rng)
                study.enqueue_trial(dict(zip(ranges, corner.tolist(), strict=True)))
            trials.append(study.ask(shares))
        points = [{name: ranges[name].at(each.params[name]) for name in ranges} for each in trials]
        jobs = (varied(job, *each) for each in zip(seeds[len(done) :], points, strict=False))
        episodes = run_until(pool, jobs, lambda each: bool(judge.causes(each)), on_episode)
        yield from map(Attempt, points, episodes)
        done += zip(trials, map(judge.margins, episodes), strict=True)
        scale = scale or Scale([margins for _, margins in done])
        for trial, margins in done[-len(trials) :]:
            value = scale.smallest(margins)
            study.tell(trial, value, TrialState.FAIL if value is None else None)


def _new_study(seed: int, names: list[str]) -> tuple[Any, dict[str, Any]]:
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
        sampler = optuna.samplers.TPESampler(
            seed=seed % 2**32, n_startup_trials=RANDOM_EPISODES, multivariate=True
        )
    shares = {name: optuna.distributions.FloatDistribution(0, 1) for name in names}
    return optuna.create_study(sampler=sampler), shares
