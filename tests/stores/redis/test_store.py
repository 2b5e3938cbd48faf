"""Ways to reach Redis, and what others do to its stream."""

import asyncio
import json
import subprocess
from contextlib import ExitStack

import pytest
import redis
import trustme

from gateway.stores.errors import StoreError, StoreUnavailable
from gateway.stores.redis.client import GroupExists, RedisClient, StreamOrGroupGone, translated
from gateway.stores.redis.config import RedisConfig
from tests.rigs.manifests import broker, resource, trigger
from tests.rigs.programs import free_port
from tests.rigs.stores import redis_server
from tests.support import needs
from tests.support.brokers import RETRY_FOR_EVER, ids_at
from tests.support.process import run
from tests.support.waiting import eventually
from tests.support.wire import ATTRIBUTES, BINARY

PATH = "/default/b"


def on_redis(port, secret=None, **config):
    config = {"redis.address": f"127.0.0.1:{port}"} | {
        f"redis.{key.replace('_', '-')}": v for key, v in config.items()
    }
    if secret:
        return [
            *broker("b", "Redis", config | {"auth.secret.ref.name": "a"}),
            resource("v1", "Secret", "a", stringData=secret),
        ]
    return broker("b", "Redis", config)


def test_the_narrow_acl_delivers_and_an_event_that_cannot_be_parked_stays(serve, sink, redis_port):
    admin = redis.Redis(port=redis_port)
    admin.execute_command(
        "ACL", "SETUSER", "triggermesh1", "on", ">s3cret", "+@stream", "+client|id", "~triggermeshstream"
    )
    sink.answer = lambda received: 400 if received.id == "bad" else 202
    login = {"user": "triggermesh1", "password": "s3cret\n"}
    gateway = serve([*on_redis(redis_port, login, stream="triggermeshstream"), trigger("t", "b", sink.url)])
    assert [gateway.post_inside(PATH, BINARY | {"ce-id": name}).status for name in ("good", "bad")] == [
        202,
        202,
    ]
    (line,) = eventually(lambda: gateway.logged("cannot park, so the event will be tried again"))[:1]
    assert "add ~triggermeshstream.parked to its ACL" in line["reason"]
    eventually(
        lambda: gateway.metric("gateway_store_up") == gateway.metric("gateway_trigger_backlog_events") == 1
    )
    assert gateway.metric("gateway_trigger_blocked", step="parking") == 1
    assert gateway.row_of("default/t")["cannot_park"] == line["reason"]

    admin.execute_command("ACL", "SETUSER", "triggermesh1", "~triggermeshstream.parked")
    eventually(lambda: admin.xpending("triggermeshstream", "default.t")["pending"] == 0)
    assert (sink.ids.count("bad") > 1, gateway.parked()[0]["id"]) == (True, "bad")
    assert gateway.metric("gateway_trigger_blocked") == 0
    assert "s3cret" not in gateway.log.read_text()


@pytest.mark.parametrize("trust", ["private CA", "system roots", "none", "no client certificate"])
def test_tls(serve, tmp_path, trust, monkeypatch):
    needs.program("redis-server")
    authority, port = trustme.CA(), free_port()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "server.pem")
    client = authority.issue_cert("client.test")
    secret = {
        "user.crt": client.cert_chain_pems[0].bytes().decode(),
        "user.key": client.private_key_pem.bytes().decode(),
    }
    if trust == "system roots":
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    elif trust != "none":
        secret = {"ca.crt": authority.cert_pem.bytes().decode(), **(secret if trust == "private CA" else {})}
    files = [word for flag in ("cert", "key") for word in (f"--tls-{flag}-file", tmp_path / "server.pem")]
    with redis_server(
        tmp_path, port, "--port", 0, "--tls-port", port, "--tls-ca-cert-file", tmp_path / "ca.pem", *files
    ):
        gateway = serve(on_redis(port, secret, tls_enabled="true"))
        assert gateway.post_inside(PATH).status == (202 if trust in ("private CA", "system roots") else 503)


