"""`memory-broker start` and `redis-broker start`."""

import json
import os
import re
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
import redis

from gateway.cli.triggermesh.commands import memory_broker, redis_broker
from tests.rigs.programs import free_port
from tests.support import needs
from tests.support.process import Gateway, run, running
from tests.support.waiting import eventually
from tests.support.wire import ATTRIBUTES, BINARY

PROGRAMS = Path(sys.executable).parent


@pytest.fixture
def start(tmp_path):
    with ExitStack() as stack:

        def start_broker(store, *flags, **variables):
            port, admin, log = free_port(), free_port(), tmp_path / f"{store}.log"
            command = [PROGRAMS / f"{store}-broker", "start", "--admin-port", admin, *flags]
            environment = os.environ | {"PORT": str(port), "XDG_DATA_HOME": str(tmp_path)} | variables
            broker = Gateway(
                stack.enter_context(running(command, admin, log, env=environment)), admin, log, port, 0, None
            )
            stack.callback(broker.assert_no_crash)
            broker.wait_until_ready()
            return broker

        yield start_broker


@pytest.mark.parametrize("store", ["memory", "redis"])
def test_the_sample_config(request, start, sink, tmp_path, store):
    sample = needs.shared("samples/broker-config.yaml")
    flags = (
        ["--redis.address", f"0.0.0.0:{request.getfixturevalue('redis_port')}"] if store == "redis" else []
    )
    assert start(store, "--broker-config-path", sample, *flags).metric("gateway_sources") == 1

    # The same again, with its three ports moved to one that is free.
    config = tmp_path / "broker.conf"
    config.write_text(re.sub(r"http://localhost:(\d+)", rf"{sink.url}/\1", sample.read_text()))
    sink.answer = lambda received: 400 if (received.target, received.id) == ("/9999", "other") else 200
    broker = start(store, *flags, CONFIG_PATH=str(config), REDIS_STREAM="moved")
    assert broker.post("/any/path", BINARY | {"ce-type": "example.type"}).status == 200
    assert broker.post("/", BINARY | {"ce-id": "other"}).status == 200
    sink.wait_for(4)
    expected = [("/8888", "e1"), ("/9090", "other"), ("/9999", "e1"), ("/9999", "other")]
    assert sorted((each.target, each.id) for each in sink.received) == expected
    assert json.loads(broker.post("/healthz", method="GET").body) == {"ok": "true"}


def test_its_responses_say_that_it_takes_batches_whole(start, tmp_path):
    (config := tmp_path / "broker.conf").write_text(json.dumps({"triggers": {"t": None}}))
    assert start("memory", "--broker-config-path", config).post().headers["gateway-broker"] == "1"


def test_the_config_and_the_log_level_reload_and_ingest_is_enforced(start, sink, tmp_path):
    config, observability = tmp_path / "broker.conf", tmp_path / "observability.yaml"
    observability.write_text(needs.shared("samples/observability-config.yaml").read_text())
    config.write_text(json.dumps({"triggers": {"t": None}}))
    broker = start("memory", "--broker-config-path", config, "--observability-config-path", observability)
    assert broker.post("/", BINARY | {"ce-id": "waited"}).status == 200

    sink.answer = lambda _: 503 if len(sink.received) == 1 else 200
    target = {"URL": sink.url, "deliveryOptions": {"retry": 0}}
    trigger = {"target": target, "deliveryOptions": {"retry": 1, "backoffDelay": "PT0S"}}
    config.write_text(json.dumps({"ingest": {"user": "u", "password": "p"}, "triggers": {"t": trigger}}))
    eventually(lambda: sink.ids == ["waited"] * 2)
    assert [broker.post(login=login).status for login in (None, "u:wrong", "u:p")] == [401, 401, 200]

    for broken in ("", "triggers: {t: {filters: [{exakt: {type: a}}]}}"):
        seen = len(broker.logged("keeping the last Plan"))
        config.write_text(broken)
        eventually(lambda seen=seen: len(broker.logged("keeping the last Plan")) > seen)
        assert broker.post().status == 401

    def is_logged():
        before = len(broker.logged("request refused"))
        broker.post(method="DELETE", login="u:p")
        return len(broker.logged("request refused")) > before

    observability.write_text(observability.read_text().replace('"info"', '"error"'))
    config.write_text("{}")
    eventually(lambda: broker.post().status == 200)
    assert not is_logged()
    observability.write_text(observability.read_text().replace('"error"', '"debug"'))
    eventually(lambda: broker.logged("log level set")[-1]["to"] == "debug")
    assert is_logged()


def test_the_memory_buffer_is_bounded(start, sink):
    sink.gate.clear()
    config = json.dumps({"triggers": {"t": {"target": {"url": sink.url}}}})
    broker = start(
        "memory", "--memory.produce-timeout", "PT0.1S", BROKER_CONFIG=config, MEMORY_BUFFER_SIZE="3"
    )
    assert [broker.post().status for _ in range(4)] == [200, 200, 200, 503]
    sink.gate.set()
    eventually(lambda: broker.post().status == 200)


