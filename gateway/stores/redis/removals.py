"""Removed triggers' groups and their backlogs, on a stream whose replicas may disagree about the triggers.

1. An instance that lacks a group's trigger *stamps* the group, with the label `removed-at-SECOND`. An
   instance that has it takes the stamp off at its next survey. One that starts or restores the trigger does
   so before it accepts an event, because after a restart only the stamp tells where the backlog ends.
2. The group leaves the reader: at once if this instance ran the trigger, and else when the stamp has stayed.
   Then the entries that it had not been served at the removal are *collected*, that is, made pending, so that
   its pending entries are its whole backlog. Until the stamp has stayed, another replica may have accepted
   events for it, so those count too.
3. When the stream is crowded, the group is *displaced* to the end, so that later entries can be trimmed.
4. After seven days, the broker drops the group. A replica that still had the trigger is gone by then, or has
   taken the stamp off.

The stamp has wall time, since other processes read it. The seven days count from that time if the stamp was
there when the process started, and otherwise from when it is first seen.
"""

import math
import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum, auto
from time import monotonic

from gateway.bounds.clock import Clock
from gateway.stores import records
from gateway.stores.redis.client import StreamOrGroupGone, translated
from gateway.stores.redis.entries import EntryId, id_at, id_text, parse_id, record_of, time_of
from gateway.stores.redis.membership import Membership
from gateway.stores.redis.pending import CONSUMER_PREFIX
from gateway.stores.redis.session import Session
from gateway.stores.redis.stream import MOST_AT_ONCE, PAGE_BYTES, Stream
from gateway.stores.redis.survey import GroupState, Survey
from gateway.stores.redis.trimming import StreamTrimmer
from gateway.stores.store import NextEntryTooLarge
from gateway.stores.usage import KEEP_REMOVED_SECONDS, Backlog, RemovedTrigger

# A replica that still has the trigger takes the stamp off within this time.
SETTLING_SECONDS = 5
# A stamp has stayed once it is this old. Until then, a group that is still in the reader gets every event,
# unfiltered. If a replica that has the trigger is slower than this, it joins the group again.
_STAYING_SECONDS = 2.5
_COLLECTING_SECONDS = 0.1
# It lacks our prefix, so a trigger that is restored takes its entries over at once.
_CONSUMER = b"stranded"
_STAMP = b"removed-at-%d"
_ANY_STAMP = re.compile(rb"removed-at-(\d{1,12})")


class _Phase(IntEnum):
    UNSTAMPED = auto()
    STAMPED = auto()
    COLLECTED = auto()
    DISPLACED = auto()


@dataclass
class _Removal:
    phase: _Phase = _Phase.UNSTAMPED
    backlog_end: EntryId = 0
    """The first id that is not part of the backlog. 0 while that is unknown."""
    stamp: int = 0
    since: float = math.inf
    """The stamp in steady time."""


