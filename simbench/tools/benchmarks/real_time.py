"""The real drivers against `simbench serve` in another process, on this machine's loopback."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from simbench.bench import record
from simbench.bench.result import Result
from simbench.bench.vessels.steps import unpack_steps
from simbench.tools.benchmarks.episodes import FIRST_SEED, run_all
from simbench.tools.benchmarks.figure import Figure, Progress
from simbench.tools.run import run

_VESSELS, _INJECTION = "vessel-avoidance", "subretinal-injection"
_STATUS_PORT = "45557"  # not Micron's own, which a real one on this network may be sending to
_SILENCE_COUNT = 30
_SPREAD_SEEDS, _WIRE_INJECTIONS, _LONG_S = 6, 3, 600


def over_the_wire(
    scenario: str,
    seed: int,
    seconds: float,
    folder: Path,
    show: Callable[[Any], None] | None = None,
    **options: Any,
) -> tuple[Result, dict[str, Any]]:
    """The client's result, and the server's."""
    command = [sys.executable, "-m", "simbench", "serve", scenario, "--seed", str(seed)]
    command += ["--set", f"duration_s={seconds}", "--out", str(folder / "server")]
    command += ["--port", "0", "--command-port", "0", "--status-port", _STATUS_PORT]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as server:
        assert server.stdout is not None
        server.stdout.readline()  # it is ready
        client = run(
            scenario, rig=folder / "server" / "rig.toml", out=folder / "client", enable_motion=True,
            settings={"duration_s": seconds + 5}, show=show, **options,
        )  # fmt: skip
        server.communicate()
    return client, json.loads((folder / "server" / "result.json").read_text(encoding="utf-8"))


def measure(progress: Progress) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        client, served = over_the_wire(_VESSELS, FIRST_SEED, 60, folder / "vessels")
        found = client.metrics
        yield Figure(
            "Micron status to command, 60 s, median", found["turnaround_p50_ms"], "ms", at_most=0.15
        )
        yield Figure("the same, 99th percentile", found["turnaround_p99_ms"], "ms", at_most=1)
        yield Figure(
            "deadlines missed by the client", found["missed_deadlines_pct"], "%", at_most=1
        )
        yield Figure("and by the server", served["metrics"]["missed_deadlines_pct"], "%", at_most=1)
        yield Figure("capture to command, median", found["latency_p50_ms"], "ms")
        yield from _against_in_process(
            _VESSELS,
            [(client, served)],
            ("standoff_median_um", "sliding_error_um", "penetration_max_um"),
            progress,
        )
        pairs = [
            over_the_wire(_INJECTION, FIRST_SEED + k, 30, folder / str(k))
            for k in range(_WIRE_INJECTIONS)
        ]
        yield Figure(
            f"injections that the server passed, of {len(pairs)}",
            sum(s["verdict"] == "pass" for _, s in pairs),
        )
        yield from _against_in_process(
            _INJECTION, pairs, ("depth_error_um", "time_to_target_s"), progress
        )
        yield from _stale_data(folder / "stale")
        yield from _long_run(folder / "long", progress)


def _against_in_process(
    scenario: str,
    pairs: list[tuple[Result, dict[str, Any]]],
    metrics: tuple[str, ...],
    progress: Progress,
) -> Iterator[Figure]:
    """In process, perception is charged what it took over the wire."""
    took_ms = float(np.mean([client.metrics["perception_ms"] for client, _ in pairs]))  # type: ignore[arg-type]
    settings = {"latency.perception_ms": took_ms, "duration_s": 60}
    jobs = [
        ("", scenario, {"seed": FIRST_SEED + k, "settings": settings}) for k in range(_SPREAD_SEEDS)
    ]
    runs = run_all(jobs, progress)[""]
    for metric in metrics:
        own = np.array([each.metrics[metric] for each in runs], float)
        wired = np.array([served["metrics"][metric] for _, served in pairs], float)
        difference = abs(wired - own[: len(wired)]).mean()
        yield Figure(
            f"{metric}: wire less in-process, against the SD over seeds",
            difference,
            at_most=float(f"{own.std(ddof=1):.3g}"),
        )


def _stale_data(folder: Path) -> Iterator[Figure]:
    """A Micron on loopback falls silent again and again, and times each release itself."""
    timeout_ms, late_ms = 30.0, list[float]()
    tip, shaft = (0.0, 0.0, 60.0), (0.0, 0.0, 80.0)
    code = _SILENCES.format(port=_STATUS_PORT, points=(tip, shaft) * 3, count=_SILENCE_COUNT)
    with subprocess.Popen(
        [sys.executable, "-c", code], stdout=subprocess.PIPE, text=True
    ) as device:
        assert device.stdout is not None
        link = {
            "host": "127.0.0.1",
            "status_port": int(_STATUS_PORT),
            "command_port": int(device.stdout.readline()),
        }
        settings = {f"rig.micron.{name}": value for name, value in link.items()}
        settings |= {
            "duration_s": 0.3 * _SILENCE_COUNT,
            "rig.supervisor.robot_timeout_ms": timeout_ms,
        }
        run(
            _VESSELS,
            rig="mixed-micron",
            settings=settings,
            out=folder,
            record="standard",
            enable_motion=True,
        )
        late_ms += [float(line) - timeout_ms for line in device.stdout]
    yield Figure(
        f"stale status to release, past the timeout, median of {len(late_ms)}",
        np.median(late_ms),
        "ms",
        at_most=2,
    )
    yield Figure("the same, worst", max(late_ms), "ms", at_most=2)


_SILENCES = """
import itertools, select, time
from simbench.formats.micron import Flags, Mode, Status, Version
from simbench.formats.micron_link import DeviceLink
link, numbers = DeviceLink("127.0.0.1", status_port={port}, command_port=0), itertools.count()
print(link.address[1], flush=True)
for _ in range({count}):
    goals, deadline = 0, time.monotonic() + 60
    while goals < 150 and time.monotonic() < deadline:
        link.send(Status(Version.V1_3, next(numbers), Flags.POSITION_VALID, *{points}))
        last_ns = time.monotonic_ns()
        time.sleep(0.001)
        goals += link.receive() is not None
    while select.select([link], [], [], 1)[0] and link.receive().mode != Mode.NORMAL:
        pass
    print((link.arrived_ns - last_ns) / 1e6)
