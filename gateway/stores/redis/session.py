"""This instance as a consumer of the stream: its server, its claims, and the consumers that are gone."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from itertools import takewhile
from typing import Any

from gateway.bounds.clock import Clock
from gateway.http.sinks.networks import Network
from gateway.stores.errors import NotPermitted
from gateway.stores.redis import pending
from gateway.stores.redis.client import RedisClient, translated
from gateway.stores.redis.config import RedisConfig
from gateway.stores.redis.durability import Durability
from gateway.stores.redis.entries import EPOCHS, FIELD, EntryId, parse_id, position_of, record_of, time_of
from gateway.stores.redis.stream import RawEntry, Stream
from gateway.stores.redis.survey import GroupState, Survey
from gateway.stores.store import Entry, OnLoss, count_that_fits

Pending = dict[str, Any]
"""A pending entry as XPENDING gives it."""

_WRITES_REMEMBERED = 4096
_SHOW_MILLISECONDS = 30_000
_WATCH_SECONDS = 120
# A longer pause between surveys is an outage, in which a live replica could not show itself either.
_LONGEST_ROUND_SECONDS = 5
_IDLE_TIMEOUTS = 4
_MOST_DELETED_AT_ONCE = 1000
_AFTER_EVERY_ID = f"{2**63}-0"


class Session:
    """Runs commands on one server at a time, and claims pending entries under this instance's name.

    An id is only true of its own server: a new primary whose clock is behind may give it to another event.
    So each new server, and each rollback, begins a new `epoch`, which is part of every position. Nothing is
    written for a position of an earlier epoch. Its event comes again, if the server has it unfinished.
    """

    def __init__(
        self,
        config: RedisConfig,
        denied: Sequence[Network],
        name: str,
        clock: Clock,
        on_loss: OnLoss,
        on_new: Callable[[], None],
    ) -> None:
        """`on_new` is called when an epoch begins."""
        self.client = client = RedisClient(config, denied)
        self.redis = client.redis
        self.stream = Stream(client.redis, config.stream)
        self.durability = Durability(client, config, config.stream, clock)
        self.consumer = pending.CONSUMER_PREFIX + name.encode()
        self.timeout = int(config.processing_timeout * 1000)
        """After this many milliseconds with no renewal, another replica takes a claim over."""
        self.epoch = 0
        self.last_id: EntryId = 0
        """The highest id that this instance has written or surveyed."""
        self.writing = asyncio.Lock()
        """Held while what is pending in Redis and what this instance knows of it may differ."""
        self._adds_tracking_ids = config.tracking_id
        self._on_loss = on_loss
        self._on_new = on_new
        self._server: str | None = None
        # The hashes of the records that this instance wrote lately, and before that.
        self._written: tuple[set[int], set[int]] = set(), set()

    @asynccontextmanager
    async def one_server(self, *, checks_replicas: bool = False) -> AsyncIterator[int]:
        """Give the server's epoch, and make commands inside fail on any other. Raises StoreError."""
        async with self.durability.one_server(checks_replicas=checks_replicas) as server:
            if self._server not in (None, server):
                self.begin_an_epoch()
            self._server = server
            yield self.epoch

    def begin_an_epoch(self) -> None:
        self.epoch = (self.epoch + 1) % EPOCHS
        self._on_new()

    def note_id(self, entry_id: EntryId) -> None:
        self.last_id = max(self.last_id, entry_id)

    def will_write(self, records: Sequence[bytes]) -> None:
        """Remember records, so that they need no validation when they are read back."""
        self.stream.note_sizes(map(len, records))
        if len(self._written[0]) >= _WRITES_REMEMBERED:
            self._written = set(), self._written[0]
        self._written[0].update(map(hash, records))

    def entry_of(self, raw: RawEntry, epoch: int, group: str | None = None) -> Entry:
        text, fields = raw
        entry_id, digest = parse_id(text), hash(record := fields.get(FIELD, b""))
        is_ours = digest in self._written[0] or digest in self._written[1]
        return Entry(
            position_of(entry_id, epoch),
            record if is_ours else record_of(fields),
            time_of(entry_id),
            is_ours,
            group,
            extensions={"triggermeshbackendid": text.decode()} if self._adds_tracking_ids else None,
        )

    async def fetch(self, group: str, listed: Sequence[Pending], size: int) -> tuple[list[RawEntry], int]:
        """Read as many of these pending entries as fit, and say how many those were. Some may be gone.

        Raises NextEntryTooLarge.
        """
        ids = [each["message_id"] for each in listed]
        # As far as their sizes are known, which those of TriggerMesh's entries are not.
        sizes = (pending.size_in(each["times_delivered"]) for each in listed)
        fitting = count_that_fits(takewhile(bool, sizes), size)
        found = await self.stream.fetch(ids[:fitting] if fitting else ids, size, should_fit=bool(fitting))
        if gone := [entry_id for entry_id, fields in found if not fields]:
            # Only what is still pending counts. Another replica may have finished and trimmed the rest.
            self.report_trimmed(group, await self.redis.xack(self.stream.key, group, *gone))
        return [each for each in found if each[1]], len(found)

    async def claim(
        self, group: str, listed: Sequence[Pending], least_idle: int, size: int
    ) -> tuple[list[RawEntry], int]:
        """Like `fetch`, and claim them. Another replica that was first has reset the idle time."""
        found, tried = await self.fetch(group, listed, size)
        # Last, since entries that were claimed and then not returned would be in flight nowhere.
        if ids := [entry_id for entry_id, _ in found]:
            won = set(
                await self.redis.xclaim(self.stream.key, group, self.consumer, least_idle, ids, justid=True)
            )
            found = [each for each in found if each[0] in won]
        return found, tried

    async def abandoned(
        self, group: str, ours: set[int], epoch: int, count: int, timeout: int
    ) -> tuple[list[Pending], int]:
        """Return a group's entries that nobody works on or waits for, and the least idle time among them.

        `ours` has the positions that this instance knows to be pending under its name. Another replica's
        count once they have been idle for `timeout` milliseconds.
        """
        key, found = (self.stream.key, group), []
        for name in {each["name"] for each in (await self.redis.xpending(*key))["consumers"]} - {
            pending.WAITING
        }:
            if name == self.consumer:
                listed = await self.redis.xpending_range(*key, "-", "+", count + len(ours), name)
                found += [
                    each for each in listed if position_of(parse_id(each["message_id"]), epoch) not in ours
                ]
            else:
                idle = timeout if name.startswith(pending.CONSUMER_PREFIX) else None
                found += await self.redis.xpending_range(*key, "-", "+", count, name, idle=idle)
        found = sorted(found, key=lambda each: parse_id(each["message_id"]))[:count]
        return found, min([timeout, *(each["time_since_delivered"] for each in found)])

    async def first_elsewhere(self, group: str, ours: Callable[[], set[int]], epoch: int) -> EntryId | None:
        """Return a group's first id that is neither waiting nor known to this instance, as `ours` tells."""
        key, firsts = (self.stream.key, group), []
        async with self.writing:
            for each in (await self.redis.xpending(*key))["consumers"]:
                if (name := each["name"]) != pending.WAITING:
                    count = each["pending"] if name == self.consumer else 1
                    listed = await self.redis.xpending_range(*key, "-", "+", count, name)
                    known = ours() if name == self.consumer else ()
                    ids = (parse_id(entry["message_id"]) for entry in listed)
                    firsts += [each for each in ids if position_of(each, epoch) not in known]
        return min(firsts, default=None)

    def report_trimmed(self, group: str, events: int) -> None:
        if events:
            self._on_loss(events, f"pending entries of {group} were trimmed by someone else")


