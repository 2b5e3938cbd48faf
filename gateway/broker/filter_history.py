"""Remembers a trigger's earlier filters, so that an edit discards no event that was accepted before it.

An event can be accepted under one filter, and be read only after the next has taken its place. If only the
earlier filter matches it, it is parked and not discarded. The history does not outlast the process.
"""

from typing import NamedTuple

from gateway.bounds.bounded_dict import BoundedDict
from gateway.events.filters.dialects import Predicate, compile_all
from gateway.events.filters.inspection import Inspection
from gateway.plan.model import TriggerPlan
from gateway.stores.store import FIRST_POSITION, Entry

_GROUPS_REMEMBERED = 1000
_EDITS_REMEMBERED = 8


class _EarlierFilter(NamedTuple):
    end: int
    """It was in force for the entries before this position."""
    matches: Predicate


class FilterHistory:
    """Remembers, for each trigger, which filter was in force for which part of the log."""

    def __init__(self) -> None:
        self.end = FIRST_POSITION
        """From this position on, every entry was stored under the present filters."""
        self._by_group: BoundedDict[str, list[_EarlierFilter]] = BoundedDict(_GROUPS_REMEMBERED)

    def add(self, replaced: TriggerPlan, end: int) -> None:
        kept = self._by_group.get(replaced.group, [])[1 - _EDITS_REMEMBERED :]
        self._by_group.put(replaced.group, [*kept, _EarlierFilter(end, compile_all(replaced.filters))])
        self.end = max(self.end, end)

    def matched_earlier(self, group: str, entry: Entry, inspection: Inspection) -> bool:
        """Whether the entry was stored under an earlier filter, and that one matches it."""
        earlier = next((each for each in self._by_group.get(group, ()) if entry.position < each.end), None)
        return earlier is not None and earlier.matches(inspection)
