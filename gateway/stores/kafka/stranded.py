"""Stranded events on Kafka: those that a trigger had not finished when it was removed.

They are the records from its group's offsets to where the topic ended at the removal. Kafka does not say
which groups were ours, so a file in the data folder lists the triggers that the store has had.
"""

import asyncio
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from time import monotonic
from typing import Any

import msgspec

from gateway.plan.model import TriggerPlan
from gateway.stores import records
from gateway.stores.data_dir import replace_file
from gateway.stores.errors import StoreError
from gateway.stores.kafka.cluster import KafkaCluster
from gateway.stores.kafka.group import Group
from gateway.stores.kafka.offsets import OffsetsAccess
from gateway.stores.kafka.position import Offsets, Position
from gateway.stores.kafka.records import from_kafka
from gateway.stores.store import OnLoss
from gateway.stores.usage import Backlog, RemovedTrigger

# A replaced store on the same topic writes the same file for a while.
_REWRITE_SECONDS = 60
_PAGE = 16
_MOST_REMEMBERED = 100_000
_MOST_TRIGGERS = 1000
_FIRST_SYNC_SECONDS = 0.5
_LONGEST_SYNC_SECONDS = 60
_MEASURING_WAITS_SECONDS = 0.5


class _KnownTrigger(msgspec.Struct, omit_defaults=True):
    """A configured trigger, or a removed one that still has a backlog, as the file has it."""

    name: str
    removed_at: float | None = None
    ends: dict[int, int] | None = None
    """Where the topic ended when the trigger was removed."""


@dataclass
class _Removed:
    """The backlog of one removed trigger."""

    group: Group
    trigger: str
    removed_at: float
    noticed_at: float = field(default_factory=monotonic)
    ends: Offsets | None = None
    starts: dict[int, int] = field(default_factory=dict)
    """By partition, the first offset that is neither replayed nor dropped."""
    done: set[tuple[int, int]] = field(default_factory=set)
    """The partitions and offsets that were replayed or dropped behind one that was not."""
    is_measured: bool = False
    sync_at: float = 0
    sync_seconds: float = _FIRST_SYNC_SECONDS

    @property
    def is_saved(self) -> bool:
        """Whether the group's offsets are past all that was replayed or dropped."""
        positions = self.group.positions
        return all(
            positions.get(each, Position.at(start)).offset >= start for each, start in self.starts.items()
        )

    @property
    def events(self) -> int:
        unfinished = (max(end - self.starts[each], 0) for each, end in (self.ends or {}).items())
        return sum(unfinished) - len(self.done)

    def move_on(self, at_least: Offsets) -> None:
        """Move each partition's start to this offset, and then past the events that are done."""
        for partition, offset in at_least.items():
            start = max(offset, self.starts.get(partition, 0))
            while (partition, start) in self.done:
                start += 1
            self.starts[partition] = start
        self.done = {
            (partition, offset) for partition, offset in self.done if offset >= self.starts[partition]
        }


