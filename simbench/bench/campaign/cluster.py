"""The client's side of a Dask cluster. Each thread of a Dask worker keeps one episode process."""

import contextlib
import dataclasses
import functools
import hashlib
import pickle
import sys
import time
import uuid
import warnings
from concurrent.futures import Future, InvalidStateError
from pathlib import Path
from typing import Any

import distributed

from simbench.api.errors import InputError, PluginError, SimbenchError
from simbench.bench.campaign import remote
from simbench.bench.campaign.job import Job, Reply
from simbench.bench.campaign.sources import Sources, digest, is_installed, software
from simbench.bench.campaign.travel import pack, unpack

MOST_BYTES = 500_000_000
_CONNECT_S, _COUNT_EVERY_S = 10, 2.0


class ClusterWorkers:
    def __init__(self, address: str, most: int | None, timeout_s: float | None) -> None:
        self._address, self._most, self._timeout_s = address, most, timeout_s
        if not address.strip():  # Dask would start a cluster of its own
            raise InputError("--cluster needs the address of a Dask scheduler.")
        where = {"scheduler_file" if address.lower().endswith(".json") else "address": address}
        if "scheduler_file" in where and not Path(address).is_file():
            raise InputError(f"{address}: no such scheduler file.")
        try:
            self._client = distributed.Client(**where, timeout=_CONNECT_S, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(f"no Dask scheduler answers at {address}: {error}") from None
        self._name = uuid.uuid4().hex
        self._threads, self._counted_at = -1, -_COUNT_EVERY_S
        self._parcels: dict[str, Any] = {}
        self._parcel_for = functools.lru_cache(64)(self._send_files)

    def capacity(self) -> int:
        """Twice the threads, so that none waits on the network and an adaptive cluster grows."""
        if time.monotonic() > self._counted_at + _COUNT_EVERY_S:
            try:
                threads = sum(self._client.nthreads().values())
            except Exception:
                raise self._lost() from None
            if threads == 0 and self._threads != 0:
                print(f"Waiting for a worker to join {self._address}.", file=sys.stderr)
            self._threads, self._counted_at = threads, time.monotonic()
        return self._most or max(2 * self._threads, 2)

    def submit(self, job: Job) -> Future[Reply]:
        future: Future[Reply] = Future()
        try:
            parcel = self._parcel_for(_what_names_files(job))
        except SimbenchError:
            try:  # the settings left out may be needed; if not, it is the job's own error
                parcel = self._send_files(pack(job))
            except SimbenchError as error:
                future.set_result(Reply(error=str(error)))
                return future
        if self._client.status != "running":
            raise self._lost()
        task = self._client.submit(
            remote.run_episode, self._name, parcel, pack(job), self._timeout_s, pure=False
        )
        task.add_done_callback(functools.partial(self._settle, future))
        future.add_done_callback(lambda _: task.release())
        return future

    def close(self) -> None:
        if self._client.status == "running":
            with contextlib.suppress(Exception):  # an idle process ends by itself too
                self._client.run(remote.leave, self._name, on_error="ignore")
        self._client.close()

    def _settle(self, future: Future[Reply], task: Any) -> None:
        """Dask itself runs again the episode of a worker that was lost, a few times."""
        found: Any
        try:
            found = task.result()
        except distributed.KilledWorker:
            found = Reply(None, "It crashed: each Dask worker that it ran on was lost.", "crashed")
        except SimbenchError as error:
            found = error
        except BaseException as error:
            found = self._lost(f"{type(error).__name__}: {error}")
        with contextlib.suppress(InvalidStateError):  # the caller stopped early
            (future.set_result if isinstance(found, Reply) else future.set_exception)(found)

    def _lost(self, why: str = "its scheduler has gone.") -> PluginError:
        return PluginError(f"the cluster at {self._address} failed: {why}")

    def _send_files(self, packed: bytes) -> Any:
        job, sources = unpack(packed, {}), Sources()
        sources.add(job, job.plan())
        paths = sorted(sources.files | sources.logs)
        sizes = {path: path.stat().st_size for path in paths}
        if sum(sizes.values()) > MOST_BYTES:
            raise InputError(
                f"the files for the workers may be {MOST_BYTES // 10**6} MB in all. The largest "
                f"is {max(sizes, key=sizes.__getitem__)}."
            )
        parcel = remote.Parcel(
            folder=str(Path.cwd()),
            home=str(Path.home()),
            contents={str(path.resolve()): path.read_bytes() for path in paths},
            links={str(path): str(path.resolve()) for path in paths if path != path.resolve()},
            import_roots=sorted(str(root) for root in sources.import_roots),
            installed={_inside_site(path): digest(path) for path in sorted(sources.installed)},
            software=software(),
        )
        content = pickle.dumps(parcel)
        key = f"simbench-files-{hashlib.sha256(content).hexdigest()}"
        if key not in self._parcels:
            # A task, not scattered data, so that the scheduler can send it again after a loss.
            with warnings.catch_warnings(action="ignore"):
                self._parcels[key] = self._client.submit(remote.named, key, content, key=key)
        return self._parcels[key]


def _what_names_files(job: Job) -> bytes:
    """The same for jobs that differ only in their seed and in numbers."""
    texts = {k: v for k, v in (job.settings or {}).items() if not isinstance(v, int | float)}
    return pack(dataclasses.replace(job, seed=0, settings=texts, check_budget=False))


def _inside_site(path: Path) -> str:
    site = next(parent for parent in path.parents if not is_installed(parent.parent))
    return str(path.relative_to(site))
