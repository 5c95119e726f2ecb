"""One served run, from opening its ports to what is judged."""

import contextlib
import time
from collections.abc import Callable
from typing import Any

from simbench.api.errors import PluginError
from simbench.api.tasks import Injection, VesselAvoidance
from simbench.bench.clock import EventClock
from simbench.bench.closed_loop import conclude
from simbench.bench.interrupts import interrupts
from simbench.bench.plan import Plan
from simbench.bench.serve.frames import Frames
from simbench.bench.serve.handheld import HandheldPlant
from simbench.bench.serve.lockstep import Lockstep
from simbench.bench.serve.needle import NeedlePlant
from simbench.bench.serve.options import ServeOptions
from simbench.bench.serve.plant import GONE_NS, Plant
from simbench.bench.serve.ports import Findings, Ports
from simbench.bench.serve.real_time import RealTime
from simbench.bench.sessions import SESSIONS
from simbench.bench.trial import OpenRecord, Trial

PLANTS: dict[type, Any] = {Injection: NeedlePlant, VesselAvoidance: HandheldPlant}


def serve_trial(
    options: ServeOptions,
    on_ready: Callable[[Plant, Ports], None],
    plan: Plan,
    open_record: OpenRecord,
) -> Trial:
    clock, trial = EventClock(round(plan.run.duration_s * 1e9)), Trial()
    with contextlib.ExitStack() as stack:
        session = stack.enter_context(contextlib.closing(SESSIONS[type(plan.task)](plan, clock)))
        plant: Plant = PLANTS[type(plan.task)](plan, session, clock, options.lockstep)
        ports = stack.enter_context(contextlib.closing(Ports(plant, options, plan.seed)))
        writer = stack.enter_context(open_record(session.briefing))
        recorder = session.recorder(writer) if writer else None
        plant.listeners = [session.score, *([recorder] if recorder else [])]
        session.faults.tell = plant.tell
        frames, first = Frames(plant, recorder), session.first_frame()
        pace = (
            Lockstep(plant, ports, frames)
            if options.lockstep
            else RealTime(plant, ports, frames, first)
        )

        def interrupt(error: PluginError) -> None:
            trial.error = str(error)
            pace.stop()

        with interrupts(interrupt):
            findings = pace.run(lambda: on_ready(plant, ports))
            trial.wall_s = time.perf_counter() - pace.started_s if pace.started_s else 0.0
            trial.metrics = findings.metrics | {
                "render_ms": frames.rendering.percentile(50),
                "dropped_samples": findings.dropped,
                "limited_commands": plant.supervisor.limited,
            }
            _weigh(trial, plant, findings, options)
            ran_out = plant.over and plant.silent_ns <= GONE_NS and not trial.error
            finished = ran_out and (plant.done or session.runs_to_the_end)
            conclude(trial, session, plant.listeners, clock.now_ns, finished)
            trial.doubts += session.faults.idle()
    return trial


def _weigh(trial: Trial, plant: Plant, findings: Findings, options: ServeOptions) -> None:
    trial.error = trial.error or findings.error or plant.error
    trial.overruled = plant.supervisor.overruled
    if findings.laser:
        trial.overruled = f"It held back {findings.laser} commands that would have fired the laser."
    trial.doubts, trial.unrepeatable = findings.doubts + findings.lateness, findings.unrepeatable
    if findings.lateness:  # a failure's reasons leave doubts out, and this may be its cause
        trial.unrepeatable.append(
            "The server did not keep time, which can also fail a good client."
        )
    if not plant.commanded:
        trial.doubts.append("No client commanded the tool.")
    elif plant.silent_ns > GONE_NS:
        trial.doubts.append(f"The client was silent for the last {plant.silent_ns / 1e9:.3g} s.")
    if options.lockstep:
        trial.unqualified.append("In lockstep, the client's compute time is not checked.")
    else:
        trial.unrepeatable.append("It ran in real time, so it will not repeat exactly.")
    if options.reference:
        trial.unqualified.append("The reference stream gave the client the true pose, nearly.")