def test_a_cluster_whose_slot_moves(serve, sink, tmp_path):
    cli, ports = needs.program("redis-cli"), [free_port() for _ in range(3)]
    addresses = [f"127.0.0.1:{port}" for port in ports]
    sink.answer = lambda received: 400 if received.id == "bad" else 202
    with ExitStack() as stack:
        for port in ports:
            stack.enter_context(
                redis_server(
                    tmp_path / str(port), port, "--cluster-enabled", "yes", "--cluster-port", free_port()
                )
            )
        subprocess.run(
            [cli, "--cluster", "create", *addresses, "--cluster-yes"], check=True, capture_output=True
        )
        nodes = [redis.Redis(port=port, decode_responses=True) for port in ports]
        eventually(lambda: all(node.cluster("info")["cluster_state"] == "ok" for node in nodes))
        config = {"redis.cluster-addresses": ",".join(addresses)}
        gateway = serve([*broker("b", "Redis", config), trigger("t", "b", sink.url)])
        assert [gateway.post_inside(PATH, BINARY | {"ce-id": name}).status for name in ("good", "bad")] == [
            202,
            202,
        ]
        eventually(lambda: gateway.logged("event parked"))

        owner = next(node for node in nodes if "default.b" in node.keys())  # noqa: SIM118
        heir, slot = next(node for node in nodes if node is not owner), owner.cluster("keyslot", "default.b")
        heir.cluster("setslot", slot, "importing", owner.cluster("myid"))
        owner.cluster("setslot", slot, "migrating", heir.cluster("myid"))
        owner.migrate("127.0.0.1", ports[nodes.index(heir)], "default.b", 0, 5000)
        for node in (heir, owner):
            node.cluster("setslot", slot, "node", heir.cluster("myid"))
        eventually(lambda: gateway.post_inside(PATH, BINARY | {"ce-id": "moved"}).status == 202)
        eventually(lambda: "moved" in sink.ids)
        assert gateway.parked()[0]["id"] == "bad"


def test_entries_that_cannot_be_read_are_parked_as_they_are(serve, sink, redis_port):
    client, gateway = (
        redis.Redis(port=redis_port),
        serve([*on_redis(redis_port), trigger("t", "b", sink.url)]),
    )
    eventually(lambda: gateway.metric("gateway_store_up"))
    injected = json.dumps({"specversion": "1.0", "id": "a\r\nx: y", "source": "s", "type": "t"})
    for fields in ({"other": "thing"}, {"record": b"\x01junk"}, {"record": b"\x09newer"}, {"ce": injected}):
        client.xadd("default.b", fields)
    gateway.post_inside(PATH)
    eventually(lambda: gateway.metric("gateway_trigger_events_total") == 5)
    assert sink.ids == ["e1"]
    assert sum("format 9" in event["reason"] for event in gateway.parked()) == 1
    kept = b"".join(fields[b"record"] for _, fields in client.xrange("default.b.parked"))
    assert all(text in kept for text in (b"thing", b"\x01junk", b"\x09newer", injected.encode()))


def test_what_someone_else_trims_is_counted_and_a_lost_stream_is_made_again(serve, sink, redis_port):
    client, running = redis.Redis(port=redis_port), [*on_redis(redis_port), trigger("t", "b", sink.url)]
    sink.answer = lambda _: 503
    gateway = serve(running)
    gateway.post_inside(PATH)
    sink.wait_for(1)
    gateway.reload(
        [*on_redis(redis_port), trigger("t", "b", {"ref": {"apiVersion": "a/v1", "kind": "A", "name": "a"}})]
    )
    for _ in range(2):
        gateway.post_inside(PATH)
    eventually(
        lambda: (
            client.xpending("default.b", "default.t")["consumers"]
            == [{"name": b"gateway:waiting", "pending": 3}]
        )
    )
    # In one step, so that the new entry is gone before the trigger can read it.
    client.pipeline().xadd("default.b", {"other": "thing"}).xtrim("default.b", 0, approximate=False).execute()
    eventually(lambda: gateway.metric("gateway_lost_events_total") == 1)
    sink.reset()
    gateway.reload(running)
    eventually(lambda: gateway.metric("gateway_lost_events_total") == 4)

    client.flushall()
    eventually(lambda: gateway.post_inside(PATH, BINARY | {"ce-id": "after"}).status == 202)
    eventually(lambda: sink.ids == ["after"])
    assert gateway.metric("gateway_lost_events_total") == 4


