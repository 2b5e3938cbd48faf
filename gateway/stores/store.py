"""The interface of a store. Every method that can fail raises StoreError, and a later call may succeed.

A store is a log of events, with a queue for each trigger. The broker reads the log, and tells the queue of
each trigger that matches an entry what became of it:

    read --> mark_in_flight --> finish, or park
      |         |      ^
      |         v      |
      +----> requeue --+ take, or scan

Whatever is in flight or not yet passed when the process dies comes again after the restart.
"""

import math
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import AbstractAsyncContextManager
from typing import NamedTuple, Protocol

from msgspec import Struct

from gateway.plan.model import Capacity, TriggerPlan
from gateway.stores.records import Parked
from gateway.stores.usage import Usage

OnLoss = Callable[[int | None, str], None]
"""Told how many events are gone, if that can be known, and why."""

OnWaiting = Callable[[int], None]
"""Told that entries from this position on may be waiting, though the trigger did not requeue them itself."""

FIRST_POSITION = 0
WHOLE_LOG = -1
"""The partition of every entry, in a store that has no partitions."""

HISTORY_PAGE_EVENTS = 1024
HISTORY_PAGE_BYTES = 2 * 1024 * 1024
"""A step through the history ends once it has found this many events or bytes."""
HISTORY_STEP_SECONDS = 0.1
MALFORMED_NEXT = "this is not the `next` of a page of this store's history"


class Failure(Struct, frozen=True, array_like=True):
    """Why an attempt failed."""

    reason: str
    status: int | None = None
    """None if there was no response."""
    body: bytes = b""
    """The start of the response's body."""


class Progress(Struct, frozen=True, array_like=True, omit_defaults=True):
    """What a store remembers about the delivery of one event to one trigger."""

    attempts: int = 0
    """Failed attempts at the subscriber or, once `last_failure` is set, at the dead-letter sink."""
    first_failed_at: float | None = None
    last_failure: Failure | None = None
    """The subscriber's last failure, set when the event goes on to the dead-letter sink."""


UNTRIED = Progress()


class Entry(Struct, gc=False):
    """One stored event, as a store hands it out."""

    position: int
    """Grows along the log. It means something only to the store that gave it, and only in this process."""
    record: bytes
    stored_at: float
    is_trusted: bool = False
    """Whether a gateway surely wrote the record. Any other is validated as a request is."""
    group: str | None = None
    """From `read`: the one trigger that it was read for. None means that it is for all."""
    due_in: float | None = None
    """For a waiting entry, the seconds until it is due, or 0. None for one from `read`."""
    progress: Progress | None = None
    """How far its delivery has got. None until a filter of the trigger has matched it."""
    partition: int = WHOLE_LOG
    """Order holds only within a partition."""
    extensions: dict[str, str] | None = None
    """Extension attributes to add to the event when it is delivered."""


class Stored(NamedTuple):
    """An event in the log, finished or not."""

    stored_at: float
    """By the wall clock, in whole microseconds, so that it can be printed and asked for again."""
    record: bytes


class HistoryPage(NamedTuple):
    """The result of one step through the log."""

    events: list[Stored]
    """May be empty though more steps follow."""
    next: str | None
    """Where the next step goes on, or None at the end."""
    reached: float
    """The query has been answered for all times before this. With `newest_first`, for all from this on."""


class HistoryQuery(NamedTuple):
    """Selects the events with `since <= stored_at < until`."""

    since: float = 0
    until: float = math.inf
    newest_first: bool = False
    containing: bytes = b""
    """A hint: a run of plain ASCII from an attribute. A store may leave out the records that lack it."""

    def covers(self, time: float) -> bool:
        return self.since <= time < self.until

    def page(self, events: list[Stored], after: str, stopped_at: float) -> HistoryPage:
        """Return a page after which more events can follow, some of them perhaps stored at `stopped_at`."""
        reached = round(stopped_at + 1e-6, 6) if self.newest_first else stopped_at
        return HistoryPage(events, after, max(self.since, min(reached, self.until)))

    def last_page(self, events: list[Stored], now: float) -> HistoryPage:
        return HistoryPage(events, None, self.since if self.newest_first else min(self.until, now))


def number_in(after: str) -> int:
    """Read a number that a store wrote into `HistoryPage.next`. Raises ValueError."""
    if not (after.isascii() and after.isdecimal()):
        raise ValueError(MALFORMED_NEXT)
    return int(after)


class NextEntryTooLarge(Exception):
    """A read would have brought more bytes than it was allowed. Ask again with room for `size`."""

    def __init__(self, size: int) -> None:
        super().__init__(size)
        self.size = size


