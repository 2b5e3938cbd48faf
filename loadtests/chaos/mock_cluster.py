"""The run's Kafka by default: librdkafka's mock, with several nodes and room for all of the run's events."""

import ctypes
import math
from contextlib import closing

from confluent_kafka import Consumer, TopicPartition

from loadtests.chaos.events import KAFKA_SHARE
from loadtests.chaos.mesh import NAMESPACE
from loadtests.chaos.triggers import TRIGGERS
from tests.rigs.stores import MockKafka

_NODES = 3
_ALL_NODES = -1
_TOPIC = f"knative-broker-{NAMESPACE}-kafka"
_GROUPS = [f"knative-trigger-{NAMESPACE}-{name}" for name, each in TRIGGERS.items() if each.broker == "kafka"]
# The mock keeps 5 MB of a partition. This many events fill about a third, which leaves room for replies,
# repeats and an uneven spread.
_EVENTS_FOR_EACH_PARTITION = 5000
_FEWEST_PARTITIONS = 6


class MockCluster(MockKafka):
    def __init__(self, events: int) -> None:
        """`events` is the number in the whole run."""
        super().__init__()
        library = self._library
        # The base class's cluster has one node, so a leader would have nowhere to move.
        library.rd_kafka_mock_cluster_destroy(self._cluster)
        self._cluster = ctypes.c_void_p(library.rd_kafka_mock_cluster_new(self._client, _NODES))
        library.rd_kafka_mock_group_initial_rebalance_delay_ms(self._cluster, 0)
        self.servers = library.rd_kafka_mock_cluster_bootstraps(self._cluster).decode()
        self.config = {"bootstrap.servers": self.servers}
        needed = math.ceil(events * KAFKA_SHARE / _EVENTS_FOR_EACH_PARTITION)
        self._partitions = range(max(needed, _FEWEST_PARTITIONS))
        library.rd_kafka_mock_topic_create(self._cluster, _TOPIC.encode(), len(self._partitions), _NODES)
        self._moves = 0
        # From known places, each later move changes every node.
        self.move_coordinators_and_leaders()

    def set_up(self, up: bool) -> None:
        library = self._library
        change = library.rd_kafka_mock_broker_set_up if up else library.rd_kafka_mock_broker_set_down
        change(self._cluster, _ALL_NODES)

    def move_coordinators_and_leaders(self) -> None:
        """Hand each group and each partition to the next node."""
        library, cluster = self._library, self._cluster
        self._moves += 1
        for place, group in enumerate(_GROUPS):
            library.rd_kafka_mock_coordinator_set(cluster, b"group", group.encode(), self._node_for(place))
        for number in self._partitions:
            library.rd_kafka_mock_partition_set_leader(
                cluster, _TOPIC.encode(), number, self._node_for(number)
            )

    def has_dropped_records(self) -> bool:
        """Return whether a partition has overflowed. If none has, a lost event is not the mock's fault."""
        with closing(Consumer({"bootstrap.servers": self.servers, "group.id": "audit"})) as consumer:
            return any(
                consumer.get_watermark_offsets(TopicPartition(_TOPIC, number), timeout=30)[0] > 0
                for number in self._partitions
            )

    def _node_for(self, place: int) -> int:
        return (place + self._moves) % _NODES + 1
