"""What this instance knows about one trigger's consumer group: its offsets, and its unfinished events."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from time import monotonic
from typing import NamedTuple

from confluent_kafka import OFFSET_STORED

from gateway.stores.kafka.filters import EarlierFilters, FilterEdits, Filters
from gateway.stores.kafka.position import Offsets, Position
from gateway.stores.kafka.shared_consumer import Watch
from gateway.stores.kafka.waiting import WaitingEvents
from gateway.stores.store import OnLoss
from gateway.stores.usage import Backlog

_SILENCE_WORTH_TELLING_SECONDS = 30


class Place(NamedTuple):
    """Where an event is in its partition, and when it was stored."""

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


class LostPlace(NamedTuple):
    """A member's position at the time when Kafka reported its offset as out of range."""

    position: Position
    at: float


class Group:
    """The state of one group, which outlasts its members and the edits of its trigger.

    `GroupSetup` gives it its first offsets, and then the trigger's `Fetcher` and its member keep it up to
    date. The store reads backlogs, losses and problems from it.
    """

    def __init__(self, name: str, watch: Watch) -> None:
        self.name = name
        self.watch = watch
        self.edits = FilterEdits()
        self.has_offsets = asyncio.Event()
        """Set once Kafka has offsets for the group. The trigger reads only from then on."""
        self.partitions: Sequence[int] = ()
        """All partitions of the topic, whether or not they are assigned to this instance."""
        self.stored: dict[int, Position] = {}
        """The positions that Kafka has, as far as is known. Until it has any, where the trigger begins."""
        self.assignment = Assignment()
        self.is_resting = False
        """Whether the trigger has closed its consumer until the shared one finds an event for it."""
        self.is_paused = False
        """Whether the trigger is not Ready, and so never joins the group."""
        self.is_out_of_memory = False
        """Whether so many events wait that the trigger fetches no more."""
        self.must_rewind = False
        """Whether the next assignment starts at the topic's beginning, whatever offsets Kafka has."""
        self.rewind_to: dict[int, int] = {}
        """The ends of the partitions that went back, until the group has gone back too."""
        self.has_gone_back = asyncio.Event()
        self.lost_places: dict[int, LostPlace] = {}
        self._counted_up_to: dict[int, int] = {}
        """By partition, the offset before which removed events have been counted."""
        self.problem: str | None = None
        """Why Kafka refuses the group, with the fix."""
        self._unanswered_since: float | None = None

    @property
    def positions(self) -> Mapping[int, Position]:
        known = self.stored | self.assignment.positions
        return known | self.rewound(known)

    @property
    def is_placed(self) -> bool:
        """Whether it is known where the group stands, or where it will begin."""
        return bool(self.stored) or self.has_offsets.is_set()

    @property
    def may_rest(self) -> bool:
        """Whether the trigger may close its consumer: it is quiet, and has nothing to commit or to repair."""
        is_settled = not (self.problem or self.must_rewind or self._unanswered_since or self.edits.needs_ends)
        return (
            is_settled
            and not self.rewind_to
            and self.watch.may_rest(positions := self.positions)
            and not self.with_new_filters(positions)
        )

    def filters_after(self, partition: int, committed: Position) -> Filters:
        """Return the filters that count from a commit on. The edits must have their ends."""
        joined = self.edits.joined_with(committed.filters, partition, committed.read_up_to)
        return joined.from_offset(committed.offset)

    def with_new_filters(self, positions: Mapping[int, Position]) -> dict[int, Position]:
        """Return the positions that lack an edit, with that edit. The edits must have their ends."""
        return {
            partition: position._replace(filters=filters)
            for partition, position in positions.items()
            if (filters := self.filters_after(partition, position)).digests() != position.filters.digests()
        }

    def moved_past_ruled_out(self, positions: Mapping[int, Position]) -> dict[int, Position]:
        """Move positions past the offsets that no filter of the trigger matches. Return those that moved."""
        if self.edits.needs_ends:
            return {}
        return {
            partition: Position.at(ruled_out.stop, self.edits.current)
            for partition, position in positions.items()
            if position.offset in (ruled_out := self.watch.ruled_out_lately(partition))
            and not self.filters_after(partition, position).earlier
        }

    def backlog(self, starts: Offsets, ends: Offsets) -> Backlog:
        positions = self.positions
        events = 0
        for partition, end in ends.items():
            position = positions.get(partition, Position.at(0))
            events += position.backlog(starts[partition], end, self.watch.ruled_out_in(partition))
            events -= position.unfinished_before(self._counted_up_to.get(partition, 0))
        return Backlog(events, self.assignment.oldest)

    def first_unfinished(self, starts: Offsets, ends: Offsets) -> Offsets:
        """Return where the backlog begins, in each partition that has one."""
        positions = self.positions
        firsts = {
            each: positions.get(each, Position.at(0)).first_wanted(
                starts[each], self.watch.ruled_out_in(each)
            )
            for each in ends
        }
        return {partition: first for partition, first in firsts.items() if first < ends[partition]}

    def learn(self, stored: Mapping[int, Position]) -> None:
        """Take in Kafka's offsets for the group. One that Kafka has dropped stays as it was last known."""
        self.stored |= stored
        self._unanswered_since = None

    def topic_was_replaced(self) -> None:
        """Forget every position. A consumer may even have committed one of the old topic's for the new."""
        self.stored = {}
        self.assignment = Assignment()
        self.edits.topic_was_replaced()
        self.must_rewind = True
        self.rewind_to, self.lost_places, self._counted_up_to = {}, {}, {}

    def went_back(self, ends: Offsets) -> None:
        """Read these partitions again from their new ends, since new events get offsets that were passed."""
        for partition, end in ends.items():
            self.rewind_to[partition] = min(end, self.rewind_to.get(partition, end))
            self.lost_places.pop(partition, None)
            self._counted_up_to.pop(partition, None)
        self.has_gone_back.set()

    def rewound(self, positions: Mapping[int, Position]) -> dict[int, Position]:
        """Return the positions that lie beyond the end of a partition that went back, moved back."""
        return {
            partition: position.moved_to(min(end, position.offset))
            for partition, end in self.rewind_to.items()
            if (position := positions.get(partition)) and position.read_up_to > end
        }

    def count_losses(self, starts: Offsets, asked_at: float, on_loss: OnLoss) -> None:
        """Count the unfinished events that Kafka has removed. `asked_at` is when it was asked for `starts`.

        While the group reads, the replica that has a partition counts for it.
        """
        positions = dict(self.positions) if self.is_paused or self.problem else {}
        for partition, place in list(self.lost_places.items()):
            if place.at < asked_at:
                positions[partition] = self.lost_places.pop(partition).position
                if starts.get(partition, 0) <= place.position.offset:
                    on_loss(None, f"Kafka cut partition {partition} short of where {self.name} had got to")
        events = 0
        for partition, position in positions.items():
            counted = self._counted_up_to.get(partition, 0)
            if (start := starts.get(partition, 0)) > counted:
                ruled_out = self.watch.ruled_out_in(partition)
                events += position.removed_before(start, ruled_out)
                events -= position.removed_before(counted, ruled_out)
                self._counted_up_to[partition] = start
        if events:
            on_loss(events, f"Kafka's retention removed events before {self.name} finished them")

    def unanswered(self) -> None:
        """Note that Kafka did not tell the group's offsets. The next `learn` ends that."""
        self._unanswered_since = self._unanswered_since or monotonic()

    def why_it_cannot_read(self, kafka_up_since: float, shared_problem: str | None) -> str | None:
        if (
            problem := self.problem
            or self.assignment.problem
            or (shared_problem if self.is_resting else None)
        ):
            return f"{problem}."
        if self.is_out_of_memory:
            return (
                "So many of its events wait that it reads no new ones until some finish. "
                "Repair the subscriber, or set retry or a deadLetterSink."
            )
        since = self._unanswered_since
        if since and monotonic() - max(since, kafka_up_since) > _SILENCE_WORTH_TELLING_SECONDS:
            return (
                f"The coordinator of the group {self.name} does not respond. Check Kafka's topic "
                "__consumer_offsets, and whether another member holds up a rebalance."
            )
        return None
