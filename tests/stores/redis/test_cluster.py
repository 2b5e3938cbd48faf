"""Writes to a real Redis Cluster of two primaries, one of which has a replica."""

import signal
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import pytest
import redis

from gateway.plan.model import Capacity, TriggerPlan
from gateway.stores import records
from gateway.stores.errors import StoreUnavailable
from gateway.stores.redis import durability
from gateway.stores.redis.config import RedisConfig
from gateway.stores.redis.store import RedisStore
from gateway.stores.start_notes import StartNotes
from tests.rigs.programs import free_port
from tests.rigs.stores import redis_server
from tests.support import needs
from tests.support.in_process import event
from tests.support.waiting import eventually

RECORD = records.pack(event("1"), {})
FLAGS = (
    "--cluster-enabled",
    "yes",
    "--repl-diskless-sync-delay",
    0,
    "--cluster-allow-replica-migration",
    "no",
)


class Node(NamedTuple):
    port: int
    bus: int
    process: Any
    client: redis.Redis

    def cluster(self, *arguments):
        return self.client.execute_command("CLUSTER", *arguments)


class Cluster(NamedTuple):
    lone: Node
    """A primary with no replica."""
    primary: Node
    replica: Node

    def give(self, key, owner):
        for node in (owner, self.primary, self.lone):
            node.cluster("SETSLOT", owner.cluster("KEYSLOT", key), "NODE", owner.cluster("MYID"))


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    needs.program("redis-server")
    with ExitStack() as stack:

        def start(epoch):
            port, bus = free_port(), free_port()
            server = redis_server(tmp_path_factory.mktemp("node"), port, *FLAGS, "--cluster-port", bus)
            node = Node(port, bus, stack.enter_context(server), redis.Redis(port=port, protocol=2))
            node.cluster("SET-CONFIG-EPOCH", epoch)
            return node

        lone, primary, replica = nodes = Cluster(*map(start, (1, 2, 3)))
        lone.cluster("ADDSLOTSRANGE", 0, 8191)
        primary.cluster("ADDSLOTSRANGE", 8192, 16383)
        for node, other in ((lone, primary), (replica, primary), (replica, lone)):
            node.cluster("MEET", "127.0.0.1", other.port, other.bus)
        eventually(lambda: all(b"cluster_state:ok" in node.cluster("INFO") for node in nodes))
        # Redis ignores SIGTERM while it writes a new append-only file, as it would after the copy.
        replica.client.config_set("appendonly", "no")
        replica.cluster("REPLICATE", primary.cluster("MYID"))
        eventually(lambda: primary.client.info().get("slave0", {}).get("state") == "online")
        yield nodes


@pytest.fixture
async def store(cluster, tmp_path, monkeypatch):
    """Its stream `b` is on the lone primary, and its parked events are on the other."""
    monkeypatch.setattr(durability, "LONGEST_WAIT_SECONDS", 0.1)
    for node in (cluster.lone, cluster.primary):
        node.client.flushall()
    cluster.give("b", cluster.lone)
    cluster.give("b.parked", cluster.primary)
    config = RedisConfig((("127.0.0.1", cluster.lone.port),), "b", is_cluster=True)
    store = RedisStore(config, "me", (), StartNotes(tmp_path, "b"), lambda *_: None)
    store.configure(Capacity(), [TriggerPlan("t", "g")])
    await store.maintain()
    yield store
    await store.close()


@contextmanager
def frozen(node):
    node.process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        node.process.send_signal(signal.SIGCONT)


def migrate_the_stream(cluster):
    """Move it to the primary that has a replica. Until the slot is given too, the old owner responds ASK."""
    lone, primary, _ = cluster
    slot = lone.cluster("KEYSLOT", "b")
    primary.cluster("SETSLOT", slot, "IMPORTING", lone.cluster("MYID"))
    lone.cluster("SETSLOT", slot, "MIGRATING", primary.cluster("MYID"))
    lone.client.migrate("127.0.0.1", primary.port, "b", 0, 30_000)


async def test_an_event_is_not_parked_until_the_replica_of_that_stream_has_it(store, cluster):
    with frozen(cluster.replica), pytest.raises(StoreUnavailable, match="a replica is over"):
        await store.parked.add(records.Parked("t", "it failed", 0, RECORD))
    await store.append([RECORD])


async def test_a_redirected_event_is_not_accepted_until_the_new_primarys_replica_has_it(store, cluster):
    migrate_the_stream(cluster)
    cluster.give("b", cluster.primary)
    with frozen(cluster.replica), pytest.raises(StoreUnavailable, match="a replica is over"):
        await store.append([RECORD])
    assert cluster.primary.client.xlen("b") == 1


async def test_events_are_accepted_during_and_after_a_migration(store, cluster, monkeypatch):
    monkeypatch.setattr(durability, "LONGEST_WAIT_SECONDS", 60)
    migrate_the_stream(cluster)
    await store.append([RECORD])
    cluster.give("b", cluster.primary)
    await store.append([RECORD])
    assert cluster.primary.client.xlen("b") == 2
