"""Notices and counts the accepted entries that Redis has lost: in a rollback, or to another program's trim.

A stream's *end* is the number of entries that it has ever had. It goes back with a restart from an old
snapshot, a failover to a replica that was behind, and a deletion. XADD does not tell it, so the end after a
write is worked out from the last one that was read. That can be too low, but never too high.
"""

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from gateway.stores.data_dir import file_name_for, mark_file
from gateway.stores.errors import NotPermitted
from gateway.stores.high_water import HighWaterMark
from gateway.stores.redis.client import StreamOrGroupGone, translated
from gateway.stores.redis.config import RedisConfig
from gateway.stores.redis.durability import Durability
from gateway.stores.redis.stream import Stream
from gateway.stores.redis.survey import FIRST_COUNT, Survey, end_at, end_in
from gateway.stores.store import WHOLE_LOG, OnLoss


def mark_of(config: RedisConfig, key: str, folder: Path, on_loss: OnLoss) -> HighWaterMark:
    """Open the mark of this stream on this Redis. A broker that moves elsewhere begins another."""
    place = sorted(config.addresses), config.sentinel and config.sentinel.master_name, config.database, key
    return HighWaterMark(mark_file(folder, file_name_for(repr(place))), on_loss)


class Moment(NamedTuple):
    """The server and high-water mark when a command was sent. Its reply may come after later ones."""

    server: str
    resets: int
    acknowledged: int


class RollbackWatch:
    """Adds entries to one stream, and compares its end with the high-water mark of what was acknowledged."""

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
        self._surveyed_end = 0
        self._under_way = 0

    def moment(self) -> Moment:
        return Moment(self._durability.server, self._resets, self._acknowledged)

    async def add(self, commands: Sequence[tuple[Any, ...]]) -> list[Any]:
        """Run these XADDs as `Durability.write` does."""
        await self._durability.check_if_due()
        if self._server != self._durability.server:
            # New entries would hide the loss from the gateway's other replicas.
            await self.check()
        before, surveyed, count = self.moment(), self._surveyed_end, len(commands)
        self._under_way += count
        try:
            ids = await self._durability.write(commands)
        finally:
            self._under_way -= count
        if None not in ids:
            if self._still_holds(before):
                end = max(self._acknowledged, surveyed)
                self._acknowledged = end + count if end >= FIRST_COUNT else max(end, end_at(ids[-1]))
            self.added += count
            self._mark.acknowledged(WHOLE_LOG, self._acknowledged, count)
        return ids

    async def check(self) -> None:
        """Ask Redis for the stream's end, and `compare` it."""
        before = self.moment()
        try:
            with translated():
                end = end_in(await self._stream.redis.xinfo_stream(self._stream.key))
        except StreamOrGroupGone:
            end = 0
        self.compare(end, before)

    def compare(self, end: int, before: Moment) -> bool:
        """Return whether this end, read after `before`, shows a rollback. If so, count the loss."""
        if not self._still_holds(before):
            return False
        went_back = end < before.acknowledged
        if went_back or self._server is None or self._acknowledged < FIRST_COUNT <= end:
            how = "has gone back to an earlier state" if end else "is gone"
            self._mark.check({WHOLE_LOG: end}, f"the stream {self._stream.key} in Redis {how}")
            self._acknowledged = end
            self._resets += 1
        # It counts as acknowledged only with the next write, since the replicas may not have it all yet.
        self._surveyed_end = end - self._under_way if end >= FIRST_COUNT else 0
        self._server = before.server
        if went_back:
            self._on_rollback()
        return went_back

    async def save_mark(self, unfinished: int, added_before: int) -> None:
        """Save the mark with a count of unfinished events. `added_before` is `added` as that count began."""
        await self._mark.measured(unfinished + self.added - added_before)

    def _still_holds(self, moment: Moment) -> bool:
        return (moment.server, moment.resets) == (self._durability.server, self._resets)


class MissedEntries:
    """Reports the entries that someone else trimmed before a group read them.

    Redis counts the entries that each group has read, and both this check and the group's lag rest on that.
    But Redis 7.0 neither replicates the count nor logs it to the append-only file. So after a failover or a
    restart it is too low, and has to be reset. Redis then counts again from when the group next catches up.
    """

    def __init__(self, stream: Stream, on_loss: OnLoss) -> None:
        self._stream = stream
        self._on_loss = on_loss
        self._reported: dict[str, int] = {}

    def report(self, survey: Survey, wanted: Collection[str]) -> None:
        for group in survey.groups.values():
            more = group.missed - self._reported.get(group.name, 0)
            # At the first survey, a group that has read everything shows only that its count is wrong.
            is_wrong_count = group.name not in self._reported and group.last_read >= survey.last_id
            if group.name in wanted and more > 0 and not is_wrong_count:
                self._on_loss(more, f"entries were trimmed by someone else before {group.name} read them")
        self._reported = {group.name: group.missed for group in survey.groups.values()}

    @staticmethod
    def has_fallen_behind(survey: Survey, reader: str) -> bool:
        """Whether the reader's count is below that of a group behind it, whose moves Redis did log."""
        group = survey.groups.get(reader)
        if group is None or group.entries_read is None:
            return False
        behind = (each for each in survey.groups.values() if each.last_read <= group.last_read)
        return any((each.entries_read or 0) > group.entries_read for each in behind)

    async def reset_counts(self, wanted: Collection[str]) -> None:
        """Make Redis forget how many entries each of these groups has read.

        A group that reads between the two commands gets those few entries twice.
        """
        redis, key = self._stream.redis, self._stream.key
        with suppress(NotPermitted), translated():
            pipeline = redis.pipeline(transaction=False)
            for group in await redis.xinfo_groups(key):
                if group["name"].decode(errors="replace") in wanted and group.get("entries-read") is not None:
                    pipeline.xgroup_setid(key, group["name"], group["last-delivered-id"])
            await pipeline.execute()