def test_another_programs_group_or_consumer_stops_nothing(serve, sink, redis_port):
    client = redis.Redis(port=redis_port)
    for group in ("theirs", "default.t"):
        client.xgroup_create("default.b", group, "$", mkstream=True)
    client.xgroup_createconsumer("default.b", "default.t", "removed-at-x")
    config = {"redis.address": f"127.0.0.1:{redis_port}", "cloudevents-gateway/max-events": "5"}
    gateway = serve([*broker("b", "Redis", config), trigger("t", "b", sink.url)])
    eventually(lambda: gateway.post_inside(PATH) and len(sink.received) > 10)
    assert client.xlen("default.b") > 10


def test_a_trigger_that_is_added_over_maxmemory_waits_alone(serve, sink, redis_port):
    client = redis.Redis(port=redis_port)
    old = [*on_redis(redis_port), trigger("old", "b", f"{sink.url}/old", delivery=RETRY_FOR_EVER)]
    sink.answer = lambda _: 503
    gateway = serve([*old, trigger("removed", "b", f"{sink.url}/removed")])
    assert gateway.post_inside(PATH, BINARY | {"ce-id": "before"}).status == 202
    client.config_set("maxmemory", 1)
    gateway.reload([*old, trigger("new", "b", f"{sink.url}/new")])
    (line,) = eventually(lambda: gateway.logged("trigger cannot read"))
    assert (line["trigger"], "over maxmemory" in line["problem"]) == ("default/new", True)
    assert gateway.row_of("default/new")["cannot_read"] == line["problem"]
    assert gateway.metric("gateway_trigger_blocked", trigger="default/new") == 1

    sink.reset()
    eventually(lambda: gateway.metric("gateway_trigger_events_total", trigger="default/old") == 1)
    consumers = client.xinfo_consumers("default.b", "default.removed")
    client.config_set("maxmemory", 0)
    assert gateway.post_inside(PATH, BINARY | {"ce-id": "after"}).status == 202
    eventually(lambda: ids_at(sink, "/new") == ["after"] and gateway.logged("trigger reads again"))
    assert not gateway.logged("store is down")
    # Without this stamp, the removed trigger's backlog could never be listed or dropped.
    assert any(each["name"].startswith(b"removed-at-") for each in consumers)


def test_a_trigger_whose_group_is_refused_misses_nothing_across_a_restart(serve, sink, redis_port):
    client = redis.Redis(port=redis_port)
    old = [
        *broker("b", "Redis", {"redis.address": f"127.0.0.1:{redis_port}", "redis.stream-max-len": "1"}),
        trigger("old", "b", f"{sink.url}/old"),
    ]
    gateway = serve(old)
    assert gateway.post_inside(PATH, BINARY | {"ce-id": "before"}).status == 202
    client.execute_command("ACL", "SETUSER", "default", "-xgroup")
    both = [*old, trigger("new", "b", f"{sink.url}/new")]
    gateway.reload(both)
    # Enough for Redis to trim whole blocks of them, if nothing held that back.
    ids = [str(number) for number in range(250)]
    assert {gateway.post_inside(PATH, BINARY | {"ce-id": each}).status for each in ids} == {202}
    eventually(lambda: len(sink.at("/old")) == 251 and gateway.row_of("default/new")["backlog"] > 0)
    eventually(lambda: gateway.row_of("default/old")["backlog"] == 0)
    assert "Add +@stream" in gateway.row_of("default/new")["cannot_read"]

    gateway.kill()
    client.execute_command("ACL", "SETUSER", "default", "+xgroup")
    serve(both)
    eventually(lambda: sorted(ids_at(sink, "/new")) == sorted(ids))


