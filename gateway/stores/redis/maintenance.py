"""What a Redis store does with each survey of its stream: it trims, and works out the usage."""

import asyncio
import math
from collections.abc import Collection, Sequence
from contextlib import suppress

from gateway.bounds.clock import Clock
from gateway.plan.model import Capacity
from gateway.stores.redis.entries import EntryId
from gateway.stores.redis.measuring import Meter, bookkeeping, distinct
from gateway.stores.redis.membership import READER_PREFIX
from gateway.stores.redis.parked import RedisParked
from gateway.stores.redis.removals import SETTLING_SECONDS, Removals
from gateway.stores.redis.stream import Stream
from gateway.stores.redis.survey import GroupState, Survey
from gateway.stores.redis.trimming import StreamTrimmer
from gateway.stores.usage import Amount, Backlog, Usage

# The oldest finished entries go until the stream is within this share of the cap, and Redis of its memory.
_CROWDED_SHARE = 0.8
# A replay's copies get up to this many caps besides, or they would push out their originals.
_ROOM_FOR_COPIES = 2
# Every broker on a Redis trims within this time.
_WAIT_FOR_OTHERS_SECONDS = 2
# Enough for a trigger that was just removed to give way.
_WAIT_FOR_ROOM_SECONDS = SETTLING_SECONDS + 4


