"""The lines of the status page's charts. Each has a value for each of the latest steps, oldest first."""

from bisect import bisect_left
from itertools import pairwise

from gateway.telemetry.activity import STEP_SECONDS, STEPS, Activity, Throughput


def request_lines(activity: Activity, now: float) -> dict[str, list[float | None]]:
    """Return the requests a second and the latencies in milliseconds, up to the last step that has ended."""
    current, by_number = int(now // STEP_SECONDS), {step.number: step for step in activity.steps}
    steps = [by_number.get(number) for number in range(current - STEPS, current)]
    return {
        "accepted": [step.accepted / STEP_SECONDS if step else 0 for step in steps],
        "refused": [step.refused / STEP_SECONDS if step else 0 for step in steps],
        "mean_ms": [
            round(step.total_seconds / (step.accepted + step.refused) * 1000, 2) if step else None
            for step in steps
        ],
        "longest_ms": [round(step.longest_seconds * 1000, 2) if step else None for step in steps],
    }


def traffic_level(activity: Activity, now: float) -> int:
    """Return the order of magnitude of recent requests. It is coarse, so that sources keep their order."""
    since = now // STEP_SECONDS - STEPS
    requests = sum(step.accepted + step.refused for step in activity.steps if step.number >= since)
    return requests.bit_length() // 3 + bool(activity.steps)


def stored_line(stored: Throughput) -> list[float]:
    """Return the events stored a second, up to the last step that is read whole."""
    readings, end = list(stored.readings), stored.clock() // STEP_SECONDS - 1
    totals = [_total_at((end - back) * STEP_SECONDS, readings) for back in range(STEPS, -1, -1)]
    return [round((after - before) / STEP_SECONDS, 1) for before, after in pairwise(totals)]


def _total_at(moment: float, readings: list[tuple[float, int]]) -> float:
    """Spread the events evenly between two readings, which do not fall on the steps' edges."""
    index = bisect_left(readings, (moment, 0))
    if index in (0, len(readings)):
        return readings[max(index - 1, 0)][1]
    (began, before), (ended, after) = readings[index - 1 : index + 1]
    return before + (after - before) * (moment - began) / (ended - began)
