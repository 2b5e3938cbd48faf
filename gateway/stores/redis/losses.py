"""Notices that a stream has lost entries which were acknowledged, and has them counted.

A stream's *end* is the number of entries that it has ever had. It goes back with a restart from an old
snapshot, a failover to a replica that was behind, and a deletion. XADD does not tell it, so the end after a
write is worked out from the latest look at the stream. That can be too low, but never too high.
"""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from gateway.stores.data_dir import file_name_for
from gateway.stores.high_water import HighWaterMark
from gateway.stores.redis.client import StreamOrGroupGone, translated
from gateway.stores.redis.config import RedisConfig
from gateway.stores.redis.durability import Durability
from gateway.stores.redis.stream import Stream
from gateway.stores.store import WHOLE_LOG, OnLoss

# Redis 6 keeps no such number, so the last id stands in, and a rollback counts every unfinished event. Ends
# that are counts begin above all ids, so that an upgrade of Redis is a step forward.
_FIRST_COUNT = 1 << 62
_SEQUENCES = 1 << 20


def end_in(info: Mapping[str, Any]) -> int:
    """Read a stream's end from XINFO STREAM."""
    added = info.get("entries-added")
    return _end_at(info["last-generated-id"]) if added is None else _FIRST_COUNT + int(added)


def _end_at(entry_id: bytes) -> int:
    milliseconds, sequence = map(int, entry_id.split(b"-"))
    return min(milliseconds * _SEQUENCES + min(sequence, _SEQUENCES - 1), _FIRST_COUNT - 1)


def mark_of(config: RedisConfig, key: str, folder: Path, on_loss: OnLoss) -> HighWaterMark:
    """Open the mark of this stream on this Redis. A broker that moves elsewhere begins another."""
    place = sorted(config.addresses), config.sentinel and config.sentinel.master_name, config.database, key
    return HighWaterMark(folder / f"mark-{file_name_for(repr(place))}", on_loss)


class Moment(NamedTuple):
    """What was known before a command was sent. Its reply may be overtaken by others."""

    server: str
    resets: int
    acknowledged: int


class RollbackWatch:
    """Adds entries to one stream, and compares each look at it with what was acknowledged before."""

    def __init__(
        self, stream: Stream, durability: Durability, mark: HighWaterMark, on_rollback: Callable[[], None]
    ) -> None:
        self.added = 0
        """How many entries this instance has added."""
        self._stream = stream
        self._durability = durability
        self._mark = mark
        self._on_rollback = on_rollback
        self._server: str | None = None
        self._resets = 0
        self._acknowledged = 0
        self._seen = 0
        self._under_way = 0

    def now(self) -> Moment:
        return Moment(self._durability.server, self._resets, self._acknowledged)

    async def add(self, commands: Sequence[tuple[Any, ...]]) -> list[Any]:
        """Run these XADDs as `Durability.write` does."""
        await self._durability.check_if_due()
        if self._server != self._durability.server:
            # New entries would hide the loss from the gateway's other replicas.
            await self.look()
        before, seen, count = self.now(), self._seen, len(commands)
        self._under_way += count
        try:
            ids = await self._durability.write(commands)
        finally:
            self._under_way -= count
        if None not in ids:
            if self._still_holds(before):
                end = max(self._acknowledged, seen)
                self._acknowledged = end + count if end >= _FIRST_COUNT else max(end, _end_at(ids[-1]))
            self.added += count
            self._mark.acknowledged(WHOLE_LOG, self._acknowledged, count)
        return ids

    async def look(self) -> None:
        before = self.now()
        try:
            with translated():
                end = end_in(await self._stream.redis.xinfo_stream(self._stream.key))
        except StreamOrGroupGone:
            end = 0
        self.saw(end, before)

    def saw(self, end: int, before: Moment) -> bool:
        """Take in the stream's end, and return whether it has gone back."""
        if not self._still_holds(before):
            return False
        went_back = end < before.acknowledged
        if went_back or self._server is None or self._acknowledged < _FIRST_COUNT <= end:
            how = "has gone back to an earlier state" if end else "is gone"
            self._mark.check({WHOLE_LOG: end}, f"the stream {self._stream.key} in Redis {how}")
            self._acknowledged = end
            self._resets += 1
        # It counts as acknowledged only with the next write, since the replicas may not have it all yet.
        self._seen = end - self._under_way if end >= _FIRST_COUNT else 0
        self._server = before.server
        if went_back:
            self._on_rollback()
        return went_back

    async def measured(self, unfinished: int, added_before: int) -> None:
        """Note how many events a loss would concern. `added_before` is `added` as the measurement began."""
        await self._mark.measured(unfinished + self.added - added_before)

    def _still_holds(self, moment: Moment) -> bool:
        return (moment.server, moment.resets) == (self._durability.server, self._resets)
