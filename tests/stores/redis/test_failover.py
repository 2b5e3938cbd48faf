"""The store and the shared state through failovers of real Redis servers."""

import asyncio
import signal
from contextlib import closing

import pytest
import redis

from gateway.edge.limits.shared_state_url import pool_for
from gateway.errors import ConfigError
from gateway.stores import records
from tests.rigs.manifests import broker, reference_to, resource, source, trigger
from tests.rigs.programs import free_port
from tests.rigs.redis_failover import MASTER_NAME, OneAddress, Sentinel
from tests.support.traffic import steady_traffic
from tests.support.waiting import eventually
from tests.support.wire import BINARY

PROMISED_SECONDS = 10


def start_sentinel(started, tmp_path, redis_pair, lines=()):
    sentinel = started(Sentinel(tmp_path, redis_pair, down_after=1, lines=lines))
    sentinel.start()
    return sentinel


def through(*ports):
    addresses = ",".join(f"127.0.0.1:{port}" for port in ports)
    config = {"redis.sentinel-addresses": addresses, "redis.sentinel-master": MASTER_NAME}
    return config, f"redis+sentinel://{addresses}/{MASTER_NAME}"


def serve_on(serve, sink, config, shared_state, *more):
    """A source that deduplicates, in front of a broker. Both use the same Redis."""
    brokers = broker("b", "Redis", config)
    sources = source("s", {"ref": reference_to(brokers[0])}, path="/", deduplication={"window": "1h"})
    gateway = serve([*sources, *brokers, trigger("t", "b", sink.url), *more], "--shared-state", shared_state)
    eventually(lambda: gateway.metric("gateway_store_up") and not gateway.metric("gateway_shared_state_down"))
    return gateway


def assert_back_in_time(gateway, sink, redis_pair):
    """Ingest, delivery and the shared state all use the new primary."""
    primary = redis.Redis(port=redis_pair.ports[0])
    digests = len(primary.keys("gateway:seen:*"))

    def is_back():
        is_accepted = gateway.post(headers=BINARY | {"ce-id": "after"}).status == 202
        return is_accepted and "after" in sink.ids and len(primary.keys("gateway:seen:*")) > digests

    eventually(is_back, PROMISED_SECONDS)


def assert_nothing_is_lost(traffic, sink, redis_pair):
    # An event that only the old primary had may have been delivered from there, by luck.
    entries = redis.Redis(port=redis_pair.ports[0]).xrange("default.b")
    assert traffic.accepted <= {records.split(fields[b"record"])[0]["ce-id"] for _, fields in entries}
    eventually(lambda: traffic.accepted <= set(sink.ids))


def test_a_failover_behind_one_address_loses_nothing(serve, sink, started, redis_pair):
    address = f"127.0.0.1:{started(closing(OneAddress(redis_pair))).port}"
    gateway = serve_on(serve, sink, {"redis.address": address}, f"redis://{address}")
    with steady_traffic(gateway.port) as traffic:
        redis_pair.promote_the_replica()
        # The old primary still takes writes, which its demotion then discards.
        traffic.flows()
        redis_pair.demote_the_old_primary()
        assert_back_in_time(gateway, sink, redis_pair)
    assert_nothing_is_lost(traffic, sink, redis_pair)
    assert traffic.failures.keys() <= {503}


def test_connections_to_a_demoted_primary_are_replaced(serve, sink, started, redis_pair):
    address = f"127.0.0.1:{started(closing(OneAddress(redis_pair))).port}"
    config = {"redis.address": address, "redis.wait-for-replicas": "false"}
    gateway = serve_on(serve, sink, config, f"redis://{address}")
    redis_pair.promote_the_replica()
    redis_pair.demote_the_old_primary()
    with steady_traffic(gateway.port) as traffic:
        assert_back_in_time(gateway, sink, redis_pair)
    assert traffic.failures.keys() <= {503}


@pytest.mark.parametrize("cause", ["a crash", "an order"])
def test_a_failover_through_sentinel_loses_nothing(serve, sink, started, tmp_path, redis_pair, cause):
    sentinel = start_sentinel(started, tmp_path, redis_pair)
    gateway = serve_on(serve, sink, *through(free_port(), sentinel.port))
    with steady_traffic(gateway.port) as traffic:
        if cause == "a crash":
            redis_pair.primary.kill()
        else:
            sentinel.order_a_failover()
        sentinel.wait_for_the_failover()
        assert_back_in_time(gateway, sink, redis_pair)
    assert_nothing_is_lost(traffic, sink, redis_pair)


def test_a_failover_brings_no_false_report_of_a_loss(serve, sink, started, redis_pair):
    address = f"127.0.0.1:{started(closing(OneAddress(redis_pair))).port}"
    config = {"redis.address": address, "cloudevents-gateway/retention": "1s"}
    gateway = serve([*broker("b", "Redis", config), trigger("t", "b", sink.url)])
    replica = redis.Redis(port=redis_pair.ports[1])
    with steady_traffic(gateway.internal_port, "/default/b") as traffic:
        # A full copy brings the group's count of reads to the replica, where it then stands still.
        eventually(lambda: redis.Redis(port=redis_pair.ports[0]).xinfo_groups("default.b")[0]["entries-read"])
        replica.replicaof("no", "one")
        replica.replicaof("127.0.0.1", redis_pair.ports[0])
        eventually(lambda: replica.info()["master_link_status"] == "up")
        traffic.flows(100)
        redis_pair.promote_the_replica()
        redis_pair.demote_the_old_primary()
        traffic.flows(100)
    eventually(lambda: replica.xlen("default.b") == 0 and traffic.accepted <= set(sink.ids))
    assert not gateway.logged("events lost")


