"""Reads the topic by time, one partition after another. An id is `PARTITION/OFFSET`."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from gateway.stores.kafka.admin import Topic
from gateway.stores.kafka.cluster import KafkaCluster
from gateway.stores.kafka.records import from_kafka, stored_at
from gateway.stores.store import Stored
from gateway.values.quantities import MIB

_PAGE_EVENTS = 256
_PAGE_BYTES = MIB
# Each producer stamps its records by its own clock, so a few late times do not end the range.
_LATE_RECORDS_THAT_END_THE_RANGE = 1000


class KafkaHistory:
    def __init__(self, cluster: KafkaCluster) -> None:
        self._cluster = cluster
        self._browser = cluster.new_browser(cluster.config.topic)

    async def page(self, topic: Topic, since: float, until: float, after: str | None) -> list[Stored]:
        """Return the next events of one partition, or none at the end. Raises StoreError."""
        last_partition, last_offset = map(int, after.split("/")) if after else (-1, -1)
        # Kafka's times are whole milliseconds.
        since = int(max(since, 0) * 1000) / 1000
        ends = await self._cluster.admin.ends(topic)
        firsts = await self._cluster.admin.first_since(topic, since)
        for partition, end in sorted(ends.items()):
            if partition < last_partition:
                continue
            first = last_offset + 1 if partition == last_partition else firsts.get(partition)
            if first is None and not await self._ends_after(partition, end, since):
                continue
            if page := await self._browser.read(partition, first or 0, end, partial(_page, since, until)):
                return page
        return []

    async def _ends_after(self, partition: int, end: int, time: float) -> bool:
        """Whether the last record is this late. A server with no index by time says that none is."""
        return await self._browser.read(
            partition, max(end - 1, 0), end, lambda last: any(stored_at(each) >= time for each in last)
        )


def _page(since: float, until: float, messages: Iterator[Any]) -> list[Stored]:
    page: list[Stored] = []
    size = late_in_a_row = 0
    for message in messages:
        time = stored_at(message)
        late_in_a_row = late_in_a_row + 1 if time >= until else 0
        if since <= time < until:
            page.append(Stored(f"{message.partition()}/{message.offset()}", time, from_kafka(message)))
            size += len(page[-1].record)
        if (
            len(page) == _PAGE_EVENTS
            or size >= _PAGE_BYTES
            or late_in_a_row == _LATE_RECORDS_THAT_END_THE_RANGE
        ):
            break
    return page
