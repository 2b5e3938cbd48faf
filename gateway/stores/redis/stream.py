"""Reads the entries of a stream within a limit on their bytes, and labels its groups."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from gateway.stores.redis.client import translated
from gateway.stores.redis.connection import ReplyTooLarge, replies_limited_to
from gateway.stores.size_estimate import TypicalSize
from gateway.stores.store import NextEntryTooLarge

Fields = dict[bytes, bytes]
RawEntry = tuple[bytes, Fields]

MOST_AT_ONCE = 256
PAGE_BYTES = 2 * 1024 * 1024
# The ids, field names and framing around the records.
_ENTRY_OVERHEAD_BYTES = 128
_LARGEST_ENTRY_BYTES = 1024 * 1024 * 1024


class Stream:
    """One stream on the server.

    It guesses how many entries fit from the sizes seen so far. A reply that is too large corrects the guess.
    """

    def __init__(self, redis: Any, key: str) -> None:
        self.redis = redis
        self.key = key
        self.typical_size = TypicalSize()
        """Of the records that this instance has written."""
        self.largest = 0
        """The size of the largest record that this instance has lately written or read."""
        self._mean_size = 4096.0

    def note_sizes(self, sizes: Iterable[int]) -> None:
        self.largest = max(self.largest, *sizes)

    def fade_largest(self) -> int:
        """Return `largest` and halve it, so that one large record is soon forgotten."""
        largest, self.largest = self.largest, self.largest // 2
        return largest

    def count_for(self, size: int) -> int:
        """Guess how many entries fit in these bytes."""
        return max(1, min(MOST_AT_ONCE, int(size / (max(self._mean_size, self.typical_size.mean) * 1.5))))

    async def limited(
        self, read: Callable[[], Awaitable[list[RawEntry]]], count: int, size: int
    ) -> list[RawEntry]:
        """Run one read of `count` entries. Raises ReplyTooLarge, or NextEntryTooLarge if it was for one."""
        try:
            with replies_limited_to(size + _overhead(count)), translated():
                found = await read()
        except ReplyTooLarge:
            if count == 1:
                raise NextEntryTooLarge(max(size * 2, self.largest)) from None
            self._mean_size = max(self._mean_size, size * 8 / count)
            raise
        if sizes := [sum(map(len, fields.values())) for _, fields in found]:
            self._mean_size = sum(sizes) / len(sizes) + _ENTRY_OVERHEAD_BYTES
            self.note_sizes(sizes)
        return found

    async def fetch(self, ids: Sequence[bytes], size: int, *, should_fit: bool = False) -> list[RawEntry]:
        """Return the first of these entries that fit. One that is gone has no fields.

        Raises NextEntryTooLarge.
        """
        if not ids:
            return []
        if should_fit:
            # An entry of TriggerMesh's is larger than the record that was made from it.
            with suppress(ReplyTooLarge), replies_limited_to(2 * size + _overhead(len(ids))), translated():
                return await self._each_of(ids)
        return await self._shrinking(lambda count: self._each_of(ids[:count]), len(ids), size)

    async def first_of(self, start: bytes, end: bytes, size: int) -> list[RawEntry]:
        """Return the first entries of a range that fit. Raises NextEntryTooLarge."""
        return await self._shrinking(partial(self.redis.xrange, self.key, start, end), MOST_AT_ONCE, size)

    async def page(self, start: bytes, end: bytes, *, newest_first: bool = False) -> list[RawEntry]:
        """Return the first or the last entries of a range: a few MiB of them, or one of any size."""
        if newest_first:
            read = partial(self.redis.xrevrange, self.key, end, start)
        else:
            read = partial(self.redis.xrange, self.key, start, end)
        try:
            return await self._shrinking(read, MOST_AT_ONCE, PAGE_BYTES)
        except NextEntryTooLarge:
            return await self.limited(partial(read, 1), 1, _LARGEST_ENTRY_BYTES)

    async def first_id_from(self, start: bytes) -> bytes | None:
        """Return the id of the first entry from `start` on, if there is one."""
        found = await self.limited(
            partial(self.redis.xrange, self.key, start, b"+", 1), 1, _LARGEST_ENTRY_BYTES
        )
        return found[0][0] if found else None

    async def add_labels(self, group: bytes, labels: Iterable[bytes]) -> None:
        """Store texts in a group, as the names of consumers. The Redis user may have no other key."""
        pipeline = self.redis.pipeline(transaction=False)
        for label in labels:
            # This reads nothing and creates the consumer. XGROUP CREATECONSUMER is refused over maxmemory.
            pipeline.xreadgroup(group, label, {self.key: "0"}, noack=True)
        await pipeline.execute()

    async def _each_of(self, ids: Sequence[bytes]) -> list[RawEntry]:
        pipeline = self.redis.pipeline(transaction=False)
        for entry_id in ids:
            pipeline.xrange(self.key, entry_id, entry_id)
        replies = await pipeline.execute()
        return [found[0] if found else (each, {}) for each, found in zip(ids, replies, strict=True)]

    async def _shrinking(
        self, read: Callable[[int], Awaitable[list[RawEntry]]], count: int, size: int
    ) -> list[RawEntry]:
        if self._mean_size > size + _ENTRY_OVERHEAD_BYTES:
            # Trying anyway would most likely cost a connection.
            raise NextEntryTooLarge(int(self._mean_size))
        while True:
            count = min(count, self.count_for(size))
            try:
                return await self.limited(partial(read, count), count, size)
            except ReplyTooLarge:
                count = max(count // 4, 1)


def _overhead(entries: int) -> int:
    return (entries + 8) * _ENTRY_OVERHEAD_BYTES
