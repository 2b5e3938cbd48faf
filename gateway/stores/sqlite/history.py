"""Reads the log by time. A page's `next` is the position that divides what is done from what is left."""

from gateway.stores.sqlite.chunks import Chunks
from gateway.stores.store import (
    HISTORY_PAGE_BYTES,
    HISTORY_PAGE_EVENTS,
    HistoryPage,
    HistoryQuery,
    Stored,
)

_ROUNDING_SECONDS = 0.00001


def wall_time(stored_at: float, wall_ahead: float) -> float:
    return round(stored_at + wall_ahead, 6)


def read_page(
    chunks: Chunks, query: HistoryQuery, after: int | None, wall_ahead: float, now: float
) -> HistoryPage:
    """Take one step."""
    start = chunks.position_at(query.since - wall_ahead - _ROUNDING_SECONDS)
    end = chunks.position_at(query.until - wall_ahead + _ROUNDING_SECONDS)
    events: list[Stored] = []
    size = 0
    if after is not None:
        start, end = (start, min(end, after)) if query.newest_first else (max(start, after), end)
    if start < end:
        for chunk in chunks.between(start, end, newest_first=query.newest_first):
            time = wall_time(chunk.stored_at, wall_ahead)
            if len(events) >= HISTORY_PAGE_EVENTS or size >= HISTORY_PAGE_BYTES:
                return query.page(events, str(chunk.end if query.newest_first else chunk.first), time)
            size += chunk.size
            if query.covers(time):
                found = [Stored(time, each.record) for each in chunks.entries_of(chunk, start, end)]
                events += found[::-1] if query.newest_first else found
    return query.last_page(events, now)
