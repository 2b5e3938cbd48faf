"""Reading a Kafka topic by time, where each producer stamps its own records."""

import math
import os
import secrets
import time
from collections import Counter

import pytest
from confluent_kafka import Producer, TopicPartition
from confluent_kafka.admin import AdminClient

from gateway.stores import records
from gateway.stores.kafka.config import KafkaConfig
from gateway.stores.kafka.store import KafkaStore
from gateway.stores.start_notes import StartNotes
from gateway.stores.store import HISTORY_PAGE_EVENTS, HistoryQuery
from tests.support.history import pages_of

# Recent, so that retention leaves the records alone.
START = int(time.time()) - 3600
HEADERS = {"ce_specversion": "1.0", "ce_source": "s", "ce_type": "t"}


class Topic:
    def __init__(self, servers, folder):
        self._name = name = f"t{secrets.token_hex(4)}"
        self._servers, self._written = servers, Counter()
        self._producer = Producer({"bootstrap.servers": servers})
        stamps = {"message.timestamp.type": "CreateTime", "retention.bytes": str(2**30)}
        config = KafkaConfig(
            client={"bootstrap.servers": servers}, topic=name, partitions=4, topic_config=stamps
        )
        self.store = KafkaStore(config, (), StartNotes(folder, name), lambda *_: None, lambda: 1)

    def write(self, partition, seconds, size=0):
        """Add a record at each of these times, with the partition and the time as its id."""
        for each in seconds:
            headers = HEADERS | {"ce_id": f"{partition}:{each}"}
            self._written[partition] += 1
            stamp = (START + each) * 1000
            self._producer.produce(
                self._name, bytes(size), partition=partition, timestamp=stamp, headers=headers
            )
        assert self._producer.flush(30) == 0

    def trim(self, partition, keep):
        """Leave a partition's last records. The mock does that by itself, and keeps about 5 MB."""
        if os.environ.get("TEST_KAFKA_SERVERS"):
            admin = AdminClient({"bootstrap.servers": self._servers})
            start = TopicPartition(self._name, partition, self._written[partition] - keep)
            for deleting in admin.delete_records([start]).values():
                deleting.result(30)

    async def pages(self, since, until, **options):
        pages = await pages_of(self.store, HistoryQuery(START + since, START + until, **options))
        ids = [[records.unpack(each.record)[0].attributes["id"] for each in page.events] for page in pages]
        return [page for page in ids if page]


@pytest.fixture
async def topic(kafka_servers, tmp_path):
    made = Topic(kafka_servers, tmp_path)
    assert await made.pages(-math.inf, math.inf) == []
    yield made
    await made.store.close()


async def test_a_partition_with_nothing_in_the_range_does_not_end_it(topic):
    topic.write(0, [1, 2])
    topic.write(1, [90])
    topic.write(3, [5, 10, 15, 20, 25])
    assert await topic.pages(10, 20) == [["3:10", "3:15"]]
    assert await topic.pages(100, 200) == []


async def test_records_from_clocks_that_are_wrong_hide_no_others(topic):
    topic.write(0, [10, 3000, 11, 1, 12])
    assert await topic.pages(10, 20) == [["0:10", "0:11", "0:12"]]


@pytest.mark.parametrize("newest_first", [False, True])
async def test_partitions_are_merged_by_time_in_pages_of_bounded_size(topic, newest_first):
    topic.write(0, range(0, 3000, 2))
    topic.write(1, range(1, 1001, 2))
    topic.write(2, range(2001, 2017, 2), size=600_000)
    pages = await topic.pages(-math.inf, math.inf, newest_first=newest_first)
    times = sorted([*range(0, 3000, 2), *range(1, 1001, 2), *range(2001, 2017, 2)], reverse=newest_first)
    assert [int(each[2:]) for page in pages for each in page] == times
    assert max(map(len, pages)) <= HISTORY_PAGE_EVENTS
    assert max(sum(each.startswith("2:") for each in page) for page in pages) <= 4


async def test_history_begins_where_the_partition_that_was_trimmed_furthest_does(topic):
    topic.write(0, [1])
    topic.write(1, range(10, 18), size=900_000)
    topic.write(2, [50])
    topic.trim(1, keep=5)
    assert await topic.store.history_begins() == START + 13
    assert [each for page in await topic.pages(-math.inf, 15) for each in page] == ["0:1", "1:13", "1:14"]
