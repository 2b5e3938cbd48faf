"""The life of a removed trigger's group on Redis, where replicas may disagree about the triggers.

1. An instance that lacks a group's trigger marks the group. An instance that has it takes the mark off.
2. The group leaves the reader: at once if this instance ran the trigger, and else when the mark has stayed.
   The entries that it had not been served at the removal are made pending, so those are its whole backlog.
3. When the stream is crowded, the group is moved to the end, so that it keeps no later entry from trimming.
4. After seven days, the broker drops the group. A replica that still had the trigger is gone by then, or has
   taken the mark off.

The mark has wall time, since other processes read it. Each turns it into its own steady time on first sight.
"""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from time import monotonic

from gateway.broker.stores.clock import Clock
from gateway.broker.stores.redis.client import translated
from gateway.broker.stores.redis.entries import EntryId, id_at, id_text, parse_id, time_of
from gateway.broker.stores.redis.groups import Group, Survey, mark_removed
from gateway.broker.stores.redis.membership import Membership
from gateway.broker.stores.redis.stream import Stream
from gateway.broker.stores.usage import KEEP_REMOVED_SECONDS

# A replica that still has the trigger takes the mark off within this time.
SETTLING_SECONDS = 5
# Until then, every event is left for the group, unfiltered. Leaving too soon only repeats events.
_LEAVING_SECONDS = 2.5
_COLLECTING_SECONDS = 0.1
# It lacks our prefix, so a trigger that is restored takes its entries over at once.
_CONSUMER = b"stranded"


@dataclass
class _Removal:
    backlog_end: EntryId | None = None
    was_marked: bool = False
    mark: float | None = None
    since: float = math.inf
    """The mark in steady time."""
    is_collected: bool = False
    is_displaced: bool = False


class Removals:
    def __init__(self, stream: Stream, membership: Membership, clock: Clock) -> None:
        self._clock = clock
        self._membership = membership
        self._stream = stream
        self._by_group: dict[str, _Removal] = {}

    def note(self, group: str, last_id: EntryId) -> None:
        """Note that this instance has just stopped running a trigger, and the last entry that it knows of."""
        self._by_group[group] = _Removal(backlog_end=last_id + 1 if last_id else None)

    async def follow(
        self, groups: Sequence[Group], wanted: Collection[str], survey: Survey, now: float
    ) -> bool:
        """Do steps 1 and 2. Return whether someone else has taken a mark off."""
        has_other_users = False
        for name in self._by_group.keys() - {group.name for group in groups}:
            del self._by_group[name]
        removals, members = {}, self._membership.members_in(survey)
        for group in groups:
            removal = self._by_group.get(group.name)
            if group.name in wanted:
                self._by_group.pop(group.name, None)
                continue
            if removal and removal.was_marked and group.removed_at is None:
                has_other_users = True
                removal = None
            removals[group.name] = self._by_group[group.name] = removal or _Removal()
        # Redis's own clock has surely reached its last entry, whatever ours says.
        mark = max(self._clock.wall(), time_of(survey.last_id))
        for group in groups:
            removal = removals.get(group.name)
            await mark_removed(self._stream.redis, self._stream.key, group, mark if removal else None)
            if removal is None:
                continue
            removal.was_marked = True
            if group.removed_at is not None and group.removed_at != removal.mark:
                removal.mark = group.removed_at
                removal.since = min(removal.since, group.removed_at - self._clock.wall_ahead(), now)
            if group.removed_at is None:
                removal.since = min(removal.since, now)
                removal.backlog_end = removal.backlog_end or survey.last_id + 1
            elif group.name in members:
                if now - removal.since >= _LEAVING_SECONDS:
                    await self._membership.leave([members[group.name]])
            elif not removal.is_collected and now > removal.since + 1:
                # The mark has whole seconds, so going by it includes the rest of that second.
                end = removal.backlog_end or id_at(group.removed_at + 1)
                removal.is_collected = not await self._collect(group, end)
        return has_other_users

    def since(self, group: str, now: float) -> float:
        """Return the steady time of a group's removal."""
        return min(self._by_group.get(group, _Removal()).since, now)

    async def displace(self, groups: Sequence[Group], last_id: EntryId, now: float) -> list[str]:
        """Do step 3, and return the groups for which that is new."""
        names = []
        for group in groups:
            removal = self._by_group.get(group.name)
            has_settled = now - self.since(group.name, now) >= SETTLING_SECONDS
            if removal and removal.is_collected and has_settled and group.last_read < last_id:
                await self._membership.move([group], last_id)
                names += [] if removal.is_displaced else [group.name]
                removal.is_displaced = True
        return names

    async def drop(self, group: str) -> bool:
        """Do step 4 if it is safe, and return whether the group was dropped."""
        removal = self._by_group.get(group)
        # Steady time began by a wall clock that may have been ahead, and been put right since.
        if not (
            removal
            and removal.is_collected
            and self._clock.wall() - (removal.mark or 0) > KEEP_REMOVED_SECONDS
        ):
            return False
        with translated():
            return bool(
                await self._stream.redis.xgroup_destroy(
                    self._stream.key, group.encode(errors="surrogateescape")
                )
            )

    async def _collect(self, group: Group, end: EntryId) -> bool:
        """Make pending what the group has not read before `end`. Return whether there was any."""
        give_up = monotonic() + _COLLECTING_SECONDS
        start = group.last_read + 1
        stream = self._stream
        while start < end and monotonic() < give_up:
            found = await stream.page(id_text(start), id_text(end - 1))
            if not found:
                break
            with translated():
                await stream.redis.xreadgroup(group.raw_name, _CONSUMER, {stream.key: ">"}, len(found))
            start = parse_id(found[-1][0]) + 1
        return start > group.last_read + 1
