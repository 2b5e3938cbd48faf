"""Parked events on Redis, in a second stream."""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from time import monotonic
from typing import Any

from gateway.stores import records
from gateway.stores.errors import NotPermitted, StoreFull
from gateway.stores.high_water import HighWaterMark
from gateway.stores.redis.client import retried_after_a_failover, translated
from gateway.stores.redis.durability import Durability, ReplicaBehind
from gateway.stores.redis.entries import FIELD, fields_for, id_text, is_intact, parse_id
from gateway.stores.redis.losses import RollbackWatch
from gateway.stores.redis.stream import Fields, Stream
from gateway.stores.usage import Amount

_COUNTING_SECONDS = 0.1
# Each write that waits for a missing replica keeps opening connections to look for a new primary.
_WRITES_AT_ONCE = 8


class RedisParked:
    """The stream of parked events. Totals need a read of every entry, so `measure` goes in steps."""

    def __init__(self, redis: Any, key: str, durability: Durability, mark: HighWaterMark) -> None:
        self.most_bytes = 2**62
        """Each trigger parks a copy of its own, so one event could otherwise take any amount of room."""
        self._stream = Stream(redis, key)
        self._rollbacks = RollbackWatch(self._stream, durability, mark, lambda: None)
        self._at_last_check: tuple[int, int] | None = None
        self._writing = asyncio.Semaphore(_WRITES_AT_ONCE)
        self._counted: dict[str, Amount] = {}
        self._shown = self._counted
        self._counted_up_to: str | None = None
        self._size = 0
        # By id, the trigger and size of each event on the last page, which is where removals come from.
        self._last_page: dict[str, tuple[str, int]] = {}

    async def add(self, parked: records.Parked) -> None:
        """Return once no failover can lose the copy, since the caller then finishes the event."""
        if self._size + len(parked.record) > self.most_bytes:
            raise StoreFull("parked events take several times the cap; replay or drop them")
        self._size += len(parked.record)
        key = self._stream.key
        try:
            async with self._writing:
                command = "XADD", key, b"*", *fields_for(records.pack_parked(parked))
                await retried_after_a_failover(partial(self._rollbacks.add, [command]))
        except NotPermitted:
            raise NotPermitted(f"the Redis user may not write {key}; add ~{key} to its ACL") from None
        except ReplicaBehind as error:
            # The event stays unfinished, and each further try would leave one more copy.
            await self.remove(error.replies)
            raise

    async def page(self, after: str | None) -> list[tuple[str, records.Parked]]:
        try:
            found = await self._stream.page(id_text(parse_id(after) + 1 if after else 0), b"+")
        except NotPermitted:
            return []  # Under a one-key ACL, nothing can have been parked.
        page = [(entry_id.decode(), _parked_in(fields)) for entry_id, fields in found]
        self._last_page = {entry_id: (each.trigger, len(each.record)) for entry_id, each in page}
        return page

    async def remove(self, ids: Sequence[str]) -> None:
        """Delete these events. Where their sizes are known, that needs no new count of all the others."""
        known = {entry_id: self._last_page[entry_id] for entry_id in self._last_page.keys() & ids}
        with translated():
            removed = await self._stream.redis.xdel(self._stream.key, *ids)
        for entry_id, (trigger, size) in known.items() if removed == len(known) else ():
            if self._shown is not self._counted:
                _subtract(self._shown, trigger, size)
            if self._counted_up_to and parse_id(entry_id) <= parse_id(self._counted_up_to):
                _subtract(self._counted, trigger, size)

    async def measure(self) -> Mapping[str, Amount]:
        """Return the parked events by trigger. While a long count is under way, the last one stands."""
        length = await self.save_the_mark()
        give_up = monotonic() + _COUNTING_SECONDS
        while monotonic() < give_up:
            if not length:
                self._shown = self._counted = {}
                self._counted_up_to = None
                break
            if await self._count_a_page():
                continue
            if (length := await self._length()) >= _events_in(self._counted):
                self._shown = self._counted
                break
            # Some were removed, and it is not known whose.
            self._counted = {}
            self._counted_up_to = None
        self._size = sum(amount.size for amount in self._shown.values())
        return dict(self._shown)

    async def save_the_mark(self) -> int:
        """Count the parked events that a rollback took, and return how many there are now."""
        added, length = self._rollbacks.added, await self._length()
        # A check reads two whole entries, so a stream that seems unchanged gets none.
        if (length, added) != self._at_last_check:
            with suppress(NotPermitted):
                await self._rollbacks.check()
            self._at_last_check = length, added
        await self._rollbacks.save_mark(length, added)
        return length

    async def _count_a_page(self) -> bool:
        page = await self.page(self._counted_up_to)
        for self._counted_up_to, parked in page:
            before = self._counted.get(parked.trigger, Amount())
            self._counted[parked.trigger] = before + Amount(1, len(parked.record))
        return bool(page)

    async def _length(self) -> int:
        try:
            with translated():
                return int(await self._stream.redis.xlen(self._stream.key))
        except NotPermitted:
            return 0  # Under a one-key ACL, nothing can have been parked.


def _parked_in(fields: Fields) -> records.Parked:
    parked = records.unpack_parked(fields.get(FIELD, b""))
    if is_intact(fields):
        return parked
    return records.Parked(parked.trigger, parked.reason, parked.parked_at, records.damaged(parked.record))


def _subtract(counts: dict[str, Amount], trigger: str, size: int) -> None:
    if (left := counts.pop(trigger, Amount()) - Amount(1, size)).events > 0:
        counts[trigger] = left


def _events_in(counts: Mapping[str, Amount]) -> int:
    return sum(amount.events for amount in counts.values())
