"""Notices entries that someone else trimmed before a trigger read them.

Redis counts the entries that each group has read, and both this check and the group's lag rest on that count.
But Redis 7.0 neither replicates the count nor logs it to the append-only file. So after a failover or a
restart it is too low, and has to be reset. Redis then counts again from when the group next catches up.
"""

from collections.abc import Collection
from contextlib import suppress

from gateway.stores.errors import NotPermitted
from gateway.stores.redis.client import translated
from gateway.stores.redis.stream import Stream
from gateway.stores.redis.survey import Survey
from gateway.stores.store import OnLoss


class MissedEntries:
    def __init__(self, stream: Stream, on_loss: OnLoss) -> None:
        self._stream = stream
        self._on_loss = on_loss
        self._reported: dict[str, int] = {}

    def report(self, survey: Survey, wanted: Collection[str]) -> None:
        for group in survey.groups.values():
            more = group.missed - self._reported.get(group.name, 0)
            # At the first look, a group that has read everything shows only that its count is wrong.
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
