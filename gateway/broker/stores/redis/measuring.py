"""Turns surveys of a stream into the usage of its store."""

from collections.abc import Collection, Mapping, Sequence

from gateway.broker.stores.redis import pending
from gateway.broker.stores.redis.groups import Group, Survey
from gateway.broker.stores.redis.stream import Stream
from gateway.broker.stores.size_estimate import BacklogSize
from gateway.broker.stores.usage import Amount, Backlog

# What Redis takes for each trigger that has an entry pending.
_PENDING_ENTRY_BYTES = 100
_SAMPLED = 256


class HeldSize:
    """The sizes of one group's pending entries: exact for those in hand, and a tally for the waiting ones."""

    def __init__(self) -> None:
        self.in_hand: dict[bytes, int] = {}
        self.waiting = Amount()

    def add(self, events: int, size: int) -> None:
        self.waiting = Amount(max(self.waiting.events + events, 0), max(self.waiting.size + size, 0))

    def correct(self, events: int, sample: Sequence[int]) -> None:
        """Fit the tally to the true count, which other replicas or an earlier run have changed.

        `sample` has the sizes of the first waiting entries.
        """
        tally = self.waiting
        if len(sample) < _SAMPLED:
            self.waiting = Amount(len(sample), sum(sample))
        elif abs(events - tally.events) <= _SAMPLED and tally.events:
            # The count is a moment older than the tally. Going by it would blur the sizes that are known.
            return
        elif events < tally.events:
            self.waiting = Amount(events, tally.size * events // tally.events)
        else:
            self.add(events - tally.events, (events - tally.events) * sum(sample) // len(sample))


class Meter:
    """Redis counts the events. Their sizes come from what this instance has seen, and from samples."""

    def __init__(self, stream: Stream, consumer: bytes) -> None:
        self.typical = stream.seen.written
        self.unread = BacklogSize(self.typical)
        self.stream = BacklogSize(self.typical)
        """The whole stream, finished entries included."""
        self._source = stream
        self._consumer = consumer
        self._sizes: dict[str, HeldSize] = {}
        self._caught_up_at: dict[str, float] = {}

    def appended(self, events: int, size: int) -> None:
        self.typical.saw(events, size)
        self.unread.saw(events, size)
        self.stream.saw(events, size)

    def size_of(self, group: str) -> HeldSize:
        return self._sizes.setdefault(group, HeldSize())

    def keep_only(self, groups: Collection[str]) -> None:
        self._sizes = {name: size for name, size in self._sizes.items() if name in groups}
        self._caught_up_at = {name: time for name, time in self._caught_up_at.items() if name in groups}

    async def backlog(self, group: Group, survey: Survey, now: float, *, is_removed: bool) -> Backlog:
        held = await self._held(group, is_removed=is_removed)
        unread = 0 if is_removed else group.unread
        oldest = None
        if group.first_pending:
            oldest = group.first_pending[0] / 1000
        elif unread:
            # The first unread entry is no older than these. Asking for it would bring its whole record.
            after = max(group.last_read, survey.first_id)[0] / 1000
            oldest = max(after, self._caught_up_at.get(group.name, 0))
        if not unread:
            self._caught_up_at[group.name] = now
        return Backlog(sum(group.pending.values()) + unread, oldest, held)

    async def _held(self, group: Group, *, is_removed: bool) -> Amount:
        """Measure the pending entries, but for those just read, which the filter may not match."""
        sizes = self.size_of(group.name)
        waiting = group.pending.get(pending.WAITING, 0)
        if not waiting:
            sizes.waiting = Amount()
        elif waiting != sizes.waiting.events:
            listed = await self._source.redis.xpending_range(
                self._source.key, group.raw_name, "-", "+", _SAMPLED, consumername=pending.WAITING
            )
            sizes.correct(waiting, [pending.likely_size_in(each["times_delivered"]) for each in listed])
        ours = 0 if is_removed else group.pending.get(self._consumer, 0)
        elsewhere = sum(group.pending.values()) - waiting - ours
        return (
            sizes.waiting
            + Amount(len(sizes.in_hand), sum(sizes.in_hand.values()))
            + Amount(elsewhere, int(elsewhere * self.typical.mean))
        )


def distinct(backlogs: Mapping[str, Backlog], at_most: int) -> Amount:
    """Add up backlogs that may share events, of which there are `at_most` in all."""
    total = sum((backlog.held for backlog in backlogs.values()), Amount())
    largest = max(
        (backlog.held for backlog in backlogs.values()), key=lambda held: held.size, default=Amount()
    )
    events = min(total.events, max(at_most, largest.events))
    size = max(total.size * events // max(total.events, 1), largest.size)
    return Amount(events, size + total.events * _PENDING_ENTRY_BYTES)
