"""Gives a group that has no offsets its first ones, so that its trigger misses no event before it joins.

The trigger may be new, or Kafka may have dropped its offsets. A copy of the offsets on disk tells which.
"""

import asyncio
import json
import math
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from time import monotonic

import msgspec

from gateway.plan.model import Start
from gateway.stores.data_dir import replace_file
from gateway.stores.errors import NotPermitted, StoreError
from gateway.stores.kafka.admin import Topic
from gateway.stores.kafka.cluster import KafkaCluster
from gateway.stores.kafka.errors import GroupInUse
from gateway.stores.kafka.group import Group
from gateway.stores.kafka.offsets import OffsetsAccess
from gateway.stores.kafka.position import Offsets, Position
from gateway.stores.start_notes import StartNotes
from gateway.telemetry.logs import log

_SAVE_SECONDS = 60
_APPENDS_WAIT_SECONDS = 2
_RETRY_SECONDS = 0.5
_RETRY_SECONDS_IF_REFUSED = 3


class _Copy(msgspec.Struct):
    topic_id: str | None = None
    groups: dict[str, dict[int, int]] = {}


class SavedOffsets:
    """A copy of a topic's groups' offsets on disk, for when Kafka drops them while no gateway runs.

    Without it, such a trigger would look new, and skip its backlog. A trigger in a cluster needs no copy,
    since it begins at its creation time. An old copy only repeats events, so replicas may share the file.
    """

    def __init__(self, folder: Path, cluster: KafkaCluster) -> None:
        self._path = folder / f"offsets-{cluster.config.digest}"
        self._cluster = cluster
        self._save_at = -math.inf
        self._has_failed = False

    def of(self, group: str) -> Offsets | None:
        """Return a group's offsets, or None if it is new. Read a partition with none from its start."""
        offsets = self._copy.groups.get(group)
        return {} if offsets and self._cluster.is_another_topic(self._copy.topic_id) else offsets

    async def save(self, groups: Sequence[Group], *, at_once: bool = False) -> None:
        """Write the copy if the set of groups has changed, and otherwise once a minute. Never raises."""
        known = {group.name: found for group in groups if (found := self._latest_of(group)) is not None}
        copy = _Copy(self._cluster.topic_id or self._copy.topic_id, known)
        is_due = at_once or monotonic() >= self._save_at or known.keys() != self._copy.groups.keys()
        # A replaced store has no groups, and must leave the file to its successor.
        if not (known and is_due) or (copy == self._copy and not self._has_failed):
            return
        self._copy = copy
        self._save_at = monotonic() + _SAVE_SECONDS
        try:
            await asyncio.to_thread(replace_file, self._path, msgspec.json.encode(copy), sync=True)
        except OSError as error:
            if not self._has_failed:
                log.warning("cannot save Kafka's offsets", problem=f"{error}. Give a writable --data-dir")
            self._has_failed = True
        else:
            self._has_failed = False

    @cached_property
    def _copy(self) -> _Copy:
        with suppress(OSError, msgspec.DecodeError, UnicodeDecodeError):
            return msgspec.json.decode(self._path.read_bytes(), type=_Copy)
        return _Copy()

    def _latest_of(self, group: Group) -> dict[int, int] | None:
        if not group.has_offsets.is_set():
            return None if (offsets := self.of(group.name)) is None else dict(offsets)
        positions = {**group.positions, **group.moved_past_ruled_out(group.positions)}
        return {partition: position.offset for partition, position in positions.items()}


