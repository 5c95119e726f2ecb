"""The one thread pool. Rendering and inference share it, so neither starves the other."""

import functools
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numba


def thread_count() -> int:
    """The cores that this process may use, or NUMBA_NUM_THREADS if that is set."""
    return int(numba.config.NUMBA_NUM_THREADS)


@functools.cache
def _pool(process_id: int) -> ThreadPoolExecutor:
    """Keyed by process, since threads do not survive a fork."""
    return ThreadPoolExecutor(thread_count())


def share_out(work: Callable[[int], None], count: int) -> None:
    """Call `work(0)` to `work(count - 1)` on all threads, in no set order."""
    remaining = iter(range(count))

    def drain() -> None:
        for index in remaining:
            work(index)

    helpers = [_pool(os.getpid()).submit(drain) for _ in range(min(thread_count(), count) - 1)]
    drain()
    for helper in helpers:
        helper.result()
