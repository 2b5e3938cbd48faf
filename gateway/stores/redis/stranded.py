"""The backlogs of removed triggers on Redis, which are the pending entries of their groups."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence

from gateway.bounds.clock import Clock
from gateway.stores import records
from gateway.stores.redis.client import StreamOrGroupGone, translated
from gateway.stores.redis.entries import EntryId, id_text, parse_id, record_of
from gateway.stores.redis.removals import SETTLING_SECONDS
from gateway.stores.redis.stream import MOST_AT_ONCE, PAGE_BYTES, Stream
from gateway.stores.store import NextEntryTooLarge
from gateway.stores.usage import RemovedTrigger


class RedisStranded:
    """Lists and removes the events of those backlogs. An id is `ENTRY_ID/GROUP`."""

    def __init__(
        self, stream: Stream, clock: Clock, on_acknowledged: Callable[[Iterable[EntryId]], None]
    ) -> None:
        self.removed: Mapping[str, RemovedTrigger] = {}
        """By group, as of the last survey."""
        self._stream = stream
        self._clock = clock
        self._on_acknowledged = on_acknowledged

    async def page(self, after: str | None) -> list[tuple[str, records.Parked]]:
        last_id, _, last_group = (after or "").partition("/")
        for group, removed in sorted(self._settled().items()):
            if group < last_group:
                continue
            start = id_text(parse_id(last_id) + 1 if group == last_group else 0)
            try:
                with translated():
                    listed = await self._stream.redis.xpending_range(
                        self._stream.key, group, start, "+", MOST_AT_ONCE
                    )
            except StreamOrGroupGone:
                # It was dropped after the last survey.
                continue
            if listed:
                found = await self._fetch([each["message_id"] for each in listed])
                removed_at = removed.removed_at + self._clock.wall_ahead()
                return [
                    (
                        f"{entry_id.decode()}/{group}",
                        records.Parked(removed.trigger, records.STRANDED_REASON, removed_at, record),
                    )
                    for entry_id, record in found
                ]
        return []

    async def remove(self, ids: Sequence[str]) -> None:
        by_group = defaultdict(list)
        for text in ids:
            entry_id, _, group = text.partition("/")
            by_group[group].append(entry_id.encode())
        for group in by_group.keys() & self._settled().keys():
            with translated():
                await self._stream.redis.xack(self._stream.key, group, *by_group[group])
            self._on_acknowledged(map(parse_id, by_group[group]))

    def _settled(self) -> dict[str, RemovedTrigger]:
        now = self._clock.steady()
        return {
            group: each for group, each in self.removed.items() if now - each.removed_at >= SETTLING_SECONDS
        }

    async def _fetch(self, ids: Sequence[bytes]) -> list[tuple[bytes, bytes]]:
        size = PAGE_BYTES
        while True:
            try:
                return [
                    (entry_id, record_of(fields)) for entry_id, fields in await self._stream.fetch(ids, size)
                ]
            except NextEntryTooLarge as error:
                size = error.size
