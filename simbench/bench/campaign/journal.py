"""The episodes that have ended, each on the disk before the next is counted.

SQLite makes each write whole or absent, refuses an episode twice, and locks out a second campaign.
"""

import contextlib
import json
import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from simbench.api.errors import InputError
from simbench.bench.campaign.job import Episode
from simbench.bench.result import Verdict
from simbench.formats.stored import check_format

FILE_NAME, FORMAT = "journal.sqlite", 1
_START_AGAIN = "Choose another --out, or pass --overwrite to start again."


class Row(NamedTuple):
    """What is kept of an episode."""

    number: int
    seed: int
    verdict: Verdict
    outcome: str  # empty if it crashed or hung
    qualified: bool
    repeatable: bool
    trajectory_sha256: str
    reason: str
    notes: list[str]
    metrics: dict[str, float | None]
    margins: dict[str, float | None]  # by limit, as in "depth_error_um <= 12.5"

    @staticmethod
    def of(number: int, episode: Episode) -> "Row":
        seed, result = episode.job.seed or 0, episode.result
        if result is None:
            return Row(number, seed, "error", "", True, True, "", episode.why, [], {}, {})
        return Row(
            *(number, seed, result.verdict, result.outcome, result.qualified, result.repeatable),
            *(result.trajectory_sha256, episode.why, result.notes, result.metrics),
            {f"{check.metric} {check.bound}": check.margin for check in result.limits},
        )


class Journal:
    def __init__(self, folder: Path) -> None:
        self._path = folder / FILE_NAME
        with self._explained():
            self._store = sqlite3.connect(self._path, timeout=0, isolation_level=None)
            self._store.executescript(
                """
                PRAGMA locking_mode = EXCLUSIVE;
                BEGIN EXCLUSIVE;
                CREATE TABLE IF NOT EXISTS facts (name TEXT PRIMARY KEY, value TEXT);
                CREATE TABLE IF NOT EXISTS episodes (number INTEGER PRIMARY KEY, row TEXT);
                COMMIT;
                """
            )

    def close(self) -> None:
        self._store.close()

    def begin(self, identity: dict[str, Any]) -> None:
        """Start a campaign, or go on with the same one."""
        check_format(self._path, self.fact("format", FORMAT), FORMAT)
        earlier = self.fact("identity", identity)
        for key in identity | earlier:
            was, now = earlier.get(key), identity.get(key)
            if was != now:
                brief = not key.startswith("the file") and len(f"{was}{now}") < 100
                how = f"was {was}, and is now {now}" if brief else "has changed"
                raise InputError(
                    f"{self._path.parent} holds another campaign: {key} {how}. {_START_AGAIN}"
                )
        self.note("format", FORMAT)
        self.note("identity", identity)
        self.note("resumed", len(self.numbers()))

    def fact(self, name: str, default: Any = None) -> Any:
        with self._explained():
            for (value,) in self._store.execute("SELECT value FROM facts WHERE name = ?", [name]):
                return json.loads(value)
        return default

    def note(self, name: str, value: Any) -> None:
        with self._explained():
            self._store.execute("REPLACE INTO facts VALUES (?, ?)", [name, json.dumps(value)])

    def add(self, row: Row, wall_s: float) -> None:
        with self._explained(), self._store:
            self._store.execute("BEGIN")
            self._store.execute("INSERT INTO episodes VALUES (?, ?)", [row.number, json.dumps(row)])
            self.note("wall_s", wall_s)

    def numbers(self) -> set[int]:
        with self._explained():
            return {number for (number,) in self._store.execute("SELECT number FROM episodes")}

    def rows(self, numbers: range) -> Iterator[Row]:
        query = "SELECT row FROM episodes WHERE number >= ? AND number < ? ORDER BY number"
        with self._explained():
            for (text,) in self._store.execute(query, [numbers.start, numbers.stop]):
                yield Row(*json.loads(text))

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorname == "SQLITE_BUSY":
                raise FolderInUse(f"a campaign is running in {self._path.parent} now.") from None
            raise InputError(f"{self._path}: {error}.") from None


class FolderInUse(InputError):
    """Another process holds the journal."""