class Removals:
    """Takes each removed trigger's group through the four steps above."""

    def __init__(self, session: Session, membership: Membership, prefix: str, clock: Clock) -> None:
        self.backlogs: Mapping[str, RemovedTrigger] = {}
        """By group, as of the last measurement."""
        self._clock = clock
        self._membership = membership
        self._prefix = prefix
        self._session = session
        self._stream = session.stream
        self._by_group: dict[str, _Removal] = {}
        self._has_lost_a_stamp = False
        self._surveyed_at: float | None = None

    def ours_in(self, survey: Survey) -> list[GroupState]:
        """Return the triggers' groups. One that has a stamp is ours even if the prefix has been changed."""
        return [
            each for each in survey.groups.values() if each.name.startswith(self._prefix) or _stamps(each)
        ]

    def begin(self, group: str, last_id: EntryId) -> None:
        """Begin a removal whose backlog reaches this id. It gets a new stamp, even if the group has one."""
        self._by_group[group] = _Removal(backlog_end=last_id + 1 if last_id else 0)

    def restore(self, wanted: Collection[str]) -> None:
        """Stop listing the backlogs of these groups."""
        self.backlogs = {group: each for group, each in self.backlogs.items() if group not in wanted}

    async def stamp(self, survey: Survey, wanted: Collection[str]) -> None:
        """Stamp the groups of removed triggers, and no others. Hold `writing` from the survey on."""
        stream, now = self._stream, self._clock.steady()
        groups = self.ours_in(survey)
        removals = {each.name: self._latest_removal(each, now) for each in groups if each.name not in wanted}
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
                for stamp in _stamps(group):
                    await stream.redis.xgroup_delconsumer(stream.key, group.raw_name, _STAMP % stamp)
            elif removal.phase is _Phase.UNSTAMPED:
                await stream.add_labels(group.raw_name, [_STAMP % second])
                removal.phase, removal.stamp, removal.since = _Phase.STAMPED, second, now
                removal.backlog_end = removal.backlog_end or survey.last_id + 1

    async def follow(self, removed: Sequence[GroupState], survey: Survey) -> bool:
        """Take removed triggers' groups out of the reader, and then collect their backlogs.

        Return whether someone else has taken a stamp off since the last call.
        """
        members = self._membership.members_in(survey)
        for group in removed:
            removal = self._known(group.name)
            if (self._surveyed_at or 0) - removal.since < _STAYING_SECONDS:
                continue
            if group.name in members:
                await self._membership.leave([members[group.name]])
            elif removal.phase is _Phase.STAMPED and not await self._collect(group, removal.backlog_end):
                removal.phase = _Phase.COLLECTED
        has_lost_a_stamp, self._has_lost_a_stamp = self._has_lost_a_stamp, False
        return has_lost_a_stamp

    def are_collected(self, groups: Sequence[GroupState]) -> bool:
        """Whether the pending entries of these groups are their whole backlogs."""
        return all(self._known(group.name).phase >= _Phase.COLLECTED for group in groups)

    async def displace(self, groups: Sequence[GroupState], last_id: EntryId, now: float) -> list[str]:
        """Move collected groups to the stream's end. Name the triggers that moved for the first time."""
        triggers = []
        for group in groups:
            removal = self._known(group.name)
            has_settled = now - removal.since >= SETTLING_SECONDS
            if removal.phase >= _Phase.COLLECTED and has_settled and group.last_read < last_id:
                await self._membership.move([group], last_id)
                if removal.phase is _Phase.COLLECTED:
                    triggers.append(group.name.removeprefix(self._prefix))
                removal.phase = _Phase.DISPLACED
        return triggers

    def measured(self, backlogs: Mapping[str, Backlog], now: float) -> None:
        """Set `backlogs` to these, which are by group."""
        self.backlogs = {
            group: RemovedTrigger(group.removeprefix(self._prefix), min(self._known(group).since, now), each)
            for group, each in backlogs.items()
        }

    async def drop(self, group: str) -> bool:
        """Destroy a group whose seven days are surely over, and return whether that was done."""
        removal = self._known(group)
        # Steady time began by a wall clock that may have been ahead, and been put right since.
        is_over = self._clock.wall() - removal.stamp > KEEP_REMOVED_SECONDS
        if not (group in self.backlogs and removal.phase >= _Phase.COLLECTED and is_over):
            return False
        raw_name = group.encode(errors="surrogateescape")
        with translated():
            return bool(await self._stream.redis.xgroup_destroy(self._stream.key, raw_name))

    def _known(self, group: str) -> _Removal:
        return self._by_group.get(group) or _Removal()

    def _has_other_replicas(self, survey: Survey) -> bool:
        """Whether another instance has read the stream. A dead one's name stays for some minutes."""
        reader = survey.groups.get(self._membership.reader)
        others = reader.consumers.keys() - {self._session.consumer} if reader else ()
        return any(name.startswith(CONSUMER_PREFIX) for name in others)

    def _latest_removal(self, group: GroupState, now: float) -> _Removal:
        """Reconcile what is known of a group's removal with the stamps that the group has."""
        known, stamp = self._known(group.name), max(_stamps(group), default=None)
        if known.phase is _Phase.UNSTAMPED:
            # If it began here, this instance may have accepted events after another replica made its stamp.
            if stamp is None or known.backlog_end:
                return known
        elif stamp == known.stamp:
            return known
        if stamp is None:
            self._has_lost_a_stamp = True
            return _Removal()
        since = now if self._surveyed_at else min(stamp - self._clock.wall_ahead(), now)
        # The stamp has whole seconds, so going by it includes the rest of that second.
        return _Removal(_Phase.STAMPED, id_at(stamp + 1), stamp, since)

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


class RedisStranded:
    """Lists and removes the events of removed triggers' backlogs. An id is `ENTRY_ID/GROUP`."""

    def __init__(self, stream: Stream, removals: Removals, trimmer: StreamTrimmer, clock: Clock) -> None:
        self._stream = stream
        self._removals = removals
        self._trimmer = trimmer
        self._clock = clock

    async def page(self, after: str | None) -> list[tuple[str, records.Parked]]:
        last_id, _, last_group = (after or "").partition("/")
        for group, removed in sorted(self._settled().items()):
            if group < last_group:
                continue
            start = id_text(parse_id(last_id) + 1 if group == last_group else 0)
            try:
                with translated():
                    listed = await self._stream.redis.xpending_range(
                        self._stream.key, group, start, "+", MOST_AT_ONCE
                    )
            except StreamOrGroupGone:
                # It was dropped after the last survey.
                continue
            if listed:
                found = await self._fetch([each["message_id"] for each in listed])
                removed_at = removed.removed_at + self._clock.wall_ahead()
                return [
                    (
                        f"{entry_id.decode()}/{group}",
                        records.Parked(removed.trigger, records.STRANDED_REASON, removed_at, record),
                    )
                    for entry_id, record in found
                ]
        return []

    async def remove(self, ids: Sequence[str]) -> None:
        by_group = defaultdict(list)
        for text in ids:
            entry_id, _, group = text.partition("/")
            by_group[group].append(entry_id.encode())
        for group in by_group.keys() & self._settled().keys():
            with translated():
                await self._stream.redis.xack(self._stream.key, group, *by_group[group])
            self._trimmer.acknowledged(map(parse_id, by_group[group]))

    def _settled(self) -> dict[str, RemovedTrigger]:
        now = self._clock.steady()
        return {
            group: each
            for group, each in self._removals.backlogs.items()
            if now - each.removed_at >= SETTLING_SECONDS
        }

    async def _fetch(self, ids: Sequence[bytes]) -> list[tuple[bytes, bytes]]:
        size = PAGE_BYTES
        while True:
            try:
                return [
                    (entry_id, record_of(fields)) for entry_id, fields in await self._stream.fetch(ids, size)
                ]
            except NextEntryTooLarge as error:
                size = error.size


def _stamps(group: GroupState) -> list[int]:
    """Return the second of each of a group's stamps. Replicas may have stamped it at once."""
    return [int(found[1]) for found in map(_ANY_STAMP.fullmatch, group.consumers) if found]
