"""The life of a removed trigger's group on Redis, where replicas may disagree about the triggers.

1. An instance that lacks a group's trigger marks the group. An instance that has it takes the mark off at its
   next survey. One that starts or restores the trigger does so before it accepts an event, because after a
   restart only the mark tells where the backlog ends.
2. The group leaves the reader: at once if this instance ran the trigger, and else when the mark has stayed.
   Then the entries that it had not been served at the removal are made pending, so those are its whole
   backlog. Until the mark has stayed, another replica may have accepted events for it, so those count too.
3. When the stream is crowded, the group is moved to the end, so that it keeps no later entry from trimming.
4. After seven days, the broker drops the group. A replica that still had the trigger is gone by then, or has
   taken the mark off.

The mark has wall time, since other processes read it. The seven days count from that time if the mark was
there when the process started, and otherwise from when it is first seen.
"""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from time import monotonic

from gateway.bounds.clock import Clock
from gateway.stores.redis.client import translated
from gateway.stores.redis.entries import EntryId, id_at, id_text, parse_id, time_of
from gateway.stores.redis.membership import Membership
from gateway.stores.redis.pending import CONSUMER_PREFIX
from gateway.stores.redis.session import Session
from gateway.stores.redis.survey import GroupState, Survey, mark_removed, unmark_removed
from gateway.stores.usage import KEEP_REMOVED_SECONDS

# A replica that still has the trigger takes the mark off within this time.
SETTLING_SECONDS = 5
# A mark has stayed once it is this old. Until then, a group that is still in the reader gets every event,
# unfiltered. If a replica that has the trigger is slower than this, it joins the group again.
_STAYING_SECONDS = 2.5
_COLLECTING_SECONDS = 0.1
# It lacks our prefix, so a trigger that is restored takes its entries over at once.
_CONSUMER = b"stranded"


@dataclass
class _Removal:
    backlog_end: EntryId = 0
    """The first id that is not part of the backlog. 0 while that is unknown."""
    mark: int | None = None
    """None until this removal has been marked."""
    since: float = math.inf
    """The mark in steady time."""
    is_collected: bool = False
    is_displaced: bool = False


class Removals:
    def __init__(self, session: Session, membership: Membership, prefix: str, clock: Clock) -> None:
        self._clock = clock
        self._membership = membership
        self._prefix = prefix
        self._session = session
        self._stream = session.stream
        self._by_group: dict[str, _Removal] = {}
        self._has_lost_a_mark = False
        self._surveyed_at: float | None = None

    def ours_in(self, survey: Survey) -> list[GroupState]:
        """Return the triggers' groups. One that has a mark is ours even if the prefix has been changed."""
        groups = survey.groups.values()
        return [each for each in groups if each.name.startswith(self._prefix) or each.removal_marks]

    def note(self, group: str, last_id: EntryId) -> None:
        """Note that this instance has just stopped running a trigger, and the last entry that it knows of."""
        self._by_group[group] = _Removal(backlog_end=last_id + 1 if last_id else 0)

    async def mark(self, survey: Survey, wanted: Collection[str]) -> None:
        """Mark the groups of removed triggers, and no others. Hold `writing` from the survey on."""
        redis, key, now = self._stream.redis, self._stream.key, self._clock.steady()
        groups = self.ours_in(survey)
        removals = {each.name: self._removal_of(each, now) for each in groups if each.name not in wanted}
        before, self._surveyed_at = self._surveyed_at or now, now
        self._by_group = dict(removals)
        if self._has_other_replicas(survey):
            for each in removals.values():
                if before - each.since < _STAYING_SECONDS:
                    each.backlog_end = max(each.backlog_end, survey.last_id + 1)
        # Redis's own clock has surely reached its last entry, whatever ours says.
        second = int(max(self._clock.wall(), time_of(survey.last_id)))
        for group in groups:
            if (removal := removals.get(group.name)) is None:
                await unmark_removed(redis, key, group)
            elif removal.mark is None:
                await mark_removed(redis, key, group, second)
                removal.mark, removal.since = second, now
                removal.backlog_end = removal.backlog_end or survey.last_id + 1

    async def follow(self, removed: Sequence[GroupState], survey: Survey) -> bool:
        """Take removed triggers' groups out of the reader, and then collect their backlogs.

        Return whether someone else has taken a mark off since the last call.
        """
        members = self._membership.members_in(survey)
        for group in removed:
            removal = self._by_group.get(group.name, _Removal())
            if (self._surveyed_at or 0) - removal.since < _STAYING_SECONDS:
                continue
            if group.name in members:
                await self._membership.leave([members[group.name]])
            elif not removal.is_collected:
                removal.is_collected = not await self._collect(group, removal.backlog_end)
        has_lost_a_mark, self._has_lost_a_mark = self._has_lost_a_mark, False
        return has_lost_a_mark

    def are_collected(self, groups: Sequence[GroupState]) -> bool:
        """Whether the pending entries of these groups are their whole backlogs."""
        return all(self._by_group.get(group.name, _Removal()).is_collected for group in groups)

    def since(self, group: str, now: float) -> float:
        """Return the steady time of a group's removal."""
        return min(self._by_group.get(group, _Removal()).since, now)

    async def displace(self, groups: Sequence[GroupState], last_id: EntryId, now: float) -> list[str]:
        """Move collected groups to the end of the stream. Return those that moved for the first time."""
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
        """Destroy a group whose seven days are surely over, and return whether that was done."""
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

    def _has_other_replicas(self, survey: Survey) -> bool:
        """Whether another instance has read the stream. A dead one's name stays for some minutes."""
        reader = survey.groups.get(self._membership.reader)
        others = reader.consumers.keys() - {self._session.consumer} if reader else ()
        return any(name.startswith(CONSUMER_PREFIX) for name in others)

    def _removal_of(self, group: GroupState, now: float) -> _Removal:
        """Return what is known of a group's latest removal. It has no mark if it needs a new one."""
        known, mark = self._by_group.get(group.name, _Removal()), max(group.removal_marks, default=None)
        # This instance may have accepted events for the trigger after another replica made its mark.
        was_just_removed_here = known.backlog_end and known.mark is None
        if mark == known.mark or was_just_removed_here:
            return known
        if mark is None:
            self._has_lost_a_mark = True
            return _Removal()
        since = now if self._surveyed_at else min(mark - self._clock.wall_ahead(), now)
        # The mark has whole seconds, so going by it includes the rest of that second.
        return _Removal(id_at(mark + 1), mark, since)

    async def _collect(self, group: GroupState, end: EntryId) -> bool:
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
