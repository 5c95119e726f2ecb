"""What a command costs from a cold start, in a process of its own. It needs Linux."""

import os
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

from simbench.api.errors import InputError, PluginError

# The child reads its own peak from /proc, since the kernel's count for it starts at the parent's.
_REPORT_AT_EXIT = """
import atexit, os, pathlib, resource

@atexit.register
def report():
    own_kb = pathlib.Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]
    child_kb = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    print(f"\\n{sum(os.times()[:4])} {own_kb} {child_kb}")
"""
COMMAND_LINE = "import simbench.cli; simbench.cli.main()"


class Cost(NamedTuple):
    wall_s: float
    cpu_s: float  # with that of its workers
    peak_mb: float
    worker_mb: float  # the peak of its largest worker


def cost_of(
    *arguments: str | Path, folder: str | Path, code: str = COMMAND_LINE, **environment: str
) -> Cost:
    """Run `simbench ARGUMENTS`, or Python `code` with them, in `folder`. Any verdict will do."""
    start = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-c", _REPORT_AT_EXIT + code, *arguments],
        cwd=folder,
        env=os.environ | environment,
        capture_output=True,
        text=True,
        check=False,
    )
    wall_s = time.perf_counter() - start
    # One that is refused, or crashes, would look quick.
    refused = done.returncode in (InputError.exit_status, PluginError.exit_status)
    if refused or done.returncode < 0 or "Traceback" in done.stderr:
        raise PluginError(f"{' '.join(map(str, arguments))} failed: {done.stderr or done.stdout}")
    cpu_s, own_kb, worker_kb = map(float, done.stdout.splitlines()[-1].split())
    return Cost(wall_s, cpu_s, own_kb / 1024, worker_kb / 1024)
