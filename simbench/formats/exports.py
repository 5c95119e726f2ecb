"""Watches a folder for the scans that a scanner exports.

Names of files and folders can hold a patient's ID, so no message here has one.
"""

import dataclasses
import fnmatch
import os
import threading
import time
import zlib
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field, PositiveInt

from simbench.api.errors import InputError
from simbench.api.settings import Settings, between
from simbench.formats.feeds import Items, Timed
from simbench.formats.oct_files import read_oct
from simbench.formats.volume import MOST_VOXELS, OctVolume

_POLL_S, _RETRY_NS, _COARSEST_MTIME_NS, _REMEMBERED = 0.02, 200_000_000, 2_000_000_000, 10_000


class Exports(Settings):
    export_folder: Path = Field(description="watched, with its subfolders")
    export_delay_s: float = between(0, 3000, about="from a scan's start to its file's, at most")
    names: tuple[str, ...] = Field(("*_cube_z.img", "*.dcm"), min_length=1)
    settle_s: float = between(0.02, 60, 1.0, "that a file must stay unchanged")
    zero_run_bytes: int = between(
        256, 2**24, 1024, "this many zeros in a row are an unwritten part"
    )
    shape: tuple[PositiveInt, PositiveInt, PositiveInt] | None = Field(
        None, description="B-scans, depth and A-scans, of an .img that is not a known cube"
    )


@dataclasses.dataclass
class _File:
    path: Path
    state: tuple[int, int]  # its size and its modification time
    begun_ns: int  # it did not exist before this
    due_ns: int | None  # when to try it; None once it is dealt with
    from_before: bool = False


def _state(found: os.stat_result) -> tuple[int, int]:
    return found.st_size, found.st_mtime_ns


class ExportWatcher:
    """Follows files by inode, so one that is written under a temporary name keeps its age."""

    def __init__(self, settings: Exports, convert: Callable[[OctVolume], Any]) -> None:
        """`convert` makes an item's content, or refuses the scan with an InputError."""
        self._settings, self._convert = settings, convert
        self.problem, self.refused = "no new scan has been exported yet.", 0
        if not settings.export_folder.is_dir():
            raise InputError("export_folder is not a folder.")
        self._started_ns = self._looked_ns = time.monotonic_ns()
        self._files = {
            key: _File(path, state, 0, None, from_before=True) for key, path, state in self._list()
        }
        self._digests: deque[int] = deque(maxlen=_REMEMBERED)
        self._newest: tuple[int, int] | None = None

    def scans(self, stopping: threading.Event) -> Items:
        """Times are by `time.monotonic_ns`."""
        pause_s = _POLL_S
        while not stopping.wait(pause_s):
            self._look()
            now_ns = time.monotonic_ns()
            pause_s = max(_POLL_S, 4e-9 * (now_ns - self._looked_ns))  # a large folder is slow
            due = [each for each in self._files.values() if (each.due_ns or now_ns) < now_ns]
            for file in sorted(due, key=lambda each: (each.begun_ns, each.state[1]), reverse=True):
                if _is_named(file.path, self._settings.names) and (item := self._try(file)):
                    yield item

    def _list(self) -> Iterator[tuple[Any, Path, tuple[int, int]]]:
        for folder, _, names in os.walk(self._settings.export_folder):
            for path in (Path(folder, name) for name in names):
                with suppress(OSError):
                    found = path.stat()
                    yield found.st_ino or path, path, _state(found)

    def _look(self) -> None:
        before_ns, self._looked_ns, files = self._looked_ns, time.monotonic_ns(), {}
        for key, path, state in self._list():
            settled_ns = time.monotonic_ns() + round(self._settings.settle_s * 1e9)
            file, fresh = self._files.get(key), _File(path, state, before_ns, settled_ns)
            if file is None:
                file = fresh
            elif state != file.state and file.due_ns is not None:
                file.due_ns = settled_ns
            elif state != file.state and path != file.path and not file.from_before:
                file = fresh  # a new file with a deleted one's inode
            elif state != file.state and _is_named(path, self._settings.names):
                # Its old and new parts cannot be told apart.
                self.problem = "an old file was written to. Export each scan under a new name."
            file.path, file.state, files[key] = path, state, file
        self._files = files
        if not files and not self._settings.export_folder.is_dir():
            self.problem = "export_folder has gone."

    def _try(self, file: _File) -> Timed | None:
        written_ns = file.state[1] - time.time_ns() + time.monotonic_ns()
        begun = (min(file.begun_ns, written_ns), file.state[1])
        if written_ns < self._started_ns - _COARSEST_MTIME_NS:
            return self._refuse(file, "it is dated before the start. Is the scanner's clock right?")
        if self._newest is not None and begun <= self._newest:
            return self._refuse(file, "a newer scan was ready first.")
        volume = self._read(file)
        if volume is None:
            return None
        digest = zlib.crc32(np.ascontiguousarray(volume.bscans).data)
        if digest in self._digests:
            return self._refuse(file, "it is a copy of an earlier scan.")
        self._digests.append(digest)
        try:
            content = self._convert(volume)
        except InputError as error:
            return self._refuse(file, str(error))
        file.due_ns, self._newest, self.problem = None, begun, ""
        delay_ns = round(self._settings.export_delay_s * 1e9)
        return Timed(begun[0] - delay_ns, time.monotonic_ns(), content)

    def _read(self, file: _File) -> OctVolume | None:
        """None if it may be unfinished. It is tried again, since not every write moves its date."""
        settings, started_ns = self._settings, time.monotonic_ns()
        try:
            if file.state[0] > 2 * MOST_VOXELS:
                raise InputError("it is over 2 GB.")
            if bytes(settings.zero_run_bytes) in file.path.read_bytes():
                raise InputError(
                    "part of it is all zeros. If finished files are so, raise zero_run_bytes."
                )
            volume = read_oct(file.path, settings.shape)
            if _state(file.path.stat()) == file.state:
                return volume
        except (InputError, OSError) as error:
            self.problem = f"a new file is unfinished or unreadable: {_anonymous(error, file.path)}"
        now_ns = time.monotonic_ns()
        file.due_ns = now_ns + max(_RETRY_NS, 10 * (now_ns - started_ns))
        return None

    def _refuse(self, file: _File, why: str) -> Any:
        file.due_ns, self.problem = None, f"a new file was refused: {why}"
        self.refused += 1


def _is_named(path: Path, patterns: Sequence[str]) -> bool:
    name = path.name.lower()
    return name[0] not in ".~" and any(fnmatch.fnmatch(name, each.lower()) for each in patterns)


def _anonymous(error: Exception, path: Path) -> str:
    if isinstance(error, OSError):
        return f"{error.strerror}."
    cause = str(error).removeprefix(f"{path}: ")
    if cause.startswith(("damaged", "cannot be read")):
        return "it is damaged or cut short."  # a parser's own words can quote the file
    return cause.replace("Pass --shape", "Set shape to").replace("--shape", "shape set to")
