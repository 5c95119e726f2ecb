"""Inside a worker: pickled jobs come in on standard input, and results leave on standard output."""

import ctypes
import gc
import itertools
import os
import pickle
import queue
import signal
import sys
import threading
from collections.abc import Callable
from typing import IO, Any

_PR_SET_PDEATHSIG = 1


def main() -> None:
    if sys.platform == "linux":  # the thread below cannot act while a plug-in holds the GIL
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    source, sink = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    # A plug-in may print, or ask for input.
    os.dup2(2, 1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    requests: queue.SimpleQueue[Any] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(source, requests), daemon=True).start()

    def reply(message: Any) -> None:
        sys.stdout.flush()
        sink.write(pickle.dumps(message))
        sink.flush()

    _serve(requests.get, reply)


def _listen(source: IO[bytes], requests: queue.SimpleQueue[Any]) -> None:
    try:
        while True:
            requests.put(pickle.load(source))
    finally:
        os._exit(0)  # the parent has gone


def _serve(next_request: Callable[[], Any], reply: Callable[[Any], None]) -> None:
    # Only now, so that the process is already tied to its parent during the slow imports.
    from simbench.api.errors import SimbenchError
    from simbench.bench.campaign.episode import run_episode
    from simbench.bench.campaign.job import Reply, usual_timeout_s
    from simbench.bench.campaign.travel import unpack

    reply(None)
    for served in itertools.count():
        try:
            job = unpack(*next_request())
            plan = job.plan()
            reply(usual_timeout_s(plan))
            reply(run_episode(job, plan))
        except SimbenchError as error:
            reply(Reply(None, str(error)))
        except Exception as error:
            reply(Reply(None, f"It crashed: {type(error).__name__}: {error}", "crashed"))
        # A finished world is a few objects in a cycle, which hold up to 100 MB.
        gc.collect()
        if not served:
            gc.freeze()  # the libraries and kernels, which make a collection slow


if __name__ == "__main__":
    main()
