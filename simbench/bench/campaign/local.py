"""Worker processes on this machine."""

import os
import sys
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from simbench.bench.campaign.job import Job, Reply
from simbench.bench.campaign.travel import pack
from simbench.bench.campaign.worker import Worker


class LocalWorkers:
    """A thread waits on each process. Processes start only when there is work for them."""

    def __init__(self, count: int, timeout_s: float | None, alone: bool = False) -> None:
        self._count, self._timeout_s = count, timeout_s
        path = [os.fspath(Path(entry).absolute()) for entry in sys.path]
        self._workers = [Worker(str(Path.cwd()), path, {}, alone) for _ in range(count)]
        self._own, unclaimed = threading.local(), list(self._workers)
        self._threads = ThreadPoolExecutor(
            count, initializer=lambda: setattr(self._own, "worker", unclaimed.pop())
        )

    def capacity(self) -> int:
        return self._count

    def submit(self, job: Job) -> Future[Reply]:
        packed = pack(job)
        return self._threads.submit(lambda: self._own.worker.run(packed, self._timeout_s))

    def close(self) -> None:
        for worker in self._workers:
            worker.close()
        self._threads.shutdown(cancel_futures=True)
