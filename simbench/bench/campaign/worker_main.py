"""Inside a worker: pickled jobs come in on standard input, and results leave on standard output."""

import ctypes
import os
import pickle
import queue
import signal
import sys
import threading
from collections.abc import Callable
from typing import IO, Any

_PR_SET_PDEATHSIG = 1
_SPARE_S, _WALL_PER_SIMULATED = 300.0, 20.0  # the first episode may have kernels to compile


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
    from simbench.bench.campaign.job import Reply, unpack
    from simbench.bench.runner import run_plan, simulate

    def run(packed: bytes, moved: dict[str, str]) -> Reply:
        job, stages = unpack(packed, moved), []

        def keep_stages(*arguments: Any) -> Any:
            trial = simulate(*arguments)
            stages.extend(trial.stages)
            return trial

        plan = job.plan()
        reply(_SPARE_S + _WALL_PER_SIMULATED * plan.run.duration_s)
        result = run_plan(plan, job.record_path, job.full_record, keep_stages, job.check_budget)
        timed = result.verdict != "error" and all(stage.samples_ms for stage in stages)
        overruns = [text for stage in stages if (text := stage.overrun())]
        return Reply(result, None, overruns if timed else None)

    reply(None)
    while True:
        try:
            reply(run(*next_request()))
        except SimbenchError as error:
            reply(str(error))
        except Exception as error:
            reply(f"It crashed: {type(error).__name__}: {error}")


if __name__ == "__main__":
    main()
