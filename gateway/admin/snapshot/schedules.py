"""The scheduled sources, such as PingSource, as the status page shows them."""

import time
from collections.abc import Iterable, Mapping
from typing import Any

from gateway.admin.snapshot.health import health_problems
from gateway.admin.snapshot.listing import PageSection, ResourceRow, list_resources
from gateway.admin.snapshot.problems import (
    PageProblem,
    Severity,
)
from gateway.broker.schedules import ScheduleRecord
from gateway.plan.model import SchedulePlan

_MOST_SHOWN = 100


async def describe_schedules(
    plans: Iterable[SchedulePlan], records: Mapping[str, ScheduleRecord], is_leader: bool, wanted: str
) -> PageSection:
    now = time.time()
    rows = (_ScheduleRow(plan, records.get(plan.name), is_leader, now) for plan in plans)
    found = await list_resources(rows, wanted, _MOST_SHOWN)
    figures = {"sends_schedules": is_leader, "schedule_count": found.matching, "schedules": found.shown}
    return PageSection(figures, found.problems)


class _ScheduleRow(ResourceRow):
    def __init__(
        self, plan: SchedulePlan, record: ScheduleRecord | None, is_leader: bool, now: float
    ) -> None:
        self._plan = plan
        self._record = record or ScheduleRecord()
        self._sink = sink = plan.sink.label
        if record:
            # However long ago the last tick was, it is the best evidence until the next.
            problems = health_problems(record.health, now, "its sink", will_try_again=is_leader)
        else:
            message = f"It sends nothing, since {sink} does not run here."
            problems = [PageProblem(Severity.ERROR, "broken", message)]
        super().__init__(plan.name, [each.about("Schedule", plan.name) for each in problems])

    def search_terms(self) -> Iterable[object]:
        return self._plan.schedule, self._plan.timezone, self._sink

    def figures(self, wanted: str) -> dict[str, Any]:
        return {
            "schedule": self._plan.schedule,
            "timezone": self._plan.timezone,
            "sink": self._sink,
            "sent": self._record.sent,
            "dropped": self._record.dropped,
            "last_sent": self._record.last_sent,
        }