def test_writes_go_on_without_a_replica_that_hangs(serve, sink, redis_pair):
    gateway = serve(broker("b", "Redis", {"redis.address": f"127.0.0.1:{redis_pair.ports[0]}"}))
    assert gateway.post_inside("/default/b").status == 202
    redis_pair.replica.send_signal(signal.SIGSTOP)
    try:
        assert [gateway.post_inside("/default/b").status for _ in range(2)] == [202, 202]
    finally:
        redis_pair.replica.send_signal(signal.SIGCONT)
    assert redis.Redis(port=redis_pair.ports[0]).xlen("default.b") == 3


def test_sentinels_have_their_own_login_and_may_go_down(serve, sink, started, tmp_path, redis_pair):
    sentinel = start_sentinel(started, tmp_path, redis_pair, ["user watcher on >s3cr@t +@all"])
    redis.Redis(port=sentinel.port, protocol=2).execute_command("ACL", "SETUSER", "default", "off")
    config, url = through(sentinel.port)
    secret = resource(
        "v1", "Secret", "a", stringData={"sentinel.user": "watcher", "sentinel.password": "s3cr@t"}
    )
    login = "?sentinel_username=watcher&sentinel_password=s3cr%40t"
    gateway = serve_on(serve, sink, config | {"auth.secret.ref.name": "a"}, url + login, secret)
    sentinel.process.kill()
    redis.Redis(port=redis_pair.ports[0]).client_kill_filter(_type="normal")
    with steady_traffic(gateway.port):
        assert_back_in_time(gateway, sink, redis_pair)
    eventually(lambda: any("No Sentinel names a primary" in each for each in gateway.status()["alerts"]))
    assert "s3cr" not in gateway.log.read_text()


async def test_a_sentinel_that_missed_a_failover_does_not_lead_back(started, tmp_path, redis_pair):
    (tmp_path / "stale").mkdir()
    informed = start_sentinel(started, tmp_path, redis_pair, [f"sentinel config-epoch {MASTER_NAME} 7"])
    stale = start_sentinel(started, tmp_path / "stale", redis_pair)
    with redis.Redis(port=stale.port, protocol=2) as client:
        client.execute_command("SENTINEL", "REMOVE", MASTER_NAME)
        client.execute_command("SENTINEL", "MONITOR", MASTER_NAME, "127.0.0.1", free_port(), 2)
    _, primary = pool_for(through(stale.port, informed.port)[1])
    await primary.check()
    informed.process.kill()
    informed.process.wait()
    await primary.check()
    assert await primary.address() == ("127.0.0.1", redis_pair.ports[0])
    await primary.close()


def test_an_unknown_master_name_is_named(serve, started, tmp_path, redis_pair):
    config, _ = through(start_sentinel(started, tmp_path, redis_pair).port)
    gateway = serve(broker("b", "Redis", config | {"redis.sentinel-master": "typo"}))
    problem = eventually(lambda: gateway.logged("store is down"))[0]["problem"]
    assert "no Sentinel names a primary for typo: No such master" in problem


def test_a_primary_in_a_denied_network_is_refused_when_a_sentinel_names_it(
    serve, started, tmp_path, redis_pair
):
    sentinel = start_sentinel(started, tmp_path, redis_pair)
    redis.Redis(port=sentinel.port, protocol=2).execute_command(
        "SENTINEL", "MONITOR", "denied", "127.0.0.2", redis_pair.ports[0], 1
    )
    config = through(sentinel.port)[0] | {"redis.sentinel-master": "denied"}
    gateway = serve(broker("b", "Redis", config), "--deny-sink-network", "127.0.0.2/32")
    assert (
        "127.0.0.2 is in a denied network"
        in eventually(lambda: gateway.logged("store is down"))[0]["problem"]
    )


@pytest.mark.parametrize(
    "url",
    [
        "redis+sentinel://:s3cret@a:26379",
        "redis+sentinel://a b/m",
        "redis://:12/s3cret@host",
        "redis+sentinel://a/m/x",
        "redis+sentinel://a/m?sentinel_pasword=s3cret",
    ],
)
def test_a_wrong_sentinel_url_is_refused_with_the_right_form(url):
    with pytest.raises(ConfigError, match="HOST1:26379,HOST2:26379/MASTER/0") as caught:
        pool_for(url)
    assert "s3cret" not in str(caught.value)


@pytest.mark.parametrize("response", [b"+OK\r\n", b"*0\r\n", b"*-1\r\n", b":1\r\n"])
async def test_a_server_that_is_no_sentinel_is_named_as_the_cause(response):
    async def respond_to_each_command(reader, writer):
        with closing(writer):
            while line := await reader.readline():
                if line.startswith(b"*"):
                    writer.write(response)

    async with await asyncio.start_server(respond_to_each_command, "127.0.0.1", port := free_port()):
        _, primary = pool_for(through(port)[1])
        with pytest.raises(redis.RedisError, match="the response is not a Sentinel's"):
            await primary.check()
        await primary.close()
