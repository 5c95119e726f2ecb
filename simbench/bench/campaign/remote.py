"""What runs inside a Dask worker: it lays out the user's files, and hands episodes to a process."""

import dataclasses
import os
import pickle
import re
import shutil
import sys
import tempfile
import threading
from pathlib import Path
from typing import Any, NamedTuple

import distributed

from simbench.api.errors import InputError
from simbench.bench.campaign.job import Reply
from simbench.bench.campaign.sources import digest, software
from simbench.bench.campaign.worker import Worker

_IDLE_S = 120.0  # after which a process ends, in case its client was killed


class Parcel(NamedTuple):
    """The client's files and folders, by their paths there."""

    folder: str
    home: str
    contents: dict[str, bytes]
    links: dict[str, str]
    import_roots: list[str]
    installed: dict[str, str]  # hashes, by the path inside site-packages
    software: dict[str, str]


class _Seat:
    """A copy of the client's folders under one root, and a process that works in it."""

    def __init__(self, pool: str, key: str, parcel: Parcel) -> None:
        _check_software(parcel)
        self.pool, self.key, self.idle = pool, key, threading.Timer(_IDLE_S, self.close)
        home = distributed.get_worker().local_directory  # which Dask clears after a crash
        self.root = str(Path(tempfile.mkdtemp(prefix="simbench-", dir=home)).resolve())
        moved = {name: self.root + name for name in (*parcel.contents, *parcel.links)}
        for name, there in list(moved.items()):
            Path(there).parent.mkdir(parents=True, exist_ok=True)
            if name.startswith(parcel.home + "/"):
                moved["~" + name.removeprefix(parcel.home)] = there
        for name, content in parcel.contents.items():
            is_text = name.lower().endswith((".py", ".toml"))
            Path(moved[name]).write_bytes(_repoint(content, moved) if is_text else content)
        for name, target in parcel.links.items():
            Path(moved[name]).symlink_to(moved[target])
        Path(self.root + parcel.folder).mkdir(parents=True, exist_ok=True)
        path = [self.root + each for each in parcel.import_roots]
        path += [os.fspath(Path(entry).absolute()) for entry in sys.path]
        self.worker = Worker(self.root + parcel.folder, path, moved)
        self.is_open = True

    def close(self) -> None:
        self.is_open = False
        self.idle.cancel()
        self.worker.close()
        shutil.rmtree(self.root, ignore_errors=True)


_seats: dict[int, _Seat] = {}  # by thread


def named(key: str, content: bytes) -> tuple[str, bytes]:
    return key, content


def run_episode(
    pool: str, files: tuple[str, bytes], packed: bytes, timeout_s: float | None
) -> Reply:
    if seat := _seats.get(threading.get_ident()):
        seat.idle.cancel()
        if seat.idle.is_alive():
            seat.idle.join()
        if (seat.pool, seat.key) != (pool, files[0]):
            seat.close()
    if not (seat and seat.is_open):
        seat = _seats[threading.get_ident()] = _Seat(pool, files[0], pickle.loads(files[1]))
    try:
        reply = seat.worker.run(packed, timeout_s)
        # A batch system ends a job by signalling all its processes, which is no fault of the
        # episode's. If so, this worker is lost during the second try, and another takes over.
        if reply.mishap == "terminated":
            reply = seat.worker.run(packed, timeout_s)
    finally:
        seat.idle = threading.Timer(_IDLE_S, seat.close)
        seat.idle.daemon = True
        seat.idle.start()
    result = reply.result and dataclasses.replace(
        reply.result, **_unmoved(vars(reply.result), seat.root)
    )
    return reply._replace(result=result, error=_unmoved(reply.error, seat.root))


def leave(pool: str) -> None:
    for seat in list(_seats.values()):
        if seat.pool == pool:
            seat.close()


def _check_software(parcel: Parcel) -> None:
    who, here = f"the Dask worker at {distributed.get_worker().address}", software()
    for name in sorted((parcel.software.keys() | here.keys()) - {"python"}):
        if here.get(name) != parcel.software.get(name):
            raise InputError(
                f"{who} has {name} {here.get(name)}, and this machine has "
                f"{parcel.software.get(name)}. Install the same on both, and restart the worker."
            )
    for name, wanted in parcel.installed.items():
        found = next((path for entry in sys.path if (path := Path(entry, name)).is_file()), None)
        if found is None or digest(found) != wanted:
            raise InputError(f"{who} lacks this machine's {name}. Install the same on both.")


def _repoint(content: bytes, moved: dict[str, str]) -> bytes:
    """A scenario or a description may name another of the files by its absolute path."""
    for name, there in moved.items():
        quoted = b"(?<=[\"'])" + re.escape(os.fsencode(name)) + b"(?=[\"':])"
        content = os.fsencode(there).join(re.split(quoted, content))
    return content


def _unmoved(value: Any, root: str) -> Any:
    """With paths as the client knows them."""
    if isinstance(value, dict):
        return {key: _unmoved(each, root) for key, each in value.items()}
    if isinstance(value, list):
        return [_unmoved(each, root) for each in value]
    return value.replace(root, "") if isinstance(value, str) else value
