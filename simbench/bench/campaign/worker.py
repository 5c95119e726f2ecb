"""A process that runs episodes one at a time, and the handle that starts, times and ends it.

It is a fresh interpreter, not multiprocessing's, so that the caller's script does not run again
and a Dask worker, which is a daemon, can have one too.
"""

import contextlib
import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from typing import Any

from simbench.api.errors import PluginError
from simbench.bench.campaign.job import Reply

INSIDE_WORKER = "SIMBENCH_WORKER"
_START_UP_S = 300.0
_ONE_THREAD = {f"{name}_NUM_THREADS": "1" for name in ("NUMBA", "OMP", "OPENBLAS", "MKL")}


class Worker:
    """Use it from one thread, and let that thread live: on Linux the process ends with it."""

    def __init__(
        self, folder: str, python_path: Sequence[str], moved: Mapping[str, str], alone: bool = False
    ) -> None:
        self._moved, self._threads = moved, {} if alone else _ONE_THREAD
        self._folder, self._python_path = folder, os.pathsep.join(python_path)
        self._process: Any = None
        self._closed, self._lock = False, threading.Lock()

    def run(self, packed: bytes, timeout_s: float | None) -> Reply:
        """The episode's result, or why there is none. A process that is lost is replaced."""
        if self._process is None or self._process.poll() is not None:
            self._start()
        with contextlib.suppress(BrokenPipeError):  # reading then says how it ended
            pickle.dump((packed, self._moved), self._process.stdin)
            self._process.stdin.flush()
        reply = self._receive(timeout_s or _START_UP_S)
        if isinstance(reply, float):  # its plan is made, and this is how long it may take
            reply = self._receive(timeout_s or reply)
        return reply

    def close(self) -> None:
        """Ends it at once, from any thread."""
        with self._lock:
            self._closed = True
        if self._process:
            self._kill()
            self._process.wait()

    def _start(self) -> None:
        settings = {"PYTHONPATH": self._python_path, INSIDE_WORKER: "1", **self._threads}
        with self._lock:
            if self._closed:
                raise PluginError("the pool is closed.")
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "simbench.bench.campaign.worker_main"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                cwd=self._folder,
                env=os.environ | settings,
                start_new_session=True,  # Ctrl-C is for the parent, and must not fail an episode
            )
        if (greeting := self._receive(_START_UP_S)) is not None:
            raise PluginError(f"a worker could not start. {greeting.error}")

    def _receive(self, timeout_s: float) -> Any:
        expired = threading.Event()

        def expire() -> None:
            expired.set()
            self._kill()

        timer = threading.Timer(timeout_s, expire)
        timer.daemon = True
        timer.start()
        try:
            with contextlib.suppress(EOFError, pickle.UnpicklingError):
                return pickle.load(self._process.stdout)
        finally:
            timer.cancel()
            timer.join()
            if expired.is_set():
                self._process.wait()
        self._kill()
        status = self._process.wait()
        if expired.is_set():
            why = f"It hung: the episode had not ended after {timeout_s:g} s, and was killed."
            return Reply(None, why, "hung")
        how = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        why = f"It crashed: the episode's process ended ({how})."
        return Reply(None, why, "terminated" if status == -signal.SIGTERM else "crashed")

    def _kill(self) -> None:
        if sys.platform == "win32":
            self._process.kill()
        elif self._process.returncode is None:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)  # with whatever a plug-in started
