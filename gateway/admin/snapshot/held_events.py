"""Adds to a copy of the trail the events that the triggers hold in memory.

Until an attempt ends, the trail has no step for it. Recording one would slow every event, so a search looks.
"""

import time
from collections.abc import Callable, Iterable

from gateway.broker.broker import Broker
from gateway.telemetry.facts import Outcome, Step
from gateway.telemetry.trail import Trail, TrailRows

_STATES = (
    (Outcome.SENDING, "An attempt is under way."),
    (Outcome.WAITING, "It waits for its turn, under the trigger's concurrency and rate."),
    (Outcome.WAITING, "It waits behind an earlier event, because the trigger keeps order."),
)


def copy_with_held_events(trail: Trail, brokers: Iterable[Broker]) -> Callable[[], TrailRows]:
    """Return what `Trail.copy` does, with a step for each event that a trigger holds now.

    Both are copied in one turn of the event loop, or an attempt could end between them and be in neither.
    """
    recorded, now = trail.copy(), time.time()
    held = [
        (broker.plan.name, runner.trigger.plan.name, runner.jobs_in_memory())
        for broker in brokers
        for runner in broker.dispatcher.runners.values()
    ]

    def unpack() -> TrailRows:
        rows = recorded()
        rows.steps.extend(
            Step(job.message.name, broker, trigger, outcome, None, detail, now)
            for broker, trigger, jobs_by_state in held
            for (outcome, detail), jobs in zip(_STATES, jobs_by_state, strict=True)
            for job in jobs
        )
        return rows

    return unpack
