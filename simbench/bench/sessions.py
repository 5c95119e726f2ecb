"""The session for each task that closes a loop."""

from collections.abc import Callable

from simbench.api.tasks import Injection, VesselAvoidance
from simbench.bench.clock import EventClock
from simbench.bench.injection_session import InjectionSession
from simbench.bench.plan import Plan
from simbench.bench.session import Session
from simbench.bench.vessels.session import VesselSession

SESSIONS: dict[type, Callable[[Plan, EventClock], Session]] = {
    Injection: InjectionSession,
    VesselAvoidance: VesselSession,
}
