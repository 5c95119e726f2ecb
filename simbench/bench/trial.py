"""What running a task yields, before it is judged."""

import dataclasses
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import NamedTuple

from simbench.api.algorithms import Briefing, VesselBriefing
from simbench.bench.record_writer import RecordWriter
from simbench.bench.timing import Stage

# Starts the record, or gives None if the run keeps none.
OpenRecord = Callable[
    [Briefing | VesselBriefing | None], AbstractContextManager[RecordWriter | None]
]


@dataclasses.dataclass
class Trial:
    outcome: str = "stopped"
    metrics: dict[str, float | None] = dataclasses.field(default_factory=dict)
    why: str = ""  # what went wrong, if it was not completed
    overruled: str = ""  # how the supervisor had to protect the patient from the controller
    doubts: list[str] = dataclasses.field(default_factory=list)  # that leave a pass inconclusive
    unqualified: list[str] = dataclasses.field(default_factory=list)  # why it proves less
    unrepeatable: list[str] = dataclasses.field(default_factory=list)
    open_loop: str = ""  # why it can neither pass nor fail
    error: str | None = None  # how a plug-in failed
    stages: list[Stage] = dataclasses.field(default_factory=list)  # whose time was charged
    simulated_s: float = 0.0
    wall_s: float = 0.0
    sha256: str = ""


class Exam(NamedTuple):
    """A task with no loop: its algorithm, and what gives its metrics and a hash of its answers."""

    stage: Stage
    score: Callable[[RecordWriter | None], tuple[dict[str, float | None], str]]
