"""Counts one source's requests over the last minutes, for the charts of the status page."""

from collections import deque
from collections.abc import Callable
from time import monotonic

STEP_SECONDS = 2
STEPS = 90


class Activity:
    __slots__ = ("_accepted", "_clock", "_ends", "_latest", "_refused", "_steps")

    def __init__(self, clock: Callable[[], float] = monotonic) -> None:
        self._clock = clock
        # Only steps with requests are kept, each as [number, accepted, refused, total seconds, longest].
        self._steps: deque[list[float]] = deque(maxlen=STEPS + 1)
        self._latest: list[float] = [0, 0, 0, 0, 0]
        # The totals of the steps before the latest.
        self._accepted = self._refused = 0
        self._ends = 0.0

    def add(self, accepted: bool, seconds: float, now: float) -> None:
        if now >= self._ends:
            self._accepted, self._refused = self.totals()
            number = now // STEP_SECONDS
            self._latest = [number, 0, 0, 0, 0]
            self._ends = (number + 1) * STEP_SECONDS
            self._steps.append(self._latest)
        step = self._latest
        step[1 if accepted else 2] += 1
        step[3] += seconds
        if seconds > step[4]:
            step[4] = seconds

    def totals(self) -> tuple[int, int]:
        """Count all the requests that were accepted, and all that were refused."""
        return self._accepted + int(self._latest[1]), self._refused + int(self._latest[2])

    @property
    def recent_requests(self) -> int:
        """The order of magnitude of recent requests. It is coarse, so that sources keep their order."""
        since = self._clock() // STEP_SECONDS - STEPS
        return int(
            sum(step[1] + step[2] for step in self._steps if step[0] >= since)
        ).bit_length() // 3 + bool(self._steps)

    def series(self) -> dict[str, list[float | None]]:
        """Return the requests a second and the latencies in milliseconds of each ended step, oldest first."""
        current, by_number = int(self._clock() // STEP_SECONDS), {step[0]: step for step in self._steps}
        steps = [by_number.get(number) for number in range(current - STEPS, current)]
        return {
            "accepted": [step[1] / STEP_SECONDS if step else 0 for step in steps],
            "refused": [step[2] / STEP_SECONDS if step else 0 for step in steps],
            "mean_ms": [round(step[3] / (step[1] + step[2]) * 1000, 2) if step else None for step in steps],
            "longest_ms": [round(step[4] * 1000, 2) if step else None for step in steps],
        }
