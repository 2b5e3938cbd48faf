"""Turns surveys of a stream into the usage of its store."""

from collections.abc import Collection, Mapping, Sequence

from gateway.stores.redis import pending
from gateway.stores.redis.entries import time_of
from gateway.stores.redis.stream import Stream
from gateway.stores.redis.survey import GroupState, Survey
from gateway.stores.size_estimate import BacklogSize
from gateway.stores.usage import Amount, Backlog

# What Redis takes for each trigger that has an entry pending.
_PENDING_ENTRY_BYTES = 100
_SAMPLED = 256


class HeldSize:
    """The number and bytes of one group's pending entries."""

    def __init__(self) -> None:
        self.amount = Amount()

    def add(self, events: int, size: int) -> None:
        self.amount = Amount(max(self.amount.events + events, 0), max(self.amount.size + size, 0))

    def correct(self, events: int, sample: Sequence[int]) -> None:
        """Fit the tally to the true count, which other replicas or an earlier run have changed.

        `sample` has the sizes of the first entries.
        """
        tally = self.amount
        if len(sample) < _SAMPLED:
            self.amount = Amount(len(sample), sum(sample))
        elif abs(events - tally.events) <= _SAMPLED and tally.events:
            # The count is a moment older than the tally. Going by it would blur the sizes that are known.
            return
        elif events < tally.events:
            self.amount = Amount(events, tally.size * events // tally.events)
        else:
            self.add(events - tally.events, (events - tally.events) * sum(sample) // len(sample))


class Meter:
    """Measures backlogs. Redis counts the events, and sizes come from our own writes and from samples."""

    def __init__(self, stream: Stream) -> None:
        self.unread = BacklogSize(stream.typical_size)
        self.stored = BacklogSize(stream.typical_size)
        """The whole stream, finished entries included."""
        self._stream = stream
        self._sizes: dict[str, HeldSize] = {}
        self._caught_up_at: dict[str, float] = {}

    def appended(self, events: int, size: int) -> None:
        self._stream.typical_size.saw(events, size)
        self.unread.saw(events, size)
        self.stored.saw(events, size)

    def size_of(self, group: str) -> HeldSize:
        return self._sizes.setdefault(group, HeldSize())

    def keep_only(self, groups: Collection[str]) -> None:
        self._sizes = {name: size for name, size in self._sizes.items() if name in groups}
        self._caught_up_at = {name: time for name, time in self._caught_up_at.items() if name in groups}

    def unfiltered(
        self, survey: Survey, reader: GroupState | None, wanted: Collection[str], now: float
    ) -> dict[str, Backlog]:
        """Describe, by wanted group, the entries that its trigger's filter has yet to see."""
        of_reader = Backlog()
        if reader:
            of_reader = self._unread_of(reader, survey, now)
            oldest = time_of(reader.first_pending) if reader.first_pending else of_reader.oldest
            of_reader = Backlog(of_reader.events + sum(reader.pending.values()), oldest)
        return dict.fromkeys(wanted, of_reader) | {
            name: self._unread_of(survey.groups[name], survey, now) for name in survey.gaps.keys() & wanted
        }

    async def backlog(self, group: GroupState, unread: Backlog) -> Backlog:
        """Describe a group's pending entries, together with those that its filter has yet to see."""
        sizes, events = self.size_of(group.name), sum(group.pending.values())
        if not events:
            sizes.amount = Amount()
        elif events != sizes.amount.events or not sizes.amount.size:
            stream, typical = self._stream, int(self._stream.typical_size.mean)
            listed = await stream.redis.xpending_range(stream.key, group.raw_name, "-", "+", _SAMPLED)
            sizes.correct(
                events, [pending.likely_size_in(each["times_delivered"]) or typical for each in listed]
            )
        oldest = time_of(group.first_pending) if group.first_pending else unread.oldest
        return Backlog(events + unread.events, oldest, sizes.amount)

    def _unread_of(self, group: GroupState, survey: Survey, now: float) -> Backlog:
        """Describe what a group has yet to read."""
        if not group.unread:
            self._caught_up_at[group.name] = now
            return Backlog()
        # The first unread entry is no older than these. Asking for it would bring its whole record.
        after = time_of(max(group.last_read, survey.first_id))
        return Backlog(group.unread, max(after, self._caught_up_at.get(group.name, 0)))


def most_unfinished(survey: Survey, reader: str, prefix: str) -> int:
    """Return a number that the broker's unfinished entries do not exceed. Triggers may share entries."""
    ours = [each for each in survey.groups.values() if each.name == reader or each.name.startswith(prefix)]
    unread = (each.unread for each in ours if each.name == reader or each.name in survey.gaps)
    return min(survey.length, sum(sum(each.pending.values()) for each in ours) + max(unread, default=0))


def distinct(backlogs: Mapping[str, Backlog], at_most: int) -> Amount:
    """Add up backlogs that may share events, of which there are `at_most` in all."""
    total = sum((backlog.held for backlog in backlogs.values()), Amount())
    largest = max(
        (backlog.held for backlog in backlogs.values()), key=lambda held: held.size, default=Amount()
    )
    events = min(total.events, max(at_most, largest.events))
    size = max(total.size * events // max(total.events, 1), largest.size)
    return Amount(events, size) + bookkeeping(backlogs)


def bookkeeping(backlogs: Mapping[str, Backlog]) -> Amount:
    """Return what Redis takes to note that these backlogs' entries are pending."""
    return Amount(0, sum(backlog.held.events for backlog in backlogs.values()) * _PENDING_ENTRY_BYTES)