@pytest.mark.parametrize(
    ("risk", "fix"),
    [
        ({"appendonly": "no"}, ("appendonly", "yes")),
        ({"maxmemory": "1gb", "maxmemory-policy": "allkeys-lru"}, ("maxmemory-policy", "noeviction")),
    ],
)
def test_a_redis_that_can_lose_events_takes_none_until_it_is_fixed(serve, sink, redis_port, risk, fix):
    client = redis.Redis(port=redis_port)
    client.xgroup_create("default.b", "default.t", mkstream=True)
    client.xadd("default.b", {"ce": json.dumps(ATTRIBUTES | {"id": "stored"})})
    for setting in risk.items():
        client.config_set(*setting)
    gateway = serve([*on_redis(redis_port), trigger("t", "b", sink.url)])
    refusal = gateway.post_inside(PATH)
    assert refusal.status == 503
    for text in (refusal.body.decode(), str(eventually(lambda: gateway.logged("store needs attention")))):
        assert " ".join(fix) in text
        assert "redis.accept-data-loss" in text
    eventually(lambda: sink.ids == ["stored"])
    client.config_set(*fix)
    eventually(lambda: gateway.post_inside(PATH).status == 202 and not gateway.status()["alerts"])
    # Redis ignores SIGTERM while it writes its first append-only file.
    eventually(lambda: not client.info()["aof_rewrite_in_progress"])


def test_the_operator_can_accept_a_redis_that_loses_events(serve, redis_port):
    redis.Redis(port=redis_port).config_set("appendonly", "no")
    gateway = serve(on_redis(redis_port, accept_data_loss="true"))
    assert (gateway.post_inside(PATH).status, gateway.status()["alerts"]) == (202, [])


def test_no_request_waits_for_a_slow_subscriber_when_the_config_map_is_edited(serve, sink, redis_port):
    gateway = serve([*on_redis(redis_port), trigger("t", "b", sink.url)])
    sink.gate.clear()
    assert gateway.post_inside(PATH, BINARY | {"ce-id": "slow"}).status == 202
    sink.wait_for(1)
    gateway.reload([*on_redis(redis_port, processing_timeout="1m"), trigger("t", "b", sink.url)])
    assert gateway.post_inside(PATH, BINARY | {"ce-id": "meanwhile"}).status == 202
    sink.gate.set()
    eventually(lambda: "meanwhile" in sink.ids)
    # A request that waited would have outlasted the first delivery, which is then made again.
    assert sink.ids == ["slow", "meanwhile"]


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("XINFO GROUPS missing", StreamOrGroupGone),
        ("XREADGROUP GROUP missing me STREAMS s >", StreamOrGroupGone),
        ("XGROUP CREATE s g $", GroupExists),
        ("NOGROUP no such key", StoreUnavailable),
    ],
)
async def test_an_error_of_redis_gets_its_type_from_its_code(redis_port, command, expected):
    client = RedisClient(RedisConfig((("127.0.0.1", redis_port),), "s"), denied=()).redis
    await client.xgroup_create("s", "g", mkstream=True)
    with pytest.raises(StoreError) as caught, translated():
        await client.execute_command(*command.split())
    await client.aclose()
    assert type(caught.value) is expected


async def test_a_task_that_talks_to_redis_can_be_cancelled_at_any_moment(redis_port):
    """A dispatcher that missed its cancellation would never end, nor be replaced after an edit."""
    client = RedisClient(RedisConfig((("127.0.0.1", redis_port),), "s"), denied=()).redis

    async def ask_twice():
        for _ in range(2):
            with translated():
                await client.ping()

    for turns in range(30):
        await client.ping()
        task = asyncio.create_task(ask_twice())
        for _ in range(turns):
            await asyncio.sleep(0)
        was_running = task.cancel()
        await asyncio.wait([task])
        assert task.cancelled() == was_running
    await client.aclose()


def test_a_store_that_is_down_hides_no_other_brokers_parked_events(serve, sink):
    sink.answer = lambda _: 400
    gateway = serve([*on_redis(free_port()), *broker("z"), trigger("t", "z", sink.url)])
    assert gateway.post_inside("/default/z").status == 202
    eventually(lambda: gateway.metric("gateway_trigger_parked_events"))
    result = run("parked", "list", "--admin-port", gateway.admin_port)
    assert (result.returncode, "default/t" in result.stdout) == (1, True)
    assert "For broker/default/b" in result.stderr
