"""The backlogs of removed triggers on Kafka: the records from a group's offsets to where it was removed.

Kafka does not say which groups were ours, so an instance knows only the triggers that it saw go.
"""

import contextlib
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field

from gateway.broker.stores import records
from gateway.broker.stores.errors import StoreError
from gateway.broker.stores.kafka.admin import KafkaAdmin
from gateway.broker.stores.kafka.browser import TopicBrowser
from gateway.broker.stores.kafka.client import KafkaWriter
from gateway.broker.stores.kafka.config import KafkaConfig
from gateway.broker.stores.kafka.records import from_kafka
from gateway.broker.stores.usage import Backlog, RemovedTrigger

_PAGE = 16
_MOST_REMEMBERED = 100_000
_MOST_TRIGGERS = 1000


@dataclass
class _Removed:
    trigger: str
    removed_at: float
    ends: Mapping[int, int] | None = None
    starts: dict[int, int] = field(default_factory=dict)
    """By partition, the first offset that is neither replayed nor dropped."""
    done: set[tuple[int, int]] = field(default_factory=set)
    """The partitions and offsets that were replayed or dropped behind one that was not."""

    def move_on(self, at_least: Mapping[int, int]) -> None:
        for partition, offset in at_least.items():
            start = max(offset, self.starts.get(partition, 0))
            while (partition, start) in self.done:
                start += 1
            self.starts[partition] = start
        self.done = {
            (partition, offset) for partition, offset in self.done if offset >= self.starts[partition]
        }


class KafkaStranded:
    """Lists and removes the events of those backlogs. An id is `GROUP/PARTITION/OFFSET`."""

    def __init__(
        self, config: KafkaConfig, ready: Callable[[], Awaitable[tuple[KafkaAdmin, KafkaWriter]]]
    ) -> None:
        self.browser = TopicBrowser(config, config.topic)
        self._ready = ready
        self._removed: dict[str, _Removed] = {}

    def add(self, group: str, trigger: str, now: float) -> None:
        self._removed[group] = _Removed(trigger, now)
        if len(self._removed) > _MOST_TRIGGERS:
            self.forget(next(iter(self._removed)))

    def forget(self, group: str) -> None:
        self._removed.pop(group, None)

    async def measure(
        self, admin: KafkaAdmin, starts: Mapping[int, int], ends: Mapping[int, int]
    ) -> dict[str, RemovedTrigger]:
        found = {}
        for group, removed in list(self._removed.items()):
            removed.ends = removed.ends or ends
            committed = await admin.committed(group, removed.ends)
            removed.move_on({each: max(committed.get(each, 0), starts[each]) for each in removed.ends})
            is_saved = all(committed.get(each, start) >= start for each, start in removed.starts.items())
            if not is_saved:
                # Kafka refuses this until the trigger's consumer has left its group.
                with contextlib.suppress(StoreError):
                    await admin.commit(group, removed.starts)
            events = sum(max(end - removed.starts[each], 0) for each, end in removed.ends.items())
            if events:
                found[group] = RemovedTrigger(
                    removed.trigger, removed.removed_at, Backlog(events - len(removed.done))
                )
            elif is_saved:
                self.forget(group)
        return found

    async def page(self, after: str | None) -> list[tuple[str, records.Parked]]:
        admin, _ = await self._ready()
        last = _parse_id(after) if after else ("", 0, -1)
        for group, removed in sorted(self._removed.items()):
            for partition, start in sorted(removed.starts.items()):
                if (group, partition) >= last[:2]:
                    first = max(start, last[2] + 1) if (group, partition) == last[:2] else start
                    async with self.browser.in_use:
                        found = await admin.on_thread(self._fetch, removed, partition, first)
                    if found:
                        return [(f"{group}/{partition}/{offset}", parked) for offset, parked in found]
        return []

    async def remove(self, ids: Sequence[str]) -> None:
        """Pass over these events. The next measurement moves the groups' offsets on."""
        for group, partition, offset in map(_parse_id, ids):
            # Past the limit, an event is merely listed again.
            if (removed := self._removed.get(group)) and len(removed.done) < _MOST_REMEMBERED:
                removed.done.add((partition, offset))

    def _fetch(self, removed: _Removed, partition: int, start: int) -> list[tuple[int, records.Parked]]:
        assert removed.ends
        end = removed.ends[partition]
        found = []
        for message in self.browser.messages(partition, start, end):
            offset = message.offset()
            if offset < end and (partition, offset) not in removed.done:
                record = from_kafka(message)
                found.append(
                    (
                        offset,
                        records.Parked(removed.trigger, records.STRANDED_REASON, removed.removed_at, record),
                    )
                )
            if len(found) == _PAGE:
                break
        return found


def _parse_id(text: str) -> tuple[str, int, int]:
    group, partition, offset = text.rsplit("/", 2)
    return group, int(partition), int(offset)
