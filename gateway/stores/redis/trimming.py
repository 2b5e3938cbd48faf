"""Removes finished entries from a stream, also from between unfinished ones."""

from collections import deque
from collections.abc import Iterable, Sequence
from time import monotonic

from gateway.stores.redis.client import translated
from gateway.stores.redis.entries import EntryId, id_at, id_text, parse_id
from gateway.stores.redis.stream import MOST_AT_ONCE, Stream
from gateway.stores.redis.survey import GroupState, Survey

_SWEEP_SECONDS = 0.25
_MOST_REMEMBERED = 100_000
_AGES_PER_RETENTION = 64


class _Ages:
    """Tells the age of entries by when this instance learnt of them. An id has the time of Redis's clock."""

    def __init__(self) -> None:
        self._seen: deque[tuple[float, EntryId]] = deque(maxlen=2 * _AGES_PER_RETENTION)
        self._expired: EntryId | None = None

    def add(self, last_id: EntryId, now: float, retention: float) -> None:
        seen, step = self._seen, max(retention / _AGES_PER_RETENTION, 0.001)
        if seen and seen[-1][1] >= last_id:
            return
        # The first stays, since it marks the entries that were there at the start.
        if len(seen) > 1 and seen[-1][0] // step == now // step:
            seen.pop()
        seen.append((now, last_id))

    def first_since(self, moment: float) -> EntryId:
        """Return an id before which every entry was stored by this moment."""
        while self._seen and self._seen[0][0] <= moment:
            self._expired = self._seen.popleft()[1]
        if self._expired is not None:
            return self._expired + 1
        return min(id_at(moment), self._seen[0][1] + 1) if self._seen else 0


class StreamTrimmer:
    """Trims with XTRIM up to the first unfinished entry, and after that by a sweep and XDEL.

    Redis lists ids only with their entries, so the sweep reads each entry once. After that, an entry is
    looked at again only when this instance acknowledges it.
    """

    def __init__(self, stream: Stream) -> None:
        self.thinned_up_to: EntryId = 0
        """The last id that a sweep has reached. Finished entries before it may be gone."""
        self._stream = stream
        self._ages = _Ages()
        self._swept: EntryId = 0
        self._acknowledged: set[EntryId] = set()

    def acknowledged(self, ids: Iterable[EntryId]) -> None:
        if self._swept:
            self._acknowledged.update(each for each in ids if each <= self._swept)
        if len(self._acknowledged) > _MOST_REMEMBERED:
            self.start_over()

    def start_over(self) -> None:
        """Make the sweep look at every entry again."""
        self._swept = 0
        self._acknowledged.clear()

    def forget_the_server(self) -> None:
        """Start afresh, since another server, or an earlier state, can have lower ids."""
        self._ages = _Ages()
        self.thinned_up_to = 0
        self.start_over()

    def note_last_id(self, last_id: EntryId, now: float, retention: float) -> None:
        self._ages.add(last_id, now, retention)

    async def trim_by_age(
        self, survey: Survey, groups: Sequence[GroupState], now: float, retention: float
    ) -> int:
        """Remove the finished entries that are older than `retention`, and count them."""
        self._ages.add(survey.last_id, now, retention)
        return await self._trim(survey, groups, self._ages.first_since(now - retention), None)

    async def trim_oldest(self, survey: Survey, groups: Sequence[GroupState], count: int) -> int:
        """Remove up to this many finished entries, and count them."""
        return await self._trim(survey, groups, survey.last_id + 1, count) if count > 0 else 0

    async def _trim(
        self, survey: Survey, groups: Sequence[GroupState], before: EntryId, at_most: int | None
    ) -> int:
        """Remove the entries before this id that all these groups have finished. Return their number."""
        read_by_all = min([survey.last_id, *(group.last_read for group in groups)])
        busy = [group for group in groups if group.first_pending]
        first_unfinished = min(
            [read_by_all + 1, *(group.first_pending for group in busy if group.first_pending)]
        )
        removed = await self._trim_the_head(min(first_unfinished, before), at_most)
        # Deleting the entry that a group read last would stop Redis from counting that group's lag.
        end = min(read_by_all, before)
        give_up = monotonic() + _SWEEP_SECONDS
        self._acknowledged = {each for each in self._acknowledged if each >= first_unfinished}
        again = sorted(each for each in self._acknowledged if each < end)
        while monotonic() < give_up and (at_most is None or removed < at_most):
            count = MOST_AT_ONCE if at_most is None else min(at_most - removed, MOST_AT_ONCE)
            ids, again = again[:count], again[count:]
            if not (ids := ids or await self._sweep_on(first_unfinished, end, count)):
                break
            removed += await self._delete_finished(ids, busy)
        return removed

    async def _trim_the_head(self, before: EntryId, at_most: int | None) -> int:
        redis, key = self._stream.redis, self._stream.key
        with translated():
            if at_most is None:
                return int(await redis.xtrim(key, minid=id_text(before), approximate=False))
            removed = int(await redis.xtrim(key, minid=id_text(before), approximate=True, limit=at_most))
            # With a limit, Redis removes only whole nodes of entries. What is left takes their ids.
            while (
                removed < at_most and before and (found := await self._stream.page(b"-", id_text(before - 1)))
            ):
                last_id, _ = found[: at_most - removed][-1]
                removed += await redis.xtrim(key, minid=id_text(parse_id(last_id) + 1), approximate=False)
        return removed

    async def _sweep_on(self, first_unfinished: EntryId, end: EntryId, count: int) -> list[EntryId]:
        start = max(self._swept + 1, first_unfinished)
        found = await self._stream.page(id_text(start), id_text(end - 1)) if start < end else []
        ids = [parse_id(entry_id) for entry_id, _ in found[:count]]
        self._swept = max([self._swept, *ids])
        self.thinned_up_to = max(self.thinned_up_to, self._swept)
        return ids

    async def _delete_finished(self, ids: list[EntryId], groups: Sequence[GroupState]) -> int:
        # An acknowledgement from now on is noted again, so none falls between the check and the deletion.
        self._acknowledged.difference_update(ids)
        finished = ids
        try:
            with translated():
                for group in groups:
                    finished = await self._not_pending(finished, group)
                return (
                    int(await self._stream.redis.xdel(self._stream.key, *map(id_text, finished)))
                    if finished
                    else 0
                )
        except BaseException:
            self._acknowledged.update(ids)
            raise

    async def _not_pending(self, ids: list[EntryId], group: GroupState) -> list[EntryId]:
        pending: set[EntryId] = set()
        unchecked = ids
        while unchecked:
            page = await self._stream.redis.xpending_range(
                self._stream.key,
                group.raw_name,
                id_text(unchecked[0]),
                id_text(unchecked[-1]),
                len(unchecked),
            )
            listed = [parse_id(each["message_id"]) for each in page]
            pending.update(listed)
            unchecked = (
                [each for each in unchecked if each > listed[-1]] if len(page) == len(unchecked) else []
            )
        return [each for each in ids if each not in pending]
