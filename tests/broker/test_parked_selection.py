"""Which events `gateway parked` lists, replays and drops."""

import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.rigs.manifests import broker, trigger
from tests.rigs.programs import free_port, running
from tests.support.process import Gateway, run
from tests.support.waiting import eventually
from tests.support.wire import Wire, request

BOTH = ["default/payments", "shop/payments"]


@pytest.fixture
def gateway(serve, sink):
    """A trigger named payments in each of two namespaces, with one parked event each."""
    sink.answer = lambda _: 400
    in_default = [*broker("b"), trigger("payments", "b", sink.url)]
    in_shop = [each | {"metadata": each["metadata"] | {"namespace": "shop"}} for each in in_default]
    gateway = serve(in_default + in_shop)
    for namespace in ("default", "shop"):
        assert gateway.post_inside(f"/{namespace}/b").status == 202
    eventually(lambda: gateway.metric("gateway_trigger_parked_events") == 2)
    sink.reset()
    return gateway


def triggers(events):
    return [event["trigger"] for event in events]


def parked(gateway, *arguments, **variables):
    return run("parked", *arguments, "--admin-port", gateway.admin_port, env=os.environ | variables)


def test_a_bare_name_lists_only_the_default_namespace(gateway):
    assert triggers(gateway.parked("list", "--trigger", "payments")) == ["default/payments"]


@pytest.mark.parametrize("action", ["replay", "drop"])
def test_a_bare_name_leaves_other_namespaces_parked(gateway, action):
    assert triggers(gateway.parked(action, "--trigger", "payments")) == ["default/payments"]
    assert triggers(gateway.parked()) == ["shop/payments"]


def test_a_trigger_of_memory_broker_is_selected_by_its_bare_name(started, sink, tmp_path):
    sink.answer = lambda _: 400
    port, admin_port, log = free_port(), free_port(), tmp_path / "broker.log"
    config = {"triggers": {name: {"target": {"url": sink.url}} for name in ("payments", "other")}}
    environment = os.environ | {"PORT": str(port), "BROKER_CONFIG": json.dumps(config)}
    command = [Path(sys.executable).parent / "memory-broker", "start", "--admin-port", admin_port]
    gateway = Gateway(
        started(running(command, admin_port, log, env=environment)), admin_port, log, port, 0, None
    )
    gateway.wait_until_ready()
    assert gateway.post().status == 200
    eventually(lambda: gateway.metric("gateway_trigger_parked_events") == 2)
    assert triggers(gateway.parked("drop", "--trigger", "payments")) == ["payments"]


def test_no_variable_selects_what_is_dropped_or_replayed(gateway):
    variables = {"ALL": "true", "TRIGGER": "shop/payments", "SINCE": "1d", "UNTIL": "0s"}
    for name, value in variables.items():
        assert parked(gateway, "drop", **{f"GATEWAY_{name}": value}).returncode == 2
    assert "Use --trigger" in parked(gateway, "replay", GATEWAY_TRIGGER="payments").stderr
    assert triggers(gateway.parked()) == BOTH


def test_no_variable_widens_a_drop(gateway):
    result = parked(
        gateway, "drop", "--trigger", "payments", GATEWAY_ALL="true", GATEWAY_TRIGGER="shop/payments"
    )
    assert result.returncode == 0
    assert triggers(gateway.parked()) == ["shop/payments"]


def test_an_empty_trigger_is_refused(gateway):
    for action in ("replay", "drop"):
        assert parked(gateway, action, "--trigger", "", "--since", "1d").returncode == 2
    assert gateway.admin("/parked?broker=broker/shop/b&trigger=", method="DELETE").status == 400
    assert triggers(gateway.parked()) == BOTH


def test_the_start_of_1970_limits_a_drop_like_any_other_time(gateway):
    assert parked(gateway, "drop", "--trigger", "payments", "--until", "1970-01-01T00:00:00Z").returncode == 0
    assert triggers(gateway.parked()) == BOTH


def test_an_age_may_end_in_ago_as_the_help_says(gateway):
    assert "'2h ago'" in " ".join(run("parked", "list", "--help").stdout.split())
    assert triggers(gateway.parked("list", "--since", "2h ago")) == BOTH
    assert "Parked: 0." in parked(gateway, "list", "--until", "2h ago").stderr


@pytest.mark.parametrize("text", ["yesterday", "2031-02-03T04:05:06", "20310203", "2031", ""])
def test_a_bad_time_is_told_the_forms_that_work(text):
    result = run("parked", "list", "--since", text, "--admin-port", free_port())
    assert result.returncode == 2
    assert "2031-02-03T04:05:06Z, or an age, such as 2h or '2h ago'" in result.stderr


def test_two_replays_at_once_send_an_event_once(gateway, sink):
    sink.gate.clear()
    with Wire(gateway.admin_port) as first, Wire(gateway.admin_port) as second:
        for wire in (first, second):
            wire.send(request("/parked?broker=broker/shop/b", {"host": "localhost"}, method="PUT"))
        sink.wait_for(1)
        sink.gate.set()
        handled = [len(json.loads(wire.answer().body)["events"]) for wire in (first, second)]
    assert (sorted(handled), len(sink.received)) == ([0, 1], 1)


def test_an_interrupted_replay_says_how_to_find_what_is_left(gateway, sink):
    sink.gate.clear()
    with ThreadPoolExecutor(1) as pool:
        replay = pool.submit(parked, gateway, "replay")
        sink.wait_for(1)
        gateway.kill()
    assert (replay.result().returncode, "`gateway parked list`" in replay.result().stderr) == (1, True)


def test_a_removed_trigger_is_known_while_it_has_events_but_takes_none(gateway):
    gateway.reload(broker("b"))
    assert parked(gateway, "list", "--trigger", "payments", "--until", "1d").returncode == 0
    assert parked(gateway, "replay", "--trigger", "payments", "--to", "payments").returncode == 2
