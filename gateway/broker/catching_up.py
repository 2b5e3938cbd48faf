"""Keeps the history that a trigger with `start-at` takes on from counting against the cap.

That history is as large as the cap allowed, and becomes a backlog at once. No store can tell it from the rest
of a backlog. So while such a trigger has events from before its time, the cap counts at most what it counted
before, plus all that has been accepted since.
"""

from collections.abc import Mapping
from dataclasses import replace

from gateway.plan.model import BrokerPlan, Capacity
from gateway.stores.usage import Amount, Backlog, Usage

# What was counted before a restart is unknown. Without a limit, each restart would make room for another cap.
_CAPS_LEFT_OUT_AT_THE_START = 2


class CatchingUp:
    """Takes history out of each measurement, before the cap sees it. Nothing here does I/O."""

    def __init__(self) -> None:
        self._appeared_at: dict[str, float] = {}
        """By group, for the triggers that reach back."""
        self._most: Amount | None = None

    def without_history(
        self, usage: Usage, plan: BrokerPlan, held: Mapping[str, Amount], accepted: Amount, now: float
    ) -> Usage:
        """`held` is by group, `accepted` came since the last measurement, and `now` is by the wall clock."""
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
            self._most = usage.total
            return usage
        if self._most is None:
            self._most = _beyond_any_history(usage, plan.capacity)
        most = self._most + accepted
        for group in held.keys() - behind:
            most = _larger(most, held[group])
        self._most = most
        return replace(usage, total=_smaller(usage.total, most), unread=_smaller(usage.unread, most))


def _begins_before(backlog: Backlog | None, time: float) -> bool:
    # On Kafka, the age of a backlog is unknown until a part of it has been fetched.
    return backlog is not None and backlog.events > 0 and (backlog.oldest or 0) < time


def _beyond_any_history(usage: Usage, capacity: Capacity) -> Amount:
    """Return the part of the first measurement that counts in any case."""
    if usage.backlogs_stay_unread:
        # Such a store's history has no relation to the cap.
        return Amount()
    cap = Amount(capacity.max_events or usage.total.events, capacity.max_bytes)
    return _larger(usage.total - cap.times(_CAPS_LEFT_OUT_AT_THE_START), Amount())


def _smaller(one: Amount, other: Amount) -> Amount:
    return Amount(min(one.events, other.events), min(one.size, other.size))


def _larger(one: Amount, other: Amount) -> Amount:
    return Amount(max(one.events, other.events), max(one.size, other.size))
