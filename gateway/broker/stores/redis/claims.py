"""The pending entries of one group that this instance has in hand."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence, Set
from time import monotonic
from typing import Any, NamedTuple

from gateway.broker.stores.progress import UNTRIED
from gateway.broker.stores.redis import pending
from gateway.broker.stores.redis.client import translated
from gateway.broker.stores.redis.entries import EntryId, parse_id
from gateway.broker.stores.redis.stream import MOST_AT_ONCE

Pending = dict[str, Any]
"""A pending entry as XPENDING gives it."""


class Written(NamedTuple):
    finished: list[bytes]
    put_back: list[bytes]
    not_pending: set[bytes]
    """The ids in `put_back` that Redis no longer had as pending."""
    released: Set[bytes] = frozenset()
    """Ids from a former server that were finished or put back. Nothing was written for them, since the
    present server may have other events under those ids."""


class Claims:
    """Collects the entries that are finished or put back, and writes them in batches."""

    def __init__(self, redis: Any, stream: str, group: str, consumer: str, timeout: float) -> None:
        """After `timeout` seconds with no renewal, another replica takes a claim over."""
        self.consumer = pending.CONSUMER_PREFIX + consumer.encode()
        self.ids: set[bytes] = set()
        """All that are pending under our name, and that this instance knows about."""
        self.checksums: dict[bytes, bytes | None] = {}
        """The checksum of each entry in hand, by id."""
        self.doubtful: set[bytes] = set()
        """Ids that were read from a former server. The present one may have given them to other events."""
        self.has_changes = asyncio.Event()
        self._redis = redis
        self._key = stream, group
        self._timeout_milliseconds = int(timeout * 1000)
        self._kept: dict[bytes, int] = {}
        self._kept_at_last_write: set[bytes] = set()
        self._finished: list[bytes] = []
        self._put_back: list[tuple[bytes, int, float]] = []
        self._writing = asyncio.Lock()

    def keep(self, entry_id: bytes, size: int) -> None:
        """Mark an entry of this size as matched, unless it is finished or put back very soon."""
        self._kept[entry_id] = size
        self.has_changes.set()

    def finish(self, entry_id: bytes) -> None:
        self._kept.pop(entry_id, None)
        self._finished.append(entry_id)
        self.has_changes.set()

    def put_back(self, entry_id: bytes, count: int, seconds: float) -> None:
        self._kept.pop(entry_id, None)
        self._put_back.append((entry_id, count, monotonic() + seconds))
        self.has_changes.set()

    async def write(self) -> Written:
        async with self._writing:
            finished, put_back = list(self._finished), list(self._put_back)
            finished_count, put_back_count = len(finished), len(put_back)
            done = [*finished, *(entry_id for entry_id, _, _ in put_back)]
            if released := self.doubtful.intersection(done):
                finished = [each for each in finished if each not in released]
                put_back = [each for each in put_back if each[0] not in released]
            still_kept = self._kept_at_last_write & self._kept.keys()
            kept = {each: pending.count_for(UNTRIED, self._kept[each]) for each in still_kept}
            now = monotonic()
            alike: dict[tuple[int, int], list[bytes]] = defaultdict(list)
            for entry_id, count, due in put_back:
                alike[count, pending.idle_for(due - now)].append(entry_id)
            pipeline = self._redis.pipeline(transaction=False)
            for (count, idle), ids in alike.items():
                pipeline.xclaim(*self._key, pending.WAITING, 0, ids, idle=idle, retrycount=count, justid=True)
            for count in set(kept.values()):
                ids = [each for each in kept if kept[each] == count]
                pipeline.xclaim(*self._key, self.consumer, 0, ids, retrycount=count, justid=True)
            if finished:
                pipeline.xack(*self._key, *finished)
            with translated():
                replies = await pipeline.execute()
            del self._finished[:finished_count], self._put_back[:put_back_count]
            self.ids.difference_update(done)
            self.doubtful.difference_update(done)
            for each in done:
                self.checksums.pop(each, None)
            for each in kept:
                self._kept.pop(each, None)
            self._kept_at_last_write = set(self._kept)
            if not (self._finished or self._put_back or self._kept):
                self.has_changes.clear()
            # XCLAIM drops a pending entry whose record is gone, and only leaves it out of its reply.
            ids = [entry_id for entry_id, _, _ in put_back]
            return Written(finished, ids, set(ids).difference(*replies[: len(alike)]), released)

    async def claim(self, ids: Sequence[bytes], least_idle: int) -> set[bytes]:
        """Claim entries, and return those that we got. Another replica's claim resets the idle time."""
        # An entry that is being put back still counts as ours, and must stop doing so before it is claimed.
        async with self._writing:
            with translated():
                won = set(await self._redis.xclaim(*self._key, self.consumer, least_idle, ids, justid=True))
            self.ids |= won
        return won

    async def restart_attempts(self, waiting: Sequence[Pending]) -> None:
        """Make these waiting entries due with no attempts, unless a replica has taken them meanwhile."""
        pipeline = self._redis.pipeline(transaction=False)
        for each in waiting:
            if (untried := pending.without_attempts(each["times_delivered"])) != each["times_delivered"]:
                pipeline.xclaim(
                    *self._key,
                    pending.WAITING,
                    each["time_since_delivered"],
                    [each["message_id"]],
                    idle=pending.DUE_IDLE_MILLISECONDS,
                    retrycount=untried,
                    justid=True,
                )
        with translated():
            await pipeline.execute()

    async def renew(self) -> None:
        async with self._writing:
            await self._set_idle(list(self.ids), 0)

    async def abandon(self) -> None:
        """Make our claims look timed out, so that another replica need not wait for that."""
        # Redis is asked for them, since a read that was cancelled may have claimed more than we know of.
        with translated():
            listed = await self._redis.xpending_range(
                *self._key, "-", "+", len(self.ids) + MOST_AT_ONCE, consumername=self.consumer
            )
        await self._set_idle([each["message_id"] for each in listed], self._timeout_milliseconds)

    async def pending_elsewhere(self) -> tuple[EntryId | None, EntryId | None]:
        """Return the first id that another replica has in hand, and the last pending id of all."""
        firsts = []
        with translated():
            summary = await self._redis.xpending(*self._key)
            for name in {each["name"] for each in summary["consumers"]} - {self.consumer, pending.WAITING}:
                listed = await self._redis.xpending_range(*self._key, "-", "+", 1, consumername=name)
                firsts += [parse_id(each["message_id"]) for each in listed]
        return min(firsts, default=None), parse_id(summary["max"]) if summary["pending"] else None

    async def abandoned(self, count: int) -> tuple[list[Pending], int]:
        """Return entries that nobody works on or waits for, with the least idle time that shows it."""
        found: list[Pending] = []
        least_idle = self._timeout_milliseconds
        async with self._writing:
            with translated():
                for each in (await self._redis.xpending(*self._key))["consumers"]:
                    name = each["name"]
                    if name == pending.WAITING:
                        continue
                    is_a_replica = name != self.consumer and name.startswith(pending.CONSUMER_PREFIX)
                    listed = await self._redis.xpending_range(
                        *self._key,
                        "-",
                        "+",
                        count + (len(self.ids) if name == self.consumer else 0),
                        consumername=name,
                        idle=self._timeout_milliseconds if is_a_replica else None,
                    )
                    found += [entry for entry in listed if entry["message_id"] not in self.ids]
        found = sorted(found, key=lambda entry: parse_id(entry["message_id"]))[:count]
        return found, min([least_idle, *(entry["time_since_delivered"] for entry in found)])

    async def _set_idle(self, ids: Sequence[bytes], milliseconds: int) -> None:
        if ids:
            with translated():
                await self._redis.xclaim(*self._key, self.consumer, 0, ids, idle=milliseconds, justid=True)