class GroupSetup:
    """Commits each group's first offsets in a task of its own, so that a refusal holds up one trigger."""

    def __init__(
        self,
        cluster: KafkaCluster,
        offsets: OffsetsAccess,
        notes: StartNotes,
        saved: SavedOffsets,
    ) -> None:
        self._cluster = cluster
        self._offsets = offsets
        self._notes = notes
        self._saved = saved
        self._tasks: dict[Group, asyncio.Task[None]] = {}
        self._cancelled: set[asyncio.Task[None]] = set()

    async def begin(self, wanted: Mapping[Group, Start], topic: Topic, ends: Offsets) -> None:
        """Return once events may be appended: each group has offsets, or it is known where it will begin."""
        now = Start(after_id=json.dumps([self._cluster.topic_id, list(ends.items())]))
        first_tries = {group: asyncio.Event() for group in wanted.keys() - self._tasks.keys()}
        starts = {group: self._notes.start_of(group.name, wanted[group]) for group in first_tries}
        for group, has_tried in first_tries.items():
            group.stored = group.stored or {partition: Position.at(end) for partition, end in ends.items()}
            self._tasks[group] = asyncio.create_task(
                self._keep_trying(group, starts[group], topic, ends, has_tried), name=f"set up {group.name}"
            )
        # A trigger that begins at a set time can work its offsets out again after a crash.
        await _wait_briefly(tried for group, tried in first_tries.items() if wanted[group].time is None)
        for group in first_tries:
            if self._is_waiting(group):
                found = starts[group] if wanted[group].reaches_back else now
                await self._notes.add(group.name, wanted[group], found)
                if not self._is_waiting(group):
                    self._notes.remove(group.name)

    async def note_new_topic(self, wanted: Mapping[str, Start]) -> None:
        """Note that these triggers begin at the start of a topic that was deleted and made again.

        Kafka drops the offsets with a topic, so a restart would otherwise take the triggers for new ones.
        """
        for group, planned in wanted.items():
            self._notes.remove(group)
            await self._notes.add(group, planned, Start(time=0))

    def forget(self, group: Group) -> None:
        self._notes.remove(group.name)
        group.has_offsets.clear()
        if task := self._tasks.pop(group, None):
            task.cancel()
            self._cancelled.add(task)
            task.add_done_callback(self._cancelled.discard)

    async def close(self) -> None:
        for task in self._tasks.values():
            task.cancel()
        await asyncio.gather(*self._tasks.values(), *self._cancelled, return_exceptions=True)

    def _is_waiting(self, group: Group) -> bool:
        return group in self._tasks and not group.has_offsets.is_set()

    async def _keep_trying(
        self, group: Group, start: Start, topic: Topic, ends: Offsets, has_tried: asyncio.Event
    ) -> None:
        refusals = 0
        while True:
            try:
                await self._set_up(group, start, topic, ends)
            except (NotPermitted, GroupInUse) as error:
                refusals += 1
                # Another replica may just have set the group up and joined it. The next try then succeeds.
                if refusals > 1 or isinstance(error, NotPermitted):
                    group.problem = str(error)
            except StoreError:
                group.unanswered()
            else:
                break
            finally:
                has_tried.set()
            await asyncio.sleep(_RETRY_SECONDS_IF_REFUSED if group.problem else _RETRY_SECONDS)
        group.problem = None
        group.has_offsets.set()
        self._notes.remove(group.name)

    async def _set_up(self, group: Group, start: Start, topic: Topic, ends: Offsets) -> None:
        async with self._offsets.of(group.name) as offsets:
            if not (stored := await offsets.read(topic.partitions)):
                since = await self._first_offsets(group, start, topic)
                firsts = {partition: min(end, since.get(partition, end)) for partition, end in ends.items()}
                group.stored = stored = {
                    partition: Position.at(first, group.edits.current) for partition, first in firsts.items()
                }
                await offsets.commit(stored)
            # Not what was assumed for a new group, which would skip a partition that has no offset yet.
            group.stored = {}
            group.learn(stored)

    async def _first_offsets(self, group: Group, start: Start, topic: Topic) -> Offsets:
        """Return where a group with no offsets begins, in the partitions where that is not the end."""
        if (saved := self._saved.of(group.name)) is not None:
            log.warning(
                "offsets are gone",
                group=group.name,
                detail="Kafka has none for the group. It resumes from the saved copy, and may repeat events.",
            )
            return {partition: saved.get(partition, 0) for partition in topic.partitions}
        # Only a note has offsets here. A trigger that was written for Redis may have an id of Redis's.
        with suppress(ValueError, TypeError):
            topic_id, pairs = json.loads(start.after_id or "")
            noted = {} if self._cluster.is_another_topic(topic_id) else dict(pairs)
            return dict.fromkeys(topic.partitions, 0) | noted
        return {} if start.time is None else await self._cluster.admin.first_since(topic, start.time)


async def _wait_briefly(events: Iterable[asyncio.Event]) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(_APPENDS_WAIT_SECONDS):
            for event in events:
                await event.wait()
