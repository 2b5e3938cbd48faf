"""Two instances share quotas and duplicates through a real Redis in cluster mode."""

import asyncio
from contextlib import ExitStack, asynccontextmanager

import pytest
import redis

from gateway.edge.limits.deduplication import Deduplicator
from gateway.edge.limits.shared_state import SharedState
from tests.rigs.programs import free_port
from tests.rigs.stores import redis_server
from tests.support import needs
from tests.support.in_process import until
from tests.support.waiting import eventually

FLAGS = "--cluster-enabled", "yes", "--repl-diskless-sync-delay", 0, "--appendonly", "no"


@pytest.fixture(scope="module")
def ports(tmp_path_factory):
    """The only node of one Cluster, and the nodes of another, which has two primaries and a replica."""
    needs.program("redis-server")
    with ExitStack() as stack:
        ports = {name: free_port() for name in ("only node", "first", "second", "replica")}
        buses = {name: free_port() for name in ports}
        clients = {
            name: stack.enter_context(redis.Redis(port=port, protocol=2)) for name, port in ports.items()
        }

        def cluster(name, *arguments):
            return clients[name].execute_command("CLUSTER", *arguments)

        for epoch, (name, port) in enumerate(ports.items(), 1):
            folder = tmp_path_factory.mktemp("node")
            stack.enter_context(redis_server(folder, port, *FLAGS, "--cluster-port", buses[name]))
            cluster(name, "SET-CONFIG-EPOCH", epoch)
        for name, *slots in (("only node", 0, 16383), ("first", 0, 8191), ("second", 8192, 16383)):
            cluster(name, "ADDSLOTSRANGE", *slots)
        for name, other in (("first", "second"), ("replica", "first"), ("replica", "second")):
            cluster(name, "MEET", "127.0.0.1", ports[other], buses[other])
        eventually(lambda: all(b"cluster_state:ok" in cluster(name, "INFO") for name in ports))
        cluster("replica", "REPLICATE", cluster("first", "MYID"))
        yield ports


@asynccontextmanager
async def instances_on(port):
    instances = [SharedState(f"redis://127.0.0.1:{port}", lambda _: None) for _ in range(2)]
    async with asyncio.TaskGroup() as tasks:
        following = [tasks.create_task(each.follow()) for each in instances]
        await until(lambda: all(each.is_up for each in instances), seconds=20)
        yield instances
        for task in following:
            task.cancel()


AT_EACH_NODE = pytest.mark.parametrize("node", ["only node", "first", "second", "replica"])


@AT_EACH_NODE
async def test_a_batch_that_one_instance_delivered_is_a_duplicate_at_the_other(ports, node):
    batch = [f"{node} {number}".encode() for number in range(20)]
    async with instances_on(ports[node]) as instances:
        one, other = map(Deduplicator, instances)
        await one.remember(batch, 600)
        assert await other.find([b"new", *batch]) == set(batch)


@AT_EACH_NODE
async def test_each_quota_is_counted_once_whichever_node_has_it(ports, node):
    keys = [f"{node} {number}" for number in range(20)]
    async with instances_on(ports[node]) as (one, other):
        assert await asyncio.gather(*(one.add(key, 2, 600) for key in keys)) == [2] * len(keys)
        assert [await other.add(key, 3, 600) for key in keys] == [5] * len(keys)