def test_takeover_of_a_stream_that_triggermesh_wrote(start, sink, redis_port):
    client = redis.Redis(port=redis_port)

    def written(name, more=""):
        return client.xadd("triggermesh", {"ce": json.dumps(ATTRIBUTES | {"id": name})[:-1] + more + "}"})

    client.xgroup_create("triggermesh", "default.t", "$", mkstream=True)
    finished, trimmed = written("finished"), written("trimmed")
    written("stranded", ',"datacontenttype":"application/json","data":{"p": 1.10},"ext":"x"')
    for consumer in ("pod-a", "pod-a", "pod-b"):
        client.xreadgroup("default.t", consumer, {"triggermesh": ">"}, 1)
    client.xack("triggermesh", "default.t", finished)
    client.xdel("triggermesh", trimmed)
    written("plus", ',"datacontenttype":"application/cdevents+json","data":"{\\"a\\": 1}"')
    written("text", ',"datacontenttype":"text/plain","data":"hi"')
    written("invalid", ',"data":{"customerId": 20207-19}')

    config = json.dumps({"triggers": {"t": {"target": {"url": sink.url}}}})
    broker = start(
        "redis",
        f"--redis.address=127.0.0.1:{redis_port}",
        "--redis.tracking-id-enabled",
        BROKER_CONFIG=config,
    )
    eventually(lambda: broker.metric("gateway_trigger_events_total") == 4)
    assert {each.id: each.body for each in sink.received} == {
        "stranded": b'{"p": 1.10}',
        "plus": b'{"a": 1}',
        "text": b"hi",
    }
    assert all(
        client.xrange("triggermesh", *[each.headers["ce-triggermeshbackendid"]] * 2) for each in sink.received
    )
    assert (len(broker.parked()), broker.metric("gateway_lost_events_total")) == (1, 1)
    eventually(lambda: client.xpending("triggermesh", "default.t")["pending"] == 0)


def test_bounds_replay_a_part_of_the_stream_and_max_len_trims_only_what_is_finished(start, sink, redis_port):
    client = redis.Redis(port=redis_port)
    for second in range(1, 401):
        client.xadd("triggermesh", {"ce": json.dumps(ATTRIBUTES | {"id": str(second)})}, f"{second}000-0")
    dates = {"start": "1970-01-01T00:05:01Z", "end": "1970-01-01T00:05:04Z"}
    triggers = {
        "dates": {"target": {"url": f"{sink.url}/dates"}, "bounds": {"byDate": dates}},
        "ids": {
            "target": {"url": f"{sink.url}/ids"},
            "bounds": {"byDate": dates, "byId": {"start": "302000-0"}},
        },
        "paused": {"bounds": {"byId": {"start": "250000"}}},
    }
    flags = (f"--redis.address=127.0.0.1:{redis_port}", "--redis.stream-max-len=10")
    start("redis", *flags, BROKER_CONFIG=json.dumps({"triggers": triggers}))
    eventually(lambda: client.xlen("triggermesh") < 400 and len(sink.received) == 3)
    assert sorted((each.target, each.id) for each in sink.received) == [
        ("/dates", "302"),
        ("/dates", "303"),
        ("/ids", "303"),
    ]
    assert len(client.xrange("triggermesh", "251000")) == 150


def test_redis_broker_trims_finished_entries_by_default(start, redis_port):
    client = redis.Redis(port=redis_port)
    pipeline = client.pipeline()
    for _ in range(1500):
        pipeline.xadd("triggermesh", {"ce": json.dumps(ATTRIBUTES)})
    pipeline.execute()
    start("redis", f"--redis.address=127.0.0.1:{redis_port}", BROKER_CONFIG="{}")
    eventually(lambda: 1000 <= client.xlen("triggermesh") < 1200)


def test_redis_broker_accepts_data_loss_with_its_flag(start, redis_port):
    redis.Redis(port=redis_port).config_set("appendonly", "no")
    flags = f"--redis.address=127.0.0.1:{redis_port}", "--redis.accept-data-loss"
    assert start("redis", *flags, BROKER_CONFIG="{}").post().status == 200


def test_every_documented_flag_is_there_with_its_variable():
    documented = set(re.findall(r"`(--[a-z.-]+)`", needs.shared("samples/broker-flags.md").read_text()))
    flags = {
        flag.opts[0]: flag.envvar
        for program in (memory_broker, redis_broker)
        for flag in program.commands["start"].params
    }
    assert len(documented) > 15
    assert [
        flag for flag in documented if re.sub("[.-]", "_", flag[2:]).upper() not in flags.get(flag, ())
    ] == []


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--broker-config-path", "absent.conf"], "absent.conf: cannot be read"),
        (["--broker-config", "{}", "--broker-config-path", "a"], "in one way"),
        (["--broker-config", "ingest: {password: p}"], "needs ingest.user"),
        (["--broker-config", "{}", "--redis.tls-key", "key.pem"], "PEM text"),
        (["--broker-config", "{}", "--redis.tls-enabled=maybe"], "true or false"),
    ],
)
def test_a_bad_start_ends_with_2(flags, message):
    ports = f"--port={free_port()}", f"--admin-port={free_port()}"
    result = run("start", *ports, *flags, program=[PROGRAMS / "redis-broker"])
    assert (result.returncode, message in result.stderr, "Traceback" in result.stderr) == (2, True, False)
