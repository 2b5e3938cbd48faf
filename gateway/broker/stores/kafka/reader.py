"""Reads one trigger's new events from Kafka."""

import asyncio
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from time import monotonic

from gateway.broker.stores.errors import StoreError
from gateway.broker.stores.kafka.cluster import KafkaCluster
from gateway.broker.stores.kafka.consumer import BYTES_PER_TURN, IDLE_POLL_SECONDS
from gateway.broker.stores.kafka.errors import translated
from gateway.broker.stores.kafka.group import Group
from gateway.broker.stores.kafka.lookout import Lookout
from gateway.broker.stores.kafka.member import GroupMember
from gateway.broker.stores.kafka.offsets import OffsetsAccess
from gateway.broker.stores.store import Entry, OnLoss
from gateway.plan.model import TriggerPlan

_COMMIT_SECONDS = 0.2
_OTHER_POSITIONS_SECONDS = 0.5
_PAUSE_AFTER_SECONDS = 1
_FIRST_RETRY_SECONDS = 0.25
_LONGEST_RETRY_SECONDS = 4
_LONGEST_CHECK_SECONDS_WHILE_PAUSED = 60


@dataclass(frozen=True, kw_only=True)
class ReaderServices:
    """What all the readers of one store share."""

    cluster: KafkaCluster
    offsets: OffsetsAccess
    lookout: Lookout
    on_loss: OnLoss
    positions: Iterator[int]
    """Numbers the entries as they are fetched."""
    on_fetched: Callable[[str], None]
    """Told the group of a trigger that has entries to be read."""
    buffer_bytes: Callable[[], int]
    """How much each trigger may read ahead, and how much may wait for a retry."""


class KafkaReader:
    """Keeps a member in the trigger's group, but for the times when the lookout lets the trigger rest.

    A member that meets an error is replaced, and the error is the group's problem until one can read again.
    """

    def __init__(
        self, trigger: TriggerPlan, group: Group, services: ReaderServices, on_rebalance: Callable[[], None]
    ) -> None:
        """`on_rebalance` is called when the entries that were handed out stop being ours."""
        self._on_rebalance = on_rebalance
        self._trigger = trigger
        self._group = group
        self._services = services
        self._member: GroupMember | None = None
        self.fetched: deque[Entry] = deque()
        """The entries that the broker has yet to pass."""
        self.wants_entries = asyncio.Event()

    async def keep_up(self) -> None:
        await self._group.has_offsets.wait()
        if not self._trigger.ready:
            await self._follow_while_paused()
        retry_seconds = _FIRST_RETRY_SECONDS
        while True:
            await self._rest_if_quiet()
            await self._services.lookout.wait_for_a_turn(self._group.watch)
            try:
                await self._read_as_a_member()
            except StoreError as error:
                retry_seconds = retry_seconds if self._group.problem else _FIRST_RETRY_SECONDS
                self._group.problem = str(error)
            await self.close()
            if self._group.problem:
                await asyncio.sleep(retry_seconds)
                retry_seconds = min(retry_seconds * 2, _LONGEST_RETRY_SECONDS)

    async def close(self) -> None:
        member, self._member = self._member, None
        if member:
            await member.leave()

    async def _follow_while_paused(self) -> None:
        """Never join the group, so that its offsets stay. Another replica or an operator may move them."""
        group, seconds = self._group, 1
        group.problem = None
        while True:
            await asyncio.sleep(seconds)
            seconds = min(seconds * 4, _LONGEST_CHECK_SECONDS_WHILE_PAUSED)
            with suppress(StoreError):
                async with self._services.offsets.of(group.name) as offsets:
                    group.learn(await offsets.read(group.partitions))

    async def _rest_if_quiet(self) -> None:
        group = self._group
        if group.may_rest:
            group.is_resting = True
            try:
                await self._services.lookout.rest(group.watch)
            finally:
                group.is_resting = False

    async def _read_as_a_member(self) -> None:
        """Return when the trigger may rest, or needs a new member. Raises StoreError."""
        group, cluster = self._group, self._services.cluster
        await cluster.is_connected.wait()
        member = GroupMember(
            group, self.fetched, self._services.positions, self._services.on_loss, self._on_rebalance
        )
        with translated("Read", cluster.config.topic, group.name):
            await member.open(cluster.config, self._services.buffer_bytes())
            self._member = member
            committed_at = asked_at = emptied_at = monotonic()
            while cluster.is_connected.is_set():
                now = monotonic()
                if member.needs_replacing or (member.is_idle and group.may_rest):
                    return
                if not self.fetched:
                    emptied_at = now
                got_some = self._fetch(member, is_stalled=now - emptied_at > _PAUSE_AFTER_SECONDS)
                if now - committed_at > _COMMIT_SECONDS:
                    member.commit()
                    committed_at = now
                if now - asked_at > _OTHER_POSITIONS_SECONDS:
                    await member.learn_the_other_positions()
                    asked_at = monotonic()
                await self._pause(until_wanted=got_some)

    def _fetch(self, member: GroupMember, *, is_stalled: bool) -> bool:
        """Fetch more once all entries are handed out. Return whether there are any to hand out."""
        # Paused, the member can go on polling, and so stays in its group through any back-off.
        member.set_paused(is_stalled)
        if is_stalled or not self.fetched:
            member.fetch(min(self._services.buffer_bytes(), BYTES_PER_TURN))
        if self.fetched:
            self._services.on_fetched(self._group.name)
        return bool(self.fetched)

    async def _pause(self, *, until_wanted: bool) -> None:
        if not until_wanted:
            await asyncio.sleep(IDLE_POLL_SECONDS)
        elif self.fetched:
            self.wants_entries.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(IDLE_POLL_SECONDS):
                    await self.wants_entries.wait()
