"""The interface of a store. Every method that can fail raises StoreError, and a later call may succeed."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, Protocol

from msgspec import Struct

from gateway.broker.stores.progress import Progress
from gateway.broker.stores.records import Parked
from gateway.broker.stores.usage import Usage
from gateway.plan.model import Capacity, TriggerPlan

OnLoss = Callable[[int | None, str], None]
"""Told how many events are gone, if that can be known, and why."""


class Entry(Struct, gc=False):
    """One stored event, as a store hands it out."""

    position: Any
    """Its place in the log, in the store's own form. In a shared log it is an integer."""
    record: bytes
    progress: Progress | None = None
    """How far its delivery has got. None until the trigger's filter has matched it."""
    lane: int = 0
    """Order matters only within a lane, such as a Kafka partition."""
    extensions: dict[str, str] | None = None
    """Extension attributes to add to the event when it is delivered."""


class NextEntryTooLarge(Exception):
    """A read would have brought more bytes than it was allowed. Ask again with room for `size`."""

    def __init__(self, size: int) -> None:
        super().__init__(size)
        self.size = size


class SharedLog(Protocol):
    """A log that is read once for all of a broker's triggers."""

    starts: Mapping[str, int]
    """By group, the first position of each trigger that begins ahead of the reader."""

    async def wait(self) -> None:
        """Return once `read` may have something."""

    async def read(self, size: int) -> list[Entry]:
        """Return the entries after the last one passed, up to `size` bytes. Raises NextEntryTooLarge.

        After a call to the store's `configure`, the rest of them must be read again before they are passed.
        """

    def passed(self, entry: Entry, /) -> None:
        """Move past the entry. Each trigger that matches it must have called `keep` or `put_back` for it."""


class TriggerQueue(Protocol):
    """The unfinished events of one trigger.

    An event is either in the trigger's hands, or waiting in the store until it is due. `read`, `take` and
    the shared log put events in its hands. `finish`, `put_back` and `park` take them out. Those still in its
    hands when the process dies come again after the restart.
    """

    async def wait(self) -> None:
        """Return once `read` may have something."""

    async def read(self, size: int) -> list[Entry]:
        """Return new entries that no shared log brings, up to `size` bytes. Raises NextEntryTooLarge."""

    async def take(self, count: int, size: int) -> tuple[list[Entry], float]:
        """Return waiting entries that are due, and the seconds until it is worth asking again.

        For an ordered trigger they come in the order of the log, and none passes one that is not yet due.
        Raises NextEntryTooLarge.
        """

    def keep(self, entry: Entry, /) -> None:
        """Note that the trigger matches this entry, and has it in memory."""

    def finish(self, entry: Entry, /) -> None:
        """Note that the trigger needs the entry no more: it was delivered, or does not match."""

    def put_back(self, entry: Entry, progress: Progress | None, seconds: float, /) -> None:
        """Let the entry wait in the store for this long."""

    async def park(self, entry: Entry, reason: str, /) -> None:
        """Set the entry aside for an operator. If this fails, it is still in the trigger's hands."""

    def is_ours(self, entry: Entry, /) -> bool:
        """False once the entry has passed to another replica."""

    async def restart_attempts(self) -> None:
        """Make every waiting entry due now, with no attempts counted."""

    async def keep_up(self) -> None:
        """Write changes to the store. It runs beside the other calls until it is cancelled."""

    async def close(self) -> None: ...


class Shelf(Protocol):
    """Events that wait for an operator."""

    async def page(self, after: str | None) -> list[tuple[str, Parked]]:
        """Return some events with their ids, oldest first. Empty at the end."""

    async def remove(self, ids: Sequence[str]) -> None: ...


class Store(Protocol):
    """One broker's log of events, with a queue for each trigger and shelves for the operator."""

    @property
    def shared_log(self) -> SharedLog | None:
        """None where each trigger reads the log for itself, through its queue."""

    @property
    def parked(self) -> Shelf: ...

    @property
    def stranded(self) -> Shelf:
        """The backlogs of removed triggers."""

    def configure(self, capacity: Capacity, triggers: Sequence[TriggerPlan]) -> None:
        """Set the cap and the triggers. Every other trigger that the store knows becomes a removed one.

        No later append succeeds before each of these triggers has a position.
        """

    def append(self, records: Sequence[bytes], *, is_reply: bool = False) -> Awaitable[None]:
        """Add the records to the log, and return once the store has them all. The caller enforces the cap.

        A reply lets a delivery finish, so it may use room that the store holds in reserve.
        """

    def queue(self, trigger: TriggerPlan, on_waiting: Callable[[], None]) -> TriggerQueue:
        """Return a trigger's queue. `on_waiting` tells of waiting entries that others may have put there.

        Until the trigger's previous queue is closed, only `put_back` may be called on the new one.
        """

    def stored_by_now(self) -> Callable[[Entry], bool]:
        """Return a predicate that is true for the entries appended before this call."""

    async def maintain(self) -> Usage:
        """Trim finished events, and measure the others. It is called every second, and sooner at the cap."""

    async def drop_backlog(self, group: str) -> bool:
        """Forget a removed trigger and its backlog. Return False if it is, or may still be, in use."""

    async def close(self) -> None: ...
