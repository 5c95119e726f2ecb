"""Our own messages, for what the protocols lack. Each is a STRING that holds one JSON object."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field, ValidationError

from simbench.api.oct import ScanField
from simbench.api.settings import Settings, explain
from simbench.formats.igtl.message import Message
from simbench.formats.igtl.values import StringMessage
from simbench.formats.wire import WireError

Stream = Literal["robot", "injector", "oct", "cameras", "reference"]


class Note(Settings):
    DEVICE: ClassVar[str]

    def message(self, time_ns: int | None = None) -> StringMessage:
        return StringMessage(self.DEVICE, self.model_dump_json(), time_ns=time_ns)


class Welcome(Note):
    """The first thing that `simbench serve` sends to each peer."""

    DEVICE = "bench/briefing"

    lockstep: bool
    period_ns: int
    duration_ns: int
    streams: tuple[Stream, ...]
    briefing: dict[str, Any]


class Subscribe(Note):
    DEVICE = "bench/subscribe"

    streams: tuple[Stream, ...]


class Start(Note):
    DEVICE = "bench/start"


class Step(Note):
    """In lockstep, all that belongs to this moment has been sent."""

    DEVICE = "bench/step"

    step: int
    time_ns: int
    sequence: int | None = None  # of this step's Micron status, which goes by another socket


class Ack(Note):
    DEVICE = "bench/ack"

    step: int
    datagrams: int = Field(0, ge=0)  # sent to Micron in this step


class Arrival(Note):
    """In lockstep, when the frame just sent arrived."""

    DEVICE = "bench/arrival"

    time_ns: int


class Done(Note):
    DEVICE = "bench/done"


class Alarm(Note):
    DEVICE = "bench/alarm"

    text: str = Field(max_length=1000)  # empty to end it


class End(Note):
    DEVICE = "bench/end"

    reason: str


class Flow(Note):
    DEVICE = "injector/flow"

    flow_ul_s: float = Field(ge=0)


class Dispensed(Note):
    DEVICE = "injector/state"

    dispensed_ul: float


class Steer(Note):
    DEVICE = "oct/steer"

    field: ScanField


class Layout(Note):
    """Of the IMAGE that follows it with the same time."""

    DEVICE = "oct/layout"

    field: ScanField
    optical_spacing_mm: float = Field(gt=0)
    line_ns: tuple[Annotated[int, Field(ge=-(10**11), le=0)], ...]  # from the message's time


_NOTES = {kind.DEVICE: kind for kind in Note.__subclasses__()}


def read_note(message: Message) -> Note | None:
    """None if it is not one of ours. Raises `WireError` if it is, and is malformed."""
    kind = _NOTES.get(message.device)
    if kind is None or not isinstance(message, StringMessage):
        return None
    try:
        return kind.model_validate_json(message.text or "{}")
    except ValidationError as error:
        raise WireError(f"{message.device}: {explain(kind, error.errors()[0])}"[:300]) from None
    except (TypeError, ValueError) as error:
        raise WireError(f"{message.device}: {error}"[:300]) from None
