"""Finds the triggers whose oldest events Kafka's retention will soon remove from a topic."""

import asyncio
import math
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import NamedTuple

from gateway.bounds.clock import Clock
from gateway.stores.errors import StoreError
from gateway.stores.kafka.cluster import KafkaCluster
from gateway.stores.kafka.position import Offsets
from gateway.stores.kafka.records import stored_at

_NEAR = 0.75
_KAFKAS_DEFAULTS = {"cleanup.policy": "delete", "retention.ms": "604800000", "retention.bytes": "-1"}
_LONGEST_PAUSE_SECONDS = 30
_CHECKS_PER_RETENTION = 100
_MEASURING_WAITS_SECONDS = 0.5
_MOST_NAMED = 5


class _Retention(NamedTuple):
    seconds: float
    partition_bytes: float

    @classmethod
    def of(cls, settings: Mapping[str, str]) -> "_Retention":
        settings = {**_KAFKAS_DEFAULTS, **settings}
        milliseconds, size = (
            int(text) if text.isdecimal() and "delete" in settings["cleanup.policy"] else math.inf
            for text in (settings["retention.ms"], settings["retention.bytes"])
        )
        return cls(milliseconds / 1000, size)


class RetentionWatch:
    """Compares backlogs with one topic's retention, and words the warnings.

    It reads the topic's settings and a few records' times now and then, in the background.
    """

    def __init__(self, cluster: KafkaCluster, topic: str, assumed: Mapping[str, str], clock: Clock) -> None:
        """`assumed` has the settings to go by if the user may not read the topic's own."""
        self._cluster = cluster
        self._topic = topic
        self._clock = clock
        self._browser = cluster.new_browser(topic)
        self._retention = _Retention.of(assumed)
        self._old_before: dict[int, int] = {}
        """By partition, the offset before which the records are near the retention by their age."""
        self._earlier_ends: Offsets = {}
        self._checked_at = -math.inf
        self._checking: asyncio.Task[None] | None = None

    async def near(self, firsts: Mapping[str, Offsets], ends: Offsets, record_bytes: float) -> list[str]:
        """Name those whose first offset in some partition has used up three quarters of the retention."""
        pause = min(self._retention.seconds / _CHECKS_PER_RETENTION, _LONGEST_PAUSE_SECONDS)
        is_due = self._clock.steady() - self._checked_at >= pause
        if is_due and any(firsts.values()) and (self._checking is None or self._checking.done()):
            self._checked_at = self._clock.steady()
            self._checking = asyncio.create_task(
                self._check(firsts.values(), ends), name="watch the retention"
            )
            await asyncio.wait([self._checking], timeout=_MEASURING_WAITS_SECONDS)
        most_bytes = self._retention.partition_bytes * _NEAR
        return sorted(
            name
            for name, offsets in firsts.items()
            if any(
                offset < self._old_before.get(partition, 0)
                or (ends.get(partition, 0) - offset) * record_bytes >= most_bytes
                for partition, offset in offsets.items()
            )
        )

    async def seconds_if_by_age_alone(self) -> float | None:
        """Return the topic's retention, or None if size counts too or the settings cannot be read."""
        with suppress(StoreError):
            seconds, size = _Retention.of(await self._cluster.admin.settings(self._topic))
            return seconds if seconds < size == math.inf else None
        return None

    def warnings(self, names: list[str], which: str, fix: str) -> list[str]:
        if not names:
            return []
        return [
            f"Kafka's retention will soon remove the oldest {which} events of "
            f"{_listed(names)} from the topic {self._topic}. {fix}."
        ]

    def warnings_of_removed(self, names: list[str]) -> list[str]:
        if not names:
            return []
        return [
            f"Kafka has removed unfinished events of {_listed(names)} from the topic {self._topic}. "
            "Some may still be in the gateway's memory, so get them delivered before you restart it."
        ]

    async def close(self) -> None:
        if self._checking:
            self._checking.cancel()
            await asyncio.wait([self._checking])

    async def _check(self, firsts: Collection[Offsets], ends: Offsets) -> None:
        earlier_ends, self._earlier_ends = self._earlier_ends, ends
        with suppress(StoreError):
            self._retention = _Retention.of(await self._cluster.admin.settings(self._topic))
        for partition, end in earlier_ends.items():
            # What came after the last check is young. So no record is read for triggers that keep up.
            offsets = sorted({each[partition] for each in firsts if each.get(partition, end) < end})
            with suppress(StoreError):
                self._old_before[partition] = await self._end_of_the_old(partition, offsets, end)
        await self._browser.close()

    async def _end_of_the_old(self, partition: int, offsets: list[int], end: int) -> int:
        """Bisect the offsets by their records' times, and return the one after the last that is old."""
        old_at = self._clock.steady() - self._retention.seconds * _NEAR
        low, high = 0, len(offsets) if old_at > 0 else 0
        while low < high:
            middle = (low + high) // 2
            time = await self._browser.read(
                partition, offsets[middle], end, lambda records: next(map(stored_at, records), math.inf)
            )
            low, high = (middle + 1, high) if time <= old_at else (low, middle)
        return offsets[low - 1] + 1 if low else 0


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(names[:_MOST_NAMED]) + more
