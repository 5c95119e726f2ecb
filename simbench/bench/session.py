"""What the runner needs of a procedure that closes a loop."""

import hashlib
from abc import ABC, abstractmethod
from typing import Any

from simbench.api.drivers import Imager
from simbench.bench.loop import Listener
from simbench.bench.record_writer import RecordWriter
from simbench.bench.supervisor.base import Supervisor
from simbench.sim.faults.schedule import Schedule


class Score(Listener, ABC):
    trajectory: "hashlib._Hash"

    @abstractmethod
    def metrics(self) -> dict[str, float | None]: ...

    @abstractmethod
    def outcome(self, ended_itself: bool) -> str:
        """`completed`, `stopped` or `harmed`."""

    @abstractmethod
    def why(self, outcome: str) -> str:
        """What went wrong in a run that was not completed."""


class Scored(ABC):
    briefing: Any
    score: Score

    @abstractmethod
    def recorder(self, writer: RecordWriter) -> Listener: ...

    @abstractmethod
    def first_frame(self) -> Any:
        """A simulated one, to warm up on. Compiling and loading are no part of any frame's time."""

    @abstractmethod
    def advance_to(self, time_ns: int) -> None: ...


class Session(Scored):
    """A procedure's world, devices and score, for one run."""

    imager: Imager
    faults: Schedule
    runs_to_the_end = False  # if not, the controller must say when it is done

    @abstractmethod
    def supervise(self, budget_ms: float | None, watch_vision: bool = True) -> Supervisor: ...

    @abstractmethod
    def truth(self, time_ns: int) -> Any:
        """The truth as an estimate, for the oracle."""

    def skip_pixels(self) -> None:
        """The pipeline reads none, so only a record or the score can need frames rendered."""

    def close(self) -> None:
        pass


def algorithm_seed(seed: int) -> int:
    """Unrelated to the world's: a spawned generator would leak its root."""
    return int.from_bytes(hashlib.sha256(f"algorithms {seed}".encode()).digest()[:4])
