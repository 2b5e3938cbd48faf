"""Notices a change in the private or undocumented parts of redis-py that the gateway relies on.

When a digest differs, compare that part in the two versions of redis-py, and check it against connection.py,
client.py and failover/primary.py in gateway/stores/redis. Then run tests/stores/test_denied_networks.py,
tests/stores/redis and tests/broker -k Redis, and put the new digest here.
"""

import pytest
from redis.asyncio import ConnectionPool
from redis.asyncio.connection import SSLConnection

from gateway.stores.redis.connection import connection_class
from gateway.stores.redis.failover.primary import Primary
from tests.support.library_source import digest_of

REVIEWED = {
    # Every dial goes through `_connect`, and to what `_connection_arguments` gives.
    "redis.asyncio.connection:AbstractConnection.connect_check_health": "16ae910c857d",
    "redis.asyncio.connection:Connection._connect": "9fd265cf5118",
    "redis.asyncio.connection:Connection._connection_arguments": "707b25a5ad39",
    "redis.asyncio.connection:SSLConnection._connection_arguments": "19f9e82a9354",
    # Every connection is of the class that the pool, or the Cluster's node, was given after it was made.
    "redis.asyncio.connection:ConnectionPool.make_connection": "16f943ce251f",
    "redis.asyncio.cluster:ClusterNode.__init__": "e14a6503b04b",
    "redis.asyncio.cluster:ClusterNode.acquire_connection": "0fe0cfea2591",
    "redis.asyncio.cluster:NodesManager.__init__": "b933e892586f",
    "redis.asyncio.cluster:NodesManager.initialize": "cc9285a336dd",
    "redis.asyncio.cluster:NodesManager.move_slot": "f637c03a0f28",
    # Every reply is read with `_reader.read`.
    "redis._parsers.hiredis:_AsyncHiredisParser.on_connect": "958525111297",
    "redis._parsers.hiredis:_AsyncHiredisParser.read_from_socket": "9d2a6ab20d91",
    # The pool calls `connect` and `can_read` each time that it hands a connection out.
    "redis.asyncio.connection:AbstractConnection.connect": "d53f8058bde6",
    "redis.asyncio.connection:AbstractConnection.can_read": "549098148e5d",
    "redis.asyncio.connection:ConnectionPool.ensure_connection": "16e0bce41f9f",
    "redis.asyncio.connection:ConnectionPool.get_connection": "28748b3a3993",
    "redis.asyncio.connection:BlockingConnectionPool.get_connection": "288b7ce7eb5e",
    # A time-out of `math.inf` means none, and a failed read closes the connection.
    "redis.asyncio.connection:AbstractConnection.read_response": "1da338e89ca4",
}


@pytest.mark.parametrize("part", REVIEWED)
def test_a_part_of_redis_py_is_as_it_was_when_reviewed(part):
    assert digest_of(part) == REVIEWED[part], __doc__


def test_only_the_intended_members_of_a_connection_are_replaced():
    """Fails if redis-py drops a method that we replace, or gains a member with one of our names."""
    pool = ConnectionPool(connection_class=connection_class((), tls=True))
    Primary(None).take_charge_of(pool)
    classes = [each for each in pool.connection_class.__mro__ if each.__module__.startswith("gateway.")]
    ours = {name for each in classes for name in (*vars(each), *vars(each).get("__annotations__", ()))}
    theirs = SSLConnection()
    in_both = {name for name in ours if not name.startswith(("__", "_abc")) and hasattr(theirs, name)}
    replaced = "_connect _connection_arguments can_read connect on_connect_check_health read_response"
    assert in_both == set(replaced.split())
