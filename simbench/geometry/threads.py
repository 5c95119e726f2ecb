"""The one thread pool. Rendering and inference share it, so neither starves the other."""

import functools
import os
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import cv2
import numba

# On small images OpenCV's own pool gains nothing, and its idle threads spin against ours.
cv2.setNumThreads(1)

_thread = threading.local()


def thread_count() -> int:
    """The cores that this process may use, or NUMBA_NUM_THREADS if that is set."""
    return int(numba.config.NUMBA_NUM_THREADS)


@functools.cache
def _pool(process_id: int) -> ThreadPoolExecutor:
    """Keyed by process, since threads do not survive a fork."""
    return ThreadPoolExecutor(thread_count())


def share_out(work: Callable[[int], None], count: int) -> None:
    """Call `work(0)` to `work(count - 1)` on all threads, in no set order."""
    if count == 1 or getattr(_thread, "sharing", False):
        # Work that was shared out already has every core busy.
        for index in range(count):
            work(index)
        return
    remaining = iter(range(count))

    def drain() -> None:
        _thread.sharing = True
        try:
            for index in remaining:
                work(index)
        finally:
            _thread.sharing = False
            deque(remaining, maxlen=0)  # after a failure, the other threads stop too

    helpers = [_pool(os.getpid()).submit(drain) for _ in range(min(thread_count(), count) - 1)]
    drain()
    for helper in helpers:
        helper.result()
