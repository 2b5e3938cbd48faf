"""The partitions that one trigger's consumer has been given, and the unfinished events in each."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from confluent_kafka import OFFSET_STORED

from gateway.stores.kafka.filters import EarlierFilters, Filters
from gateway.stores.kafka.position import Position
from gateway.stores.kafka.waiting import WaitingEvents


class Place(NamedTuple):
    offset: int
    stored_at: float


@dataclass(eq=False)
class Partition:
    """One assigned partition. An unfinished event is in `fetched`, `in_flight` or `waiting`, by its position.

    A rebalance makes a new object, and no position is used twice. So a late acknowledgement changes nothing.
    """

    number: int
    filters: Filters
    first_offset: int = OFFSET_STORED
    """Where fetching begins, as one of the client's special offsets."""
    fetched: dict[int, Place] = field(default_factory=dict)
    """The events that the broker has yet to filter, in order."""
    in_flight: dict[int, Place] = field(default_factory=dict)
    waiting: WaitingEvents = field(default_factory=WaitingEvents)
    read_up_to: int | None = None
    committed: Position | None = None
    is_paused: bool = False
    problem: str | None = None
    """Why the next record cannot be read."""

    @cached_property
    def earlier_filters(self) -> EarlierFilters:
        return EarlierFilters(self.filters)

    @property
    def unfinished(self) -> int:
        return len(self.fetched) + len(self.in_flight) + len(self.waiting)

    @property
    def first_unfinished(self) -> Place | None:
        places = [*self.fetched.values(), *self.in_flight.values()]
        if self.waiting:
            row = self.waiting.blocks[0][0]
            places.append(Place(row.offset, row.stored_at))
        return min(places, default=None)

    @property
    def position(self) -> Position | None:
        if self.read_up_to is None:
            return None
        filtered_up_to = next((each.offset for each in self.fetched.values()), self.read_up_to)
        offset = first.offset if (first := self.first_unfinished) else filtered_up_to
        unfinished = len(self.in_flight) + len(self.waiting)
        return Position(offset, filtered_up_to, unfinished, self.filters.from_offset(offset))

    def pop(self, position: int) -> Place | None:
        """Remove an unfinished event from wherever it is. Return None if this partition has no such event."""
        if place := self.fetched.pop(position, None) or self.in_flight.pop(position, None):
            return place
        row = self.waiting.pop(position)
        return Place(row.offset, row.stored_at) if row else None

    def pass_to(self, offset: int) -> None:
        self.read_up_to = max(self.read_up_to or 0, offset)


class Assignment(dict[int, Partition]):
    """The assigned partitions, by number."""

    @property
    def positions(self) -> dict[int, Position]:
        return {number: position for number, each in self.items() if (position := each.position)}

    @property
    def uncommitted(self) -> dict[int, Position]:
        return {number: each for number, each in self.positions.items() if each != self[number].committed}

    @property
    def oldest(self) -> float | None:
        """When the oldest unfinished event was stored. None if all are finished."""
        firsts = (each.first_unfinished for each in self.values())
        return min((first.stored_at for first in firsts if first), default=None)

    def has_unfinished_before(self, starts: Mapping[int, int]) -> bool:
        firsts = {number: each.first_unfinished for number, each in self.items()}
        return any(first and first.offset < starts.get(number, 0) for number, first in firsts.items())

    @property
    def problem(self) -> str | None:
        return next((each.problem for each in self.values() if each.problem), None)
