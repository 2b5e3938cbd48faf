"""Reads a Redis stream once for all triggers, and each trigger's gap for that trigger alone."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from typing import NamedTuple

from gateway.stores.errors import NotPermitted
from gateway.stores.redis.client import translated
from gateway.stores.redis.connection import ReplyTooLarge
from gateway.stores.redis.entries import EntryId, id_in, id_text, parse_id, position_of
from gateway.stores.redis.session import Session
from gateway.stores.redis.stream import MOST_AT_ONCE, RawEntry
from gateway.stores.redis.survey import GroupState
from gateway.stores.store import Entry, NextEntryTooLarge

# A replica keeps an entry pending here only until its next save. Meanwhile nothing after it can be trimmed.
_TAKEOVER_MILLISECONDS = 3000


class Passed(NamedTuple):
    """Entries that may be acknowledged in the reader's group, once the triggers' rows are saved."""

    served: Mapping[str, EntryId]
    """The groups that they were offered to."""
    entries: list[tuple[int, int]]
    """The position and size of each."""


class RedisReader:
    """Fetches entries, and holds them until the broker has passed them and a save has acknowledged them.

    It reads without blocking, when this instance has appended or a survey shows work.
    """

    def __init__(self, session: Session, group: str, on_others: Callable[[int], None]) -> None:
        """`on_others` is told of a position from which on another replica may have read entries."""
        self.served: Mapping[str, EntryId] = {}
        """The wanted groups that have joined, each with the id after which the reader serves it."""
        self.watches_for_others = False
        self._session = session
        self._stream = session.stream
        self._group = group
        self._on_others = on_others
        self._unpassed: deque[Entry] = deque()
        self._unsaved: deque[Passed] = deque([Passed(self.served, [])])
        self._has_more = asyncio.Event()
        self._has_more.set()
        self._has_unread = True
        self._may_have_abandoned = True
        self._last_read: EntryId = 0
        self._gaps: dict[str, range] = {}
        self._read_of_gaps: dict[str, EntryId] = {}
        self._is_a_gaps_turn = False

    @property
    def unsaved_entries(self) -> int:
        return sum(len(each.entries) for each in self._unsaved)

    @property
    def _may_have_new(self) -> bool:
        return bool(self.served) and (self._has_unread or self._may_have_abandoned)

    async def wait(self) -> None:
        while not (self._unpassed or self._gaps or self._may_have_new):
            self._has_more.clear()
            await self._has_more.wait()

    def appended(self) -> None:
        self._has_unread = True
        self._has_more.set()

    def serve(self, served: Mapping[str, EntryId]) -> None:
        """Offer later entries to these groups. See `served`."""
        self.served = served
        self._unsaved.append(Passed(served, []))
        self._read_of_gaps.clear()
        self.appended()

    def forget_the_server(self) -> None:
        """Let go of what was read. The new server has it unread, or pending under our name, or not at all."""
        self._unsaved = deque([Passed(self.served, [])])
        self._unpassed.clear()
        self._gaps, self._last_read, self._may_have_abandoned = {}, 0, True
        self._has_more.set()

    def surveyed(self, reader: GroupState | None, gaps: Mapping[str, range]) -> set[str]:
        """Learn of work that others have left. Return the groups whose gap is new."""
        if reader:
            self._has_unread |= bool(reader.unread)
            self._may_have_abandoned |= sum(reader.pending.values()) > len(self.positions())
            self._notice_others(reader.last_read)
        # A survey may be older than the latest read.
        unread = {
            name: range(max(gap.start, self._read_of_gaps.get(name, 0) + 1), gap.stop)
            for name, gap in gaps.items()
        }
        before, self._gaps = self._gaps, {name: gap for name, gap in unread.items() if gap}
        self._has_more.set()
        return self._gaps.keys() - before.keys()

    def positions(self, group: str | None = None) -> set[int]:
        """Return what this instance has read through the reader's group or a trigger's, and not saved."""
        unsaved = [at for each in self._unsaved for at, _ in each.entries] if group is None else []
        return {*unsaved, *(entry.position for entry in self._unpassed if entry.group == group)}

    def first_of_gap(self, group: str) -> EntryId | None:
        """Return the first id of a trigger's gap that the broker has not passed, if there is one."""
        if unpassed := self.positions(group):
            return id_in(min(unpassed))
        return self._gaps[group].start if group in self._gaps else None

    async def fetch(self, size: int, epoch: int) -> None:
        """Get the next entries, unless some are unpassed. Call it on one server. Raises NextEntryTooLarge."""
        if self._unpassed:
            return
        if self._gaps and (self._is_a_gaps_turn or not self._may_have_new):
            await self._fetch_from_a_gap(next(iter(self._gaps)), size, epoch)
            self._is_a_gaps_turn = False
        elif self._may_have_new:
            await (self._take_over if self._may_have_abandoned else self._fetch_new)(size, epoch)
            self._is_a_gaps_turn = True

    def unpassed(self, wanted: Mapping[str, object]) -> list[Entry]:
        """Return what was fetched. A removed trigger's entries stay pending in its group."""
        if not wanted or (self._unpassed and self._unpassed[0].group not in (None, *wanted)):
            self._unpassed.clear()
        return list(self._unpassed)

    def passed(self, entry: Entry) -> None:
        if self._unpassed and self._unpassed[0] is entry:
            self._unpassed.popleft()
            if entry.group is None:
                self._unsaved[-1].entries.append((entry.position, len(entry.record)))

    @asynccontextmanager
    async def acknowledging(self) -> AsyncIterator[list[Passed]]:
        """Give the passed entries, and acknowledge them once the block has saved the triggers' rows."""
        # A new epoch replaces the deque meanwhile, and its entries must stay.
        unsaved = self._unsaved
        passed = [Passed(each.served, list(each.entries)) for each in unsaved]
        yield passed
        if ids := [id_text(id_in(at)) for each in passed for at, _ in each.entries]:
            await self._stream.redis.xack(self._stream.key, self._group, *ids)
        for each, saved in zip(unsaved, passed, strict=False):
            del each.entries[: len(saved.entries)]
        while len(unsaved) > 1 and not unsaved[0].entries:
            unsaved.popleft()

    async def abandon(self) -> None:
        """Make our entries look timed out, so that another replica need not wait for that."""
        session, key = self._session, (self._stream.key, self._group)
        # Redis is asked for them, since a read that was cancelled may have got more than we know of.
        listed = await session.redis.xpending_range(*key, "-", "+", 2 * MOST_AT_ONCE, session.consumer)
        if ids := [each["message_id"] for each in listed]:
            await session.redis.xclaim(*key, session.consumer, 0, ids, idle=session.timeout, justid=True)

    async def _fetch_new(self, size: int, epoch: int) -> None:
        if self._stream.largest > size:
            raise NextEntryTooLarge(self._stream.largest + size)
        # Until the reply has come, since without it the entries are pending under our name all the same.
        self._has_unread, self._may_have_abandoned = False, True
        count = self._stream.count_for(size)
        try:
            found = await self._read_group(self._group, count, size)
            if found and self.watches_for_others:
                start, end = id_text(self._last_read + 1), b"(" + found[0][0]
                if self._last_read + 1 < parse_id(found[0][0]) and await self._stream.page(start, end):
                    self._notice_others(parse_id(found[0][0]))
        except BaseException:
            self._has_unread = True
            raise
        self._has_unread |= len(found) == count
        if epoch == self._session.epoch:
            self._may_have_abandoned = False
            self._last_read = max(self._last_read, parse_id(found[-1][0])) if found else self._last_read
            self._keep(found, None, epoch)

    async def _take_over(self, size: int, epoch: int) -> None:
        """Claim the entries of a replica that died, or of a read whose reply was lost."""
        session, ours = self._session, self.positions()
        count, timeout = self._stream.count_for(size), min(session.timeout, _TAKEOVER_MILLISECONDS)
        listed, least_idle = await session.abandoned(self._group, ours, epoch, count, timeout)
        if not listed:
            self._may_have_abandoned = epoch != session.epoch
            return
        found, _ = await session.claim(self._group, listed, least_idle, size)
        # Others may have left entries waiting: after our last read, and also among these.
        first = min(self._last_read + 1, parse_id(listed[0]["message_id"]))
        self._on_others(position_of(first, 0))
        self._keep(found, None, epoch)

    async def _fetch_from_a_gap(self, group: str, size: int, epoch: int) -> None:
        stream, gap = self._stream, self._gaps[group]
        # XREADGROUP knows no end, so the entries are counted first.
        counted = await stream.first_of(id_text(gap.start), id_text(gap.stop - 1), size)
        # Under the lock, or a survey could take them for abandoned before they are known here.
        async with self._session.writing:
            found = await self._read_group(group, len(counted), size) if counted else []
            if not counted:
                with suppress(NotPermitted), translated():
                    await stream.redis.xgroup_setid(stream.key, group, id_text(gap.stop - 1))
            if epoch == self._session.epoch and (gap := self._gaps.pop(group, range(0))):
                self._read_of_gaps[group] = last = parse_id(found[-1][0]) if found else gap.stop - 1
                # At the end of the dict, so that the next turn is another gap's.
                self._gaps |= {group: range(last + 1, gap.stop)} if last + 1 < gap.stop else {}
            self._keep(found, group, epoch)

    async def _read_group(self, group: str, count: int, size: int) -> list[RawEntry]:
        """Read a group's next entries. Raises NextEntryTooLarge if they are claimed, but did not fit."""
        stream, consumer = self._stream, self._session.consumer

        async def read() -> list[RawEntry]:
            reply = await stream.redis.xreadgroup(group, consumer, {stream.key: ">"}, count)
            return list(reply[0][1]) if reply else []

        try:
            return await stream.limited(read, count, size)
        except ReplyTooLarge:
            raise NextEntryTooLarge(size) from None

    def _keep(self, found: Sequence[RawEntry], group: str | None, epoch: int) -> None:
        if epoch == self._session.epoch:
            self._unpassed.extend(self._session.entry_of(each, epoch, group=group) for each in found)

    def _notice_others(self, read_up_to: EntryId) -> None:
        if read_up_to > self._last_read:
            self._on_others(position_of(self._last_read + 1, 0))
            self._last_read = read_up_to
