"""Keeps the history that a trigger with `start-at` takes on from counting against the cap.

That history is as large as the cap allowed, and becomes a backlog at once. No store can tell it from the rest
of a backlog. So while such a trigger has events from before its time, the cap leaves out room for them.
"""

from collections.abc import Mapping
from dataclasses import replace

from gateway.plan.model import BrokerPlan
from gateway.stores.usage import Amount, Backlog, Usage

# History is under one cap, but as a backlog each of its events has a row besides.
_CAPS_LEFT_OUT = 2


class CatchingUp:
    """Takes history out of each measurement, before the cap sees it. Nothing here does I/O."""

    def __init__(self) -> None:
        self._appeared_at: dict[str, float] = {}
        """By group, for the triggers that reach back."""

    def without_history(
        self, usage: Usage, plan: BrokerPlan, held: Mapping[str, Amount], now: float
    ) -> Usage:
        """Return the usage that counts. `held` is by group, and `now` is by the wall clock."""
        self._appeared_at = {
            trigger.group: trigger.start.time or self._appeared_at.get(trigger.group, now)
            for trigger in plan.triggers
            if trigger.start.reaches_back
        }
        behind = {
            group
            for group, time in self._appeared_at.items()
            if _begins_before(usage.backlogs.get(group), time)
        }
        if not behind:
            return usage
        cap = Amount(plan.capacity.max_events or usage.total.events, plan.capacity.max_bytes)
        # Where backlogs stay unread, history has no relation to the cap.
        history = usage.total if usage.backlogs_stay_unread else cap.times(_CAPS_LEFT_OUT)
        counted = [Amount(), usage.total - history, *(held[group] for group in held.keys() - behind)]
        total = Amount(max(each.events for each in counted), max(each.size for each in counted))
        unread = Amount(min(usage.unread.events, total.events), min(usage.unread.size, total.size))
        return replace(usage, total=total, unread=unread)


def _begins_before(backlog: Backlog | None, time: float) -> bool:
    # On Kafka, the age of a backlog is unknown until a part of it has been fetched.
    return backlog is not None and backlog.events > 0 and (backlog.oldest or 0) < time