"""


def _long_run(folder: Path, progress: Progress) -> Iterator[Figure]:
    memory: list[tuple[float, float]] = []

    def show(live: Any) -> None:
        progress("ten minutes", round(live.time_s), _LONG_S)
        if not memory or live.time_s > memory[-1][0] + 10:
            memory.append((live.time_s, _family_mb()))

    client, _ = over_the_wire(_VESSELS, FIRST_SEED, _LONG_S, folder, show, record="standard")
    settled = [size for time_s, size in memory if time_s > 60]
    yield Figure("ten minutes: memory of all processes, after the first", settled[0], "MB")
    yield Figure(
        "its growth by the end", 100 * (max(settled[-3:]) / max(settled[:3]) - 1), "%", at_most=2
    )
    steps, counted = 0, 0
    for topic, _, content in record.read_record(
        folder / "client" / record.FILE_NAME, [record.STEPS, record.TIMING]
    ):
        if topic == record.STEPS:
            steps += sum(1 for _ in unpack_steps(content))
        else:
            counted = content["controller"].count
    yield Figure("steps in the record", steps)
    yield Figure("steps missing from it", counted - steps, at_most=0)
    yield Figure(
        "samples dropped on the links, or by busy perception", client.metrics["dropped_samples"]
    )


def _family_mb(process: str = "self") -> float:
    """Resident, with every descendant. Linux only, as the links are."""
    home = Path("/proc", process)
    children = [pid for task in home.glob("task/*/children") for pid in task.read_text().split()]
    return int((home / "statm").read_text().split()[1]) / 256 + sum(map(_family_mb, children))