class KafkaStranded:
    """Counts, lists and removes the events of removed triggers. An id is `GROUP/PARTITION/OFFSET`."""

    def __init__(self, cluster: KafkaCluster, offsets: OffsetsAccess, folder: Path, on_loss: OnLoss) -> None:
        self._path = folder / f"triggers-{cluster.config.digest}"
        self._saved: Mapping[str, _KnownTrigger] = {}
        self._saved_at = -math.inf
        self._browser = cluster.new_browser(cluster.config.topic)
        self._offsets = offsets
        self._on_loss = on_loss
        self._removed: dict[str, _Removed] = {}
        self._syncing: asyncio.Task[None] | None = None
        self.is_complete = True
        """Whether the last measurement counted every removed trigger that is known."""

    def add(self, group: Group, trigger: str, now: float) -> None:
        """Note that the group's trigger was removed. Call it while its watch is still kept."""
        if group.stored:
            removed = self._removed[group.name] = _Removed(group, trigger, now)
            moved = group.moved_past_ruled_out(group.positions)
            removed.starts = {partition: position.offset for partition, position in moved.items()}
        if len(self._removed) > _MOST_TRIGGERS:
            del self._removed[next(iter(self._removed))]

    def load(self, new_group: Callable[[str], Group], now: float) -> None:
        """Take each trigger that an earlier process had for removed, until it is restored.

        Its backlog counts once its group's offsets have been read.
        """
        with suppress(OSError, msgspec.DecodeError, UnicodeDecodeError):
            self._saved = msgspec.json.decode(self._path.read_bytes(), type=dict[str, _KnownTrigger])
        for name, known in self._saved.items():
            self._removed[name] = _Removed(
                new_group(name), known.name, known.removed_at or now, ends=known.ends
            )

    async def save(self, configured: Iterable[TriggerPlan]) -> None:
        """List the removed and the configured triggers for the next process. Never raises."""
        triggers = {
            name: _KnownTrigger(each.trigger, each.removed_at, dict(each.ends) if each.ends else None)
            for name, each in self._removed.items()
        } | {each.group: _KnownTrigger(each.stored_name) for each in configured}
        if triggers != self._saved or (triggers and monotonic() - self._saved_at > _REWRITE_SECONDS):
            self._saved, self._saved_at = triggers, monotonic()
            # Without the file, a restart only forgets to name a backlog, which stays in the topic.
            with suppress(OSError):
                await asyncio.to_thread(replace_file, self._path, msgspec.json.encode(triggers))

    def restore(self, name: str) -> Group | None:
        """Stop treating a group as removed, and return what is known about it."""
        removed = self._removed.pop(name, None)
        return removed.group if removed else None

    def went_back(self, ends: Offsets) -> None:
        for removed in self._removed.values():
            removed.group.went_back(ends)
            if removed.ends:
                removed.ends = {each: min(end, ends.get(each, end)) for each, end in removed.ends.items()}
            removed.starts = {each: min(at, ends.get(each, at)) for each, at in removed.starts.items()}

    def forget_all(self) -> None:
        self._removed.clear()

    def first_unfinished(self) -> dict[str, Offsets]:
        """Return, by trigger, where its backlog begins in each partition that has one."""
        return {
            each.trigger: {p: each.starts[p] for p, end in each.ends.items() if each.starts[p] < end}
            for each in self._removed.values()
            if each.ends and each.is_measured
        }

    async def measure(self, starts: Offsets, ends: Offsets, asked_at: float) -> dict[str, RemovedTrigger]:
        """Count each backlog. `asked_at` is when Kafka was asked for the topic's `starts` and `ends`."""
        for removed in self._removed.values():
            if removed.noticed_at > asked_at:
                # Those ends could leave out the trigger's last events.
                continue
            removed.ends = removed.ends or ends
            if not removed.group.stored:
                continue
            if not removed.is_measured:
                # What retention took earlier was counted then, or cannot be known.
                removed.move_on({each: starts.get(each, 0) for each in removed.ends})
                removed.is_measured = True
            removed.move_on({each: position.offset for each, position in removed.group.positions.items()})
            before = removed.events
            removed.move_on(starts)
            if lost := before - removed.events:
                self._on_loss(
                    lost, f"Kafka's retention removed events of the removed trigger {removed.trigger}"
                )
        if self._syncing is None or self._syncing.done():
            self._syncing = asyncio.create_task(self._sync_those_due(), name="sync removed groups")
        await asyncio.wait([self._syncing], timeout=_MEASURING_WAITS_SECONDS)
        found = {}
        for name, removed in list(self._removed.items()):
            if not removed.is_measured:
                continue
            if events := removed.events:
                found[name] = RemovedTrigger(removed.trigger, removed.removed_at, Backlog(events))
            elif removed.is_saved:
                del self._removed[name]
        self.is_complete = found.keys() == self._removed.keys()
        return found

    async def page(self, after: str | None) -> list[tuple[str, records.Parked]]:
        last = _parse_id(after) if after else ("", 0, -1)
        for group, removed in sorted(self._removed.items()):
            for partition, end in sorted(
                removed.ends.items() if removed.ends and removed.is_measured else ()
            ):
                if (group, partition) < last[:2]:
                    continue
                start = removed.starts[partition]
                first = max(start, last[2] + 1) if (group, partition) == last[:2] else start
                if found := await self._browser.read(partition, first, end, partial(_first_few, removed)):
                    return found
        return []

    async def remove(self, ids: Sequence[str]) -> None:
        """Pass over these events. The next measurement moves the groups' offsets on."""
        for group, partition, offset in map(_parse_id, ids):
            # Past the limit, an event is merely listed again.
            if (removed := self._removed.get(group)) and len(removed.done) < _MOST_REMEMBERED:
                removed.done.add((partition, offset))
                removed.sync_at = 0
                removed.sync_seconds = _FIRST_SYNC_SECONDS

    async def close(self) -> None:
        if self._syncing:
            self._syncing.cancel()
            await asyncio.wait([self._syncing])

    async def _sync_those_due(self) -> None:
        due = [each for each in self._removed.values() if each.ends and each.sync_at <= monotonic()]
        await asyncio.gather(*map(self._sync, due))

    async def _sync(self, removed: _Removed) -> None:
        """Learn the group's offsets, which another replica may have moved. Commit ours if they are later."""
        removed.sync_at = monotonic() + removed.sync_seconds
        removed.sync_seconds = min(removed.sync_seconds * 2, _LONGEST_SYNC_SECONDS)
        group = removed.group
        # Kafka refuses the commit until the trigger's consumer has left its group.
        with suppress(StoreError):
            async with self._offsets.of(group.name) as offsets:
                group.learn(await offsets.read(list(removed.ends or ())))
                if not group.stored and self._removed.get(group.name) is removed:
                    # The group was deleted, or its offsets have expired.
                    del self._removed[group.name]
                removed.move_on({each: position.offset for each, position in group.positions.items()})
                if not removed.is_saved and self._removed.get(group.name) is removed:
                    moved = {
                        each: group.stored.get(each, Position.at(0)).moved_to(start)
                        for each, start in removed.starts.items()
                    }
                    await offsets.commit(moved)
                    group.learn(moved)


def _first_few(removed: _Removed, messages: Iterator[Any]) -> list[tuple[str, records.Parked]]:
    left = (each for each in messages if (each.partition(), each.offset()) not in removed.done)
    return [
        (
            f"{removed.group.name}/{message.partition()}/{message.offset()}",
            records.Parked(removed.trigger, records.STRANDED_REASON, removed.removed_at, from_kafka(message)),
        )
        for message in itertools.islice(left, _PAGE)
    ]


def _parse_id(text: str) -> tuple[str, int, int]:
    group, partition, offset = text.rsplit("/", 2)
    return group, int(partition), int(offset)