class DeadConsumers:
    """Deletes the consumers of gateway replicas that are gone. Each pod has a new name, so they pile up.

    Deleting a consumer drops its pending entries, and no stream command deletes only an empty one. So the
    replica must surely be gone: a live one shows itself every half minute, and a dead one is watched for
    minutes.
    """

    def __init__(self, session: Session, on_loss: OnLoss) -> None:
        self._session = session
        self._on_loss = on_loss
        self._quiet: dict[bytes, tuple[int, float]] = {}
        """By name, its idle time at the last survey, and for how many seconds that has only grown."""
        self._surveyed_at = 0.0

    async def sweep(self, survey: Survey, now: float) -> None:
        session, groups_of = self._session, defaultdict[bytes, list[GroupState]](list)
        for group in survey.groups.values():
            for name in group.consumers:
                if name.startswith(pending.CONSUMER_PREFIX) and name != pending.WAITING:
                    groups_of[name].append(group)
        passed, self._surveyed_at = min(now - self._surveyed_at, _LONGEST_ROUND_SECONDS), now
        before, self._quiet, dead = self._quiet, {}, []
        for name, groups in groups_of.items():
            idle = min(group.consumers[name] for group in groups)
            if name == session.consumer:
                if idle >= min(_SHOW_MILLISECONDS, session.timeout / 4):
                    # This reads nothing, and resets the idle time.
                    await session.redis.xreadgroup(
                        groups[0].raw_name, name, {session.stream.key: _AFTER_EVERY_ID}
                    )
                continue
            was_idle, seconds = before.get(name, (idle, 0))
            self._quiet[name] = idle, seconds + passed if idle > was_idle else 0
            if self._quiet[name][1] >= _WATCH_SECONDS and idle >= _IDLE_TIMEOUTS * session.timeout:
                dead += [(group, name) for group in groups if name not in group.pending]
        if dead:
            await self._delete(dead[:_MOST_DELETED_AT_ONCE])

    async def _delete(self, dead: list[tuple[GroupState, bytes]]) -> None:
        pipeline = self._session.redis.pipeline(transaction=False)
        for group, name in dead:
            pipeline.xgroup_delconsumer(self._session.stream.key, group.raw_name, name)
        with suppress(NotPermitted), translated():
            if dropped := sum(await pipeline.execute()):
                self._on_loss(dropped, "a replica came back just as its consumer was deleted from Redis")