class Maintenance:
    """Decides what may be trimmed, and lets writes that found Redis full wait for that."""

    def __init__(
        self,
        keep_entries: int | None,
        stream: Stream,
        reader: str,
        parked: RedisParked,
        removals: Removals,
        trimmer: StreamTrimmer,
        clock: Clock,
    ) -> None:
        self.capacity = Capacity()
        self.meter = Meter(stream)
        self._keep_entries = keep_entries
        self._stream = stream
        self._reader = reader
        self._parked = parked
        self._removals = removals
        self._now = clock.steady
        self._trimmer = trimmer
        self._copies = Amount()
        self._copies_end: EntryId | None = None
        """An id after all the copies, or None until the next survey."""
        self._was_refused = False
        self._has_trimmed_for_a_refusal = False
        self._waits_for_room_until: float | None = None
        self._has_run = asyncio.Event()
        self._may_free_room = False

    def write_succeeded(self, last_id: EntryId) -> None:
        self._trimmer.note_last_id(last_id, self._now(), self.capacity.retention)
        self._waits_for_room_until = None
        self._has_trimmed_for_a_refusal = False

    def will_add_copies(self, copies: Amount) -> None:
        self._copies, self._copies_end = self._copies + copies, None

    async def wait_for_room(self) -> bool:
        """After Redis refused a write for lack of memory, wait for a trim. Return whether to try again.

        Once that is of no use, writes fail at once, until one succeeds.
        """
        self._was_refused = True
        now = asyncio.get_running_loop().time()
        until = self._waits_for_room_until = self._waits_for_room_until or now + _WAIT_FOR_ROOM_SECONDS
        self._has_run.clear()
        with suppress(TimeoutError):
            async with asyncio.timeout_at(until):
                await self._has_run.wait()
                waited = asyncio.get_running_loop().time() - (until - _WAIT_FOR_ROOM_SECONDS)
                if self._may_free_room or waited < _WAIT_FOR_OTHERS_SECONDS:
                    return True
        self._waits_for_room_until = now
        return False

    async def run(self, survey: Survey, wanted: Collection[str], now: float, memory_used: float) -> Usage:
        """Follow removals, trim, and return the usage. `memory_used` is a share of Redis's `maxmemory`."""
        # Another program's group keeps entries from being trimmed, but is no backlog of this broker.
        ours = self._removals.ours_in(survey)
        # A reader is never behind the groups that it serves, so one that is not in use need keep nothing.
        reader = survey.groups.get(self._reader) if wanted else None
        keeping = [
            each
            for each in survey.groups.values()
            if each is reader or not each.name.startswith(READER_PREFIX)
        ]
        removed = [group for group in ours if group.name not in wanted]
        # As the survey saw them, since what is collected now is not in it.
        is_complete = self._removals.are_collected(removed)
        has_other_users = await self._removals.follow(removed, survey)

        self.meter.keep_only({*wanted, *survey.groups})
        unfiltered = self.meter.unfiltered(survey, reader, wanted, now)
        backlogs = {
            each.name: await self.meter.backlog(each, unfiltered.get(each.name, Backlog())) for each in ours
        }
        unread = self.meter.unread.measure(max((each.events for each in unfiltered.values()), default=0))
        parked = await self._parked.measure()
        all_parked = sum(parked.values(), Amount())
        unfinished = distinct(backlogs, survey.length - unread.events) + unread
        stored = self.meter.stored.measure(survey.length)
        was_refused, self._was_refused = self._was_refused, False
        # The length bounds the estimate of the unfinished entries, so finished ones could inflate that.
        notes, copies = bookkeeping(backlogs), self._room_for_copies(survey)
        within_cap = min(
            self._entries_within_cap(stored, all_parked - copies),
            self._entries_within_cap(unfinished - notes, all_parked + notes),
        )
        within_memory = self._entries_within_memory(survey.length, memory_used, was_refused)
        length = await self._trim(survey, keeping, now, within_cap, within_memory)
        self.meter.stored.trimmed_to(length)
        is_crowded = length > min(within_cap, within_memory)
        displaced = await self._removals.displace(removed, survey.last_id, now) if is_crowded else []
        if was_refused:
            is_behind = any(each.last_read < survey.last_id for each in ours)
            self._has_trimmed_for_a_refusal = True
            self._may_free_room = length < survey.length or is_behind
            self._has_run.set()

        self._removals.measured({group.name: backlogs[group.name] for group in removed}, now)
        largest = max(survey.largest_end_entry, self._stream.fade_largest())
        return Usage(
            # Where finished entries are kept on purpose, the length says nothing about the others.
            total=distinct(backlogs, length - unread.events if self._keep_entries is None else 0)
            + unread
            + all_parked,
            unread=unread,
            backlogs={name: backlog for name, backlog in backlogs.items() if name in wanted},
            removed=self._removals.backlogs,
            parked=parked,
            displaced=displaced,
            pinned_by=[
                group.name
                for group in keeping
                if is_crowded
                and group is not reader
                and group.name not in backlogs
                and group.unread + sum(group.pending.values()) > length / 2
            ],
            has_other_users=has_other_users,
            is_complete=is_complete,
            memory_to_measure=2 * largest,
        )

    async def _trim(
        self,
        survey: Survey,
        keeping: Sequence[GroupState],
        now: float,
        within_cap: float,
        within_memory: float,
    ) -> int:
        """Remove the finished entries that have expired or do not fit, and return the stream's length."""
        length, keep = survey.length, self._keep_entries
        if keep is None:
            length -= await self._trimmer.trim_by_age(survey, keeping, now, self.capacity.retention)
            longest = min(within_cap, within_memory)
        else:
            # A length to keep gives way only to memory, and 0 is the operator's wish to keep every entry.
            copies = min(self._copies.events, keep * _ROOM_FOR_COPIES)
            longest = min(keep + copies, within_memory) if keep else math.inf
        return length - await self._trimmer.trim_oldest(survey, keeping, length - int(min(longest, length)))

    def _room_for_copies(self, survey: Survey) -> Amount:
        """Return what this instance's replays have added, until the last of that has been trimmed."""
        self._copies_end = self._copies_end or survey.last_id
        if not survey.length or survey.first_id > self._copies_end:
            self._copies = Amount()
        copies, capacity = self._copies, self.capacity
        return Amount(
            min(copies.events, (capacity.max_events or 0) * _ROOM_FOR_COPIES),
            min(copies.size, capacity.max_bytes * _ROOM_FOR_COPIES),
        )

    def _entries_within_cap(self, entries: Amount, fixed: Amount) -> float:
        """Return how many entries like these fit beside what no trim frees, or infinity if they all do."""
        capacity = self.capacity
        room = capacity.max_bytes * _CROWDED_SHARE - fixed.size
        fitting = min(
            entries.events * room / entries.size if entries.size else math.inf,
            (capacity.max_events or math.inf) * _CROWDED_SHARE - fixed.events,
        )
        return max(fitting, 0) if fitting < entries.events else math.inf

    def _entries_within_memory(self, length: int, memory_used: float, was_refused: bool) -> float:
        """Return how many entries may stay. Every stream on a Redis gives up the same share of its length."""
        if was_refused and self._has_trimmed_for_a_refusal:
            return 0
        # Without the right to INFO, only a refusal shows that the memory is full.
        memory_used = max(memory_used, was_refused)
        return length * _CROWDED_SHARE / memory_used if memory_used > _CROWDED_SHARE else math.inf