def count_that_fits(sizes: Iterable[int], room: int) -> int:
    """Count the leading records that fit in these bytes. Raises NextEntryTooLarge if the first does not."""
    count = 0
    for size in sizes:
        if size > room and not count:
            raise NextEntryTooLarge(size)
        if (room := room - size) < 0:
            break
        count += 1
    return count


class TriggerQueue(Protocol):
    """The unfinished events of one trigger. Each is in flight, or waits in the store until it is due."""

    def open(self) -> AbstractAsyncContextManager[None]:
        """Be in use for the length of the block. Outside it, only `covers` and `requeue` may be called."""

    def covers(self, entry: Entry, /) -> bool:
        """Whether the entry lies in the part of the log that is this trigger's."""

    async def take(self, count: int, size: int) -> tuple[list[Entry], float]:
        """Return waiting entries that are due, and the seconds until it is worth asking again.

        The caller marks, finishes, requeues or parks each of them. Raises NextEntryTooLarge.
        """

    async def scan(self, start: int, count: int, size: int) -> tuple[list[Entry], bool]:
        """Return the waiting entries from a position on, due or not, and whether they are all that follow.

        They are in the order of the log. For a trigger that keeps order, they stop before any place where an
        entry could still turn up. Each goes on waiting unless the caller marks, finishes or parks it. Raises
        NextEntryTooLarge.
        """

    def mark_in_flight(self, entry: Entry, /) -> None:
        """Note that the trigger matches this entry, and has it in memory."""

    def finish(self, entry: Entry, /) -> None:
        """Forget an entry that was in flight or waiting: it was delivered, or does not match."""

    def requeue(self, entry: Entry, progress: Progress | None, seconds: float, /) -> None:
        """Let the entry wait in the store for this long."""

    async def park(self, entry: Entry, reason: str, /) -> None:
        """Set the entry aside for an operator. If this fails, nothing has changed."""

    def is_ours(self, entry: Entry, /) -> bool:
        """False once an entry in flight will come again by another way, as after a rebalance or failover."""

    async def restart_attempts(self) -> None:
        """Make every waiting entry due now, with no attempts counted."""


class ParkedList(Protocol):
    """Events that wait for an operator."""

    async def page(self, after: str | None) -> list[tuple[str, Parked]]:
        """Return some events with their ids, oldest first. Empty at the end."""

    async def remove(self, ids: Sequence[str]) -> None: ...


class Store(Protocol):
    """One broker's events."""

    @property
    def parked(self) -> ParkedList: ...

    @property
    def stranded(self) -> ParkedList:
        """The backlogs of removed triggers."""

    @property
    def end(self) -> int:
        """The position after the entries stored by now. Kafka, which tracks edits itself, gives 0."""

    def configure(self, capacity: Capacity, triggers: Sequence[TriggerPlan]) -> None:
        """Set the cap and the triggers. Every other trigger that the store knows becomes a removed one.

        No later append or read succeeds before each of these triggers has a position.
        """

    def queue(self, trigger: TriggerPlan, on_waiting: OnWaiting) -> TriggerQueue:
        """Return a trigger's queue. Open it only after the trigger's previous queue has been left."""

    def append(
        self, records: Sequence[bytes], *, is_reply: bool = False, is_history: bool = True
    ) -> Awaitable[None]:
        """Add the records to the log, and return once the store has them all. The caller enforces the cap.

        A reply lets a delivery finish, so it may use room that the store holds in reserve. A replay's
        copies are no history, so a store may remove them as soon as they are finished.
        """

    async def read(self, size: int) -> list[Entry]:
        """Wait until there may be new entries, and return up to `size` bytes of them, or none.

        Those that the caller does not pass come again. After a call to `configure`, it must pass no more of
        them. Raises NextEntryTooLarge, and the next call then does not wait.
        """

    def passed(self, entry: Entry, /) -> None:
        """Move past an entry from `read`. Each trigger that wants it has marked or requeued it by now."""

    async def history(self, query: HistoryQuery, after: str | None) -> HistoryPage:
        """Take one short step through the events that the query selects, and that are still in the log.

        They come in the order of time, and each partition's in its own order. `after` is the `next` of the
        step before. Raises ValueError if that is malformed.
        """

    async def history_begins(self) -> float | None:
        """Return the time from which no event is missing from the log, or None if the log is empty.

        Unfinished and parked events outlive their neighbours, so `history` may have some from before it.
        """

    async def maintain(self) -> Usage:
        """Trim finished events, and measure the others. It is called every second, and sooner at the cap."""

    async def drop_backlog(self, group: str) -> bool:
        """Forget a removed trigger and its backlog. Return False if it is, or may still be, in use."""

    async def close(self) -> None: ...
