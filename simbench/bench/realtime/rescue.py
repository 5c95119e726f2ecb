"""Makes the devices safe when the servo's process cannot."""

import contextlib
import functools
import os
import time
from typing import Any

import numpy as np

from simbench.api.errors import SimbenchError
from simbench.api.hardware import WallClock
from simbench.bench.driver_files import real_roles
from simbench.bench.plan import Plan
from simbench.bench.realtime.channel import Channel, channel_pair
from simbench.bench.realtime.devices import open_devices
from simbench.bench.realtime.processes import kill, spawn
from simbench.bench.realtime.stand import Stand

PATIENCE_S = 20.0


def rescue(plan: Plan, stand: type[Stand], clock: WallClock, memory: Any) -> str:
    """Returns what is left for a person to do.

    Each device has its own process, since whatever stopped the servo may stop its driver again.
    """
    jobs = {}
    for role in sorted(real_roles(plan.rig).keys() & {"injector", "micron", "robot"}):
        ours, theirs = channel_pair()
        work = functools.partial(_make_safe, plan, stand, role, clock, memory, theirs)
        jobs[role] = ours, spawn(work, [ours])
        theirs.close()
    advice, deadline = [], time.monotonic() + PATIENCE_S
    for role, (channel, pid) in jobs.items():
        answer = channel.wait(max(deadline - time.monotonic(), 0))
        advice += answer or [f"The {role} could not be made safe. Stop it by hand."]
        kill(pid)
        os.waitpid(pid, 0)
        channel.close()
    return " ".join(filter(None, advice))


def _make_safe(
    plan: Plan, stand: type[Stand], role: str, clock: WallClock, memory: Any, channel: Channel
) -> None:
    try:
        with contextlib.ExitStack() as closing:
            devices, advice = open_devices(plan.rig, (role,), clock, closing), ""
            device = devices[role]
            if role == "robot" and plan.rig.robot.watchdog_ms:
                device.servo_cv(np.zeros(3))  # at once, in case it cannot be read
            device.first_sample()
            if role == "injector":
                device.set_flow(0.0)
            else:
                supervisor, device.newest = stand.supervise(plan, devices, None, clock, None), None
                while supervisor.observe(None) and device.newest is None:
                    time.sleep(0.0002)
                supervisor.take_over(memory, "The servo has gone.")
                while not supervisor.settled:
                    time.sleep(0.001)
                    supervisor.observe(None)
                advice = supervisor.advice
        channel.send(device.failure or advice)
    except SimbenchError as error:
        channel.send(f"The {role} could not be made safe: {error} Stop it by hand.")
