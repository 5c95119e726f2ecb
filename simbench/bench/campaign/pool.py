"""The one pool that runs many episodes, on this machine or on a Dask cluster.

    with EpisodePool(workers=2) as pool:
        for episode in pool.run(Job("subretinal-injection", seed) for seed in range(100)):
            print(episode.job.seed, episode.verdict, episode.error or episode.result.metrics)

Each episode runs on one thread of a process that stays warm from batch to batch. If it crashes or
hangs, that job alone is an error and the process is replaced. No process outlives its parent.
"""

import itertools
import os
from collections.abc import Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import Any, Self

from simbench.api.errors import InputError, require_extra
from simbench.bench.campaign.job import Episode, Job, Reply
from simbench.bench.campaign.local import LocalWorkers
from simbench.bench.campaign.worker import INSIDE_WORKER
from simbench.geometry.threads import thread_count

__all__ = ["Episode", "EpisodePool", "Job"]
MOST_WORKERS = 1024


class EpisodePool:
    """`workers` episodes run at once: by default one for each core, or each of the `cluster`'s
    threads. An episode may take `timeout_s`: by default 300 s and 20 times its `duration_s`.

    A pool that is `alone` has one process here with every core, to time an episode as `run` does.
    """

    def __init__(
        self,
        workers: int | None = None,
        cluster: str | None = None,
        timeout_s: float | None = None,
        *,
        alone: bool = False,
    ) -> None:
        if INSIDE_WORKER in os.environ:
            raise InputError(
                "a worker imported this file for its classes, and it started more episodes. "
                'Put that call under `if __name__ == "__main__":`.'
            )
        if workers is not None and not 1 <= workers <= MOST_WORKERS:
            raise InputError(f"workers must be 1 to {MOST_WORKERS}, got {workers}.")
        if timeout_s is not None and not 0 < timeout_s <= 1e6:
            raise InputError(f"the timeout must be above 0 and at most 1e6 s, got {timeout_s:g}.")
        self._place: Any
        if alone:
            self._place = LocalWorkers(1, timeout_s, alone=True)
        elif cluster is None:
            self._place = LocalWorkers(workers or thread_count(), timeout_s)
        else:
            require_extra("search", "distributed")
            from simbench.bench.campaign.cluster import ClusterWorkers

            self._place = ClusterWorkers(cluster, workers, timeout_s)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._place.close()

    def run(self, jobs: Iterable[Job]) -> Iterator[Episode]:
        """Every job's episode, as each ends. A job is drawn only when there is room for it, so
        `jobs` may be endless, or depend on the episodes so far. It is safe to stop early.

        Bad input is an error of its job. To refuse it at once instead, call `job.plan()` first.
        """
        waiting = enumerate(jobs)
        running: dict[Future[Reply], tuple[int, Job]] = {}
        try:
            while True:
                room = max(self._place.capacity() - len(running), 0)
                for number, job in itertools.islice(waiting, room):
                    running[self._place.submit(job)] = number, job
                if not running:
                    return
                # With a timeout, so that a cluster that grows gets more work.
                for future in wait(running, 1.0, FIRST_COMPLETED).done:
                    number, job = running.pop(future)
                    yield Episode(number, job, future.result())
        finally:
            for future in running:
                future.cancel()
