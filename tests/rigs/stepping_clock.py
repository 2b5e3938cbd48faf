"""Runs a module with a wall clock that steps on a signal. The machine's own clock is left alone."""

import runpy
import signal
import sys
import time
from types import FrameType

WITH_A_STEPPING_CLOCK = (sys.executable, "-m", "tests.rigs.stepping_clock")
"""The start of a command. The name of the module follows."""
BACK_AN_HOUR, EIGHT_DAYS_AHEAD_OR_BACK = signal.SIGUSR1, signal.SIGUSR2

_true_time_ns = time.time_ns
_hours = {BACK_AN_HOUR: 0, EIGHT_DAYS_AHEAD_OR_BACK: 0}


def _time_ns() -> int:
    return _true_time_ns() + sum(_hours.values()) * 3600 * 10**9


def _step(number: int, _frame: FrameType | None) -> None:
    if number == BACK_AN_HOUR:
        _hours[BACK_AN_HOUR] -= 1
    else:
        _hours[EIGHT_DAYS_AHEAD_OR_BACK] ^= 8 * 24


if __name__ == "__main__":
    time.time_ns, time.time = _time_ns, lambda: _time_ns() / 1e9
    for each in _hours:
        signal.signal(each, _step)
    # Only now, since the gateway keeps references to those functions.
    runpy.run_module(sys.argv.pop(1), run_name="__main__")
