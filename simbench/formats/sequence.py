"""Tells new datagrams from repeated, late and stray ones by their 32-bit sequence numbers."""

_SPAN = 2**32
_SMALL_STEP = 16  # a step up to this is ordinary loss, and is believed at once
_LEAST_PERIOD_NS = 100_000  # ten times Micron's rate, to bound what a silence can have lost
_RUN_AFTER_LOSS = 3
_RUN_AFTER_RESTART = 8
_RESTART_NS = 50_000_000  # late datagrams come in a burst; a restarted peer keeps sending


def _step(before: int, after: int) -> int:
    return (after - before + _SPAN // 2) % _SPAN - _SPAN // 2


class SequenceFilter:
    """A jump is believed only once a run of numbers follows it while the old count is silent."""

    def __init__(self) -> None:
        self.lost = 0  # numbers passed over, even if they came later
        self.restarts = 0
        self._last: int | None = None
        self._last_ns = 0
        self._run = self._run_last = self._run_start_ns = 0

    def is_new(self, number: int, arrived_ns: int) -> bool:
        step = 1 if self._last is None else _step(self._last, number)
        if not 0 < step <= _SMALL_STEP:
            if not self._extend_run(number, arrived_ns):
                return False
            could_be_loss = 0 < step <= (arrived_ns - self._last_ns) // _LEAST_PERIOD_NS
            if could_be_loss:
                if self._run < _RUN_AFTER_LOSS:
                    return False
            elif self._run >= _RUN_AFTER_RESTART and arrived_ns - self._run_start_ns >= _RESTART_NS:
                self.restarts, step = self.restarts + 1, 1
            else:
                return False
        self.lost += step - 1
        self._last, self._last_ns, self._run = number, arrived_ns, 0
        return True

    def _extend_run(self, number: int, arrived_ns: int) -> bool:
        step = _step(self._run_last, number)
        if not self._run or abs(step) > _SMALL_STEP:
            self._run, self._run_start_ns = 0, arrived_ns
        elif step <= 0:
            return False
        self._run, self._run_last = self._run + 1, number
        return True
