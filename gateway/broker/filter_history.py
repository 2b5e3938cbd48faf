"""The filters that edits have replaced.

An event can be accepted under one filter, and be read only after the next has taken its place. If only the
earlier filter matches it, it is parked and not discarded. The history does not outlast the process.
"""

from collections.abc import Callable
from typing import NamedTuple

from gateway.bounded_dict import BoundedDict
from gateway.broker.stores.store import Entry
from gateway.events.event import Event
from gateway.filters.dialects import Predicate, compile_all
from gateway.plan.model import TriggerPlan

_GROUPS_REMEMBERED = 1000
_EDITS_REMEMBERED = 8


class _EarlierFilter(NamedTuple):
    was_stored_by_then: Callable[[Entry], bool]
    matches: Predicate


class FilterHistory:
    def __init__(self) -> None:
        self._by_group: BoundedDict[str, list[_EarlierFilter]] = BoundedDict(_GROUPS_REMEMBERED)

    def add(self, replaced: TriggerPlan, is_stored_by_now: Callable[[Entry], bool]) -> None:
        kept = self._by_group.get(replaced.group, [])[1 - _EDITS_REMEMBERED :]
        self._by_group.put(
            replaced.group, [*kept, _EarlierFilter(is_stored_by_now, compile_all(replaced.filters))]
        )

    def predates_an_edit(self, group: str, entry: Entry) -> bool:
        return self._in_force_for(group, entry) is not None

    def matched_before_an_edit(self, group: str, entry: Entry, event: Event) -> bool:
        earlier = self._in_force_for(group, entry)
        return earlier is not None and earlier.matches(event)

    def _in_force_for(self, group: str, entry: Entry) -> _EarlierFilter | None:
        """Return the filter under which the entry was stored, or None if that is the present filter."""
        return next((each for each in self._by_group.get(group, ()) if each.was_stored_by_then(entry)), None)
