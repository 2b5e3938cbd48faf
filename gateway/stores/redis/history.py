"""Reads the stream by time. A page's `next` is the id at which to go on, as one number."""

from time import monotonic

from gateway.bounds.clock import Clock
from gateway.stores.redis.client import translated
from gateway.stores.redis.entries import FIELD, id_at, id_text, parse_id, record_of, time_of
from gateway.stores.redis.stream import Stream
from gateway.stores.redis.trimming import StreamTrimmer
from gateway.stores.store import (
    HISTORY_PAGE_BYTES,
    HISTORY_PAGE_EVENTS,
    HISTORY_STEP_SECONDS,
    HistoryPage,
    HistoryQuery,
    Stored,
    number_in,
)

# A time in seconds can be rounded into the millisecond before its own.
_ROUNDING_SECONDS = 0.002


class RedisHistory:
    def __init__(self, stream: Stream, trimmer: StreamTrimmer, clock: Clock) -> None:
        # A stream of its own, so that the sizes of old entries do not change how new ones are read.
        self._stream = Stream(stream.redis, stream.key)
        self._trimmer = trimmer
        self._clock = clock

    async def page(self, query: HistoryQuery, after: str | None) -> HistoryPage:
        """Take one step of `Store.history`. Raises StoreError, or ValueError for a bad `after`."""
        first, last = id_at(query.since), id_at(query.until + _ROUNDING_SECONDS)
        if after is not None and query.newest_first:
            last = min(last, number_in(after))
        elif after is not None:
            first = max(first, number_in(after))
        events: list[Stored] = []
        size, give_up = 0, monotonic() + HISTORY_STEP_SECONDS
        while first <= last and (
            found := await self._stream.page(id_text(first), id_text(last), newest_first=query.newest_first)
        ):
            for text, fields in found:
                if FIELD in fields and query.containing not in fields[FIELD]:
                    continue
                if query.covers(time := time_of(parse_id(text))):
                    events.append(Stored(time, record_of(fields)))
                    size += len(events[-1].record)
            reached = parse_id(found[-1][0])
            first, last = (first, reached - 1) if query.newest_first else (reached + 1, last)
            if len(events) >= HISTORY_PAGE_EVENTS or size >= HISTORY_PAGE_BYTES or monotonic() >= give_up:
                return query.page(events, str(last if query.newest_first else first), time_of(reached))
        return query.last_page(events, self._clock.wall())

    async def begins(self) -> float | None:
        """Return the time of the first entry after the last hole."""
        with translated():
            info = await self._stream.redis.xinfo_stream(self._stream.key)
        if not info["length"]:
            return None
        # Redis 6 does not tell what was deleted.
        last_hole = max(parse_id(info.get("max-deleted-entry-id") or b"0"), self._trimmer.thinned_up_to)
        first = await self._stream.first_id_from(id_text(last_hole + 1))
        return time_of(parse_id(first)) if first else self._clock.wall()
