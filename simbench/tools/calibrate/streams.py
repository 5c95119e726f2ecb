"""`simbench calibrate delay`"""

from pathlib import Path

from simbench.formats.tables import read_numbers
from simbench.perception.calibration.delay import find_delay
from simbench.tools.calibrate import outcome
from simbench.tools.calibrate.outcome import Outcome

_COLUMNS = (2, 3, 4, 5, 6, 7)


def calibrate_delay(
    first: str | Path, second: str | Path, *, max_error_ms: float = 5.0
) -> Outcome[float]:
    """Seconds by which `second` lags `first`. Rows are a time in seconds, then 1 to 6 positions."""
    outcome.check_positive(max_error_ms=max_error_ms)
    found = find_delay(*(read_numbers(path, _COLUMNS, ["time s"]) for path in (first, second)))
    figures = {
        "delay_ms": 1000 * found.delay_s,
        "sigma_ms": 1000 * found.sigma_s,
        "unexplained_pct": 100 * (1 - found.explained),
        "overlap_s": found.overlap_s,
    }
    return outcome.judge(found.delay_s, figures, {"sigma_ms": max_error_ms})
