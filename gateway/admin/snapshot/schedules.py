"""The scheduled sources, such as PingSource, as the status page shows them."""

import time
from collections.abc import Iterable, Mapping
from typing import Any

from gateway.admin.snapshot.health import health_problems
from gateway.admin.snapshot.problems import (
    PageProblem,
    Severity,
    describe_state,
    rank_of,
    text_of,
)
from gateway.bounds.turns import in_turns
from gateway.plan.model import SchedulePlan
from gateway.telemetry.schedule_record import ScheduleRecord

_MOST_SHOWN = 100


async def describe_schedules(
    plans: Iterable[SchedulePlan], records: Mapping[str, ScheduleRecord], is_leader: bool, wanted: str
) -> tuple[dict[str, Any], list[PageProblem]]:
    """Describe the schedules that match the search text, the worst first. Also return everyone's problems."""
    now = time.time()
    matching, all_problems = [], []
    async for plan in in_turns(plans):
        record, sink = records.get(plan.name), plan.sink.broker or plan.sink.shown
        if record:
            # However long ago the last tick was, it is the best evidence until the next.
            problems = health_problems(record.health, now, "its sink", will_try_again=is_leader)
        else:
            problems = [
                PageProblem(Severity.ERROR, "broken", f"It sends nothing, since {sink} does not run here.")
            ]
        problems = [each.about("Schedule", plan.name) for each in problems]
        all_problems += problems
        states = [each.text for each in problems] or ["ready"]
        if wanted in text_of(plan.name, plan.schedule, plan.timezone, sink, *states):
            matching.append((plan, sink, record or ScheduleRecord(), problems))
    matching.sort(key=lambda each: (each[0].name.lower() != wanted, rank_of(each[3]), each[0].name))
    return {
        "sends_schedules": is_leader,
        "schedule_count": len(matching),
        "schedules": [_describe(*each) for each in matching[:_MOST_SHOWN]],
    }, all_problems


def _describe(
    plan: SchedulePlan, sink: str, record: ScheduleRecord, problems: list[PageProblem]
) -> dict[str, Any]:
    return {
        "name": plan.name,
        **describe_state(problems),
        "schedule": plan.schedule,
        "timezone": plan.timezone,
        "sink": sink,
        "sent": record.sent,
        "dropped": record.dropped,
        "last_sent": record.last_sent,
    }
