"""What `gateway events` selects, prints and refuses."""

import base64
import json
import signal
import subprocess
from itertools import count

import pytest
from click.testing import CliRunner

from gateway.broker.replay_pacing import MOST_AHEAD_IN_ORDER
from gateway.cli.main import main
from tests.rigs.manifests import broker, resource, trigger
from tests.rigs.programs import GATEWAY, free_port
from tests.support.brokers import NO_ADDRESS, finished, of_type
from tests.support.channels import subscription
from tests.support.plans import placed
from tests.support.process import run
from tests.support.waiting import eventually
from tests.support.wire import ATTRIBUTES, BATCH, BINARY, STRUCTURED, Wire, envelope

KEPT = {"cloudevents-gateway/retention": "1h"}
NUMBERS = count()


def shared_resources(sink_url):
    channel = resource("messaging.knative.dev/v1", "Channel", "c")
    in_shop = [
        *broker("b", config=KEPT),
        *broker("refused", config=KEPT),
        trigger("billing", "b", f"{sink_url}/billing", **of_type("bill")),
        trigger("paused", "b", NO_ADDRESS, **of_type("never")),
        trigger("twin", "b", f"{sink_url}/trigger", **of_type("twin")),
        channel,
        subscription("twin", channel, f"{sink_url}/subscription"),
    ]
    return [*placed(in_shop, namespace="shop"), *broker("b"), trigger("all", "b", f"{sink_url}/all")]


def command(gateway, *arguments):
    return CliRunner().invoke(main, [*arguments, "--admin-port", str(gateway.admin_port)])


def send(gateway, body=b"", path="/shop/b", **attributes):
    """Send an event with an id of its own, unless one is given, and return the id."""
    attributes = {"id": f"event-{next(NUMBERS)}"} | attributes
    headers = BINARY | {f"ce-{name}": value for name, value in attributes.items()}
    assert gateway.post_inside(path, headers, body).status == 202
    return attributes["id"]


def ids_in(result):
    assert result.exit_code == 0, result.stderr
    return [json.loads(line)["id"] for line in result.stdout.splitlines()]


def listed(gateway, *flags):
    return ids_in(command(gateway, "events", "list", "-o", "json", *flags))


def test_a_star_is_the_only_wildcard_and_an_id_has_none(shared):
    for each in ("com.a[1].x", "com.a1.x", "com.a[1]?y"):
        send(shared, id=each, type=each, source="/stars")
    assert listed(shared, "--type", "com.a[1]*") == ["com.a[1].x", "com.a[1]?y"]
    assert listed(shared, "--type", "*.x", "--source", "/stars") == ["com.a[1].x", "com.a1.x"]
    assert listed(shared, "--id", "com.a*") == listed(shared, "--id", "com.a1") == []


def test_an_id_is_found_however_it_was_written(shared):
    send(shared, id="K%C3%B6ln%201")
    send(shared, id="Köln 1")
    escaped = envelope(id="X").replace(b'"X"', rb'"K\u00f6ln 1"')
    assert shared.post_inside("/shop/b", STRUCTURED, escaped).status == 202
    assert listed(shared, "--id", "Köln 1") == ["K%C3%B6ln%201", "Köln 1", "Köln 1"]


def test_with_no_selection_the_latest_hundred_are_listed_oldest_first(shared):
    batch = [ATTRIBUTES | {"id": f"many-{number}", "source": "/many"} for number in range(1500)]
    assert shared.post_inside("/shop/refused", BATCH, json.dumps(batch).encode()).status == 202
    last = send(shared)
    assert listed(shared) == [*(each["id"] for each in batch[-99:]), last]
    assert listed(shared, "--source", "/many") == [each["id"] for each in batch]


def test_a_printed_time_selects_its_event(shared):
    event_id = send(shared)
    when = command(shared, "events", "list", "--id", event_id).stdout.split()[0]
    assert [listed(shared, "--id", event_id, flag, when) for flag in ("--since", "--until")] == [
        [event_id],
        [],
    ]


def test_it_says_where_history_begins(shared):
    send(shared)
    result = command(shared, "events", "list", "--broker", "shop/b", "--since", "9d")
    assert "The history of broker/shop/b begins at 20" in result.stderr
    result = command(shared, "events", "show", "absent", "--broker", "shop/b")
    assert (result.exit_code, "begins at" in result.stderr, "was found" in result.stderr) == (1, True, True)


def test_show_keeps_to_the_named_broker_and_says_nothing_of_the_others(shared):
    event_id = send(shared, type="bill")
    shared.sink.wait_for(1)
    assert command(shared, "events", "show", event_id).stderr == ""
    assert (
        "shop/billing" not in command(shared, "events", "show", event_id, "--broker", "shop/refused").stdout
    )


def test_show_tells_an_event_from_its_producer_to_each_trigger(shared):
    shared.sink.answer = lambda _: (400, {}, b"no such customer")
    event_id = send(shared, "Köln\r\nline 2".encode(), type="bill")
    eventually(lambda: shared.parked_events())
    lines = [
        " ".join(each.split()) for each in command(shared, "events", "show", event_id).stdout.splitlines()
    ]
    assert {"type: bill", "Köln", "line 2"} < set(lines)
    assert any("accepted 127.0.0.1 sent it to broker/shop/b, got 202" in line for line in lines)
    assert lines[-2:] == [
        "Triggers",
        "shop/billing broker/shop/b parked: the answer was 400: no such customer",
    ]
    assert ids_in(command(shared, "parked", "drop", "--id", event_id, "-o", "json")) == [event_id]


@pytest.mark.parametrize("data", [b"\x1b[2J", b"a\rb", b"\xff", "\x9b\u202e".encode(), b"a" * 70_000])
def test_data_that_is_not_safe_to_print_is_only_written_on_request(shared, data):
    event_id = send(shared, data)
    assert f"data: {len(data)} bytes" in command(shared, "events", "show", event_id).stdout
    assert command(shared, "events", "show", event_id, "--data").stdout_bytes == data


def test_data_is_not_written_for_an_id_that_has_several(shared):
    for source in "ab":
        send(shared, source.encode(), id="twice", source=source)
    result = command(shared, "events", "show", "twice", "--data")
    assert (result.exit_code, result.stdout, "--source" in result.stderr) == (1, "", True)
    assert command(shared, "events", "show", "twice", "--data", "--source", "b").stdout == "b"


def test_a_dry_run_counts_what_the_filter_matches_and_sends_nothing(shared):
    for event_type in ("bill", "other", "bill"):
        send(shared, source="/dry", type=event_type)
    shared.sink.wait_for(2)
    replay = "events", "replay", "--trigger", "shop/billing", "--source", "/dry"
    assert command(shared, *replay, "--dry-run").stdout == "Would replay: 2.\n"
    assert command(shared, *replay).stdout == "Queued for delivery: 2.\n"
    last = send(shared, type="bill")
    eventually(lambda: last in shared.sink.ids and not shared.metric("gateway_trigger_backlog_events"))
    shared.sink.wait_for(5)
    assert len(shared.sink.received) == 5


def test_a_replay_to_another_broker_becomes_its_history(shared):
    event_id = send(shared, b"kept", "/shop/refused", type="bill")
    flags = "--broker", "shop/refused", "--to-broker", "shop/b", "--id", event_id
    assert command(shared, "events", "replay", *flags).exit_code == 0
    shared.sink.wait_for(1)
    assert (shared.sink.only.body, "gateway-replay" in shared.sink.only.headers) == (b"kept", True)
    assert listed(shared, "--broker", "shop/b", "--id", event_id) == [event_id]


def test_no_replay_crosses_namespaces_unless_both_are_named(shared):
    event_id = send(shared, path="/shop/refused")
    replay = "events", "replay", "--id", event_id
    assert command(shared, *replay, "--trigger", "all").exit_code == 1
    for arguments in (
        [*replay, "--broker", "shop/refused", "--to-broker", "b"],
        [*replay, "--broker", "shop/refused", "--trigger", "all"],
        ["parked", "replay", "--trigger", "shop/billing", "--to", "all"],
    ):
        result = command(shared, *arguments)
        assert (result.exit_code, "namespace shop to default" in result.stderr) == (2, True)
    assert listed(shared, "--id", event_id, "--broker", "shop/refused", "--trigger", "default/all") == [
        event_id
    ]
    assert command(shared, *replay, "--broker", "shop/refused", "--trigger", "default/all").exit_code == 0
    shared.sink.wait_for(1)
    assert shared.sink.only.target == "/all"


@pytest.mark.parametrize("words", ["events replay", "parked replay", "parked drop"])
def test_a_trigger_and_a_subscription_of_one_name_must_be_told_apart(shared, words):
    arguments = *words.split(), "--trigger", "shop/twin", "--type", "twin"
    result = command(shared, *arguments)
    assert (result.exit_code, "--broker broker/shop/b or --broker channel/shop/c" in result.stderr) == (
        2,
        True,
    )
    assert command(shared, *arguments, "--broker", "shop/c").exit_code == 0


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ("replay --since 1h", 2, "Say where the events go"),
        ("replay --to-broker shop/b --since 1h", 2, "--broker with --to-broker"),
        ("replay --trigger shop/billing", 2, "Select the events"),
        ("replay --trigger shop/billing --id a --id b", 2, "give it once"),
        ("replay --trigger billing --since 1h", 2, "The nearest name is shop/billing"),
        ("replay --trigger shop/paused --since 1h", 1, "shop/paused is not Ready"),
        ("replay --broker shop/b --to-broker shop/b --since 1h", 1, "to one trigger, or to another broker"),
        ("list --broker shop/refuse", 2, "The nearest name is shop/refused"),
        ("list --id=", 2, "not empty"),
    ],
)
def test_a_mistake_is_named(shared, words, status, message):
    result = command(shared, "events", *words.split())
    assert (result.exit_code, message in result.stderr) == (status, True), result.stderr


def test_a_variable_does_not_lead_to_a_cluster_when_a_flag_names_a_port(shared, monkeypatch):
    monkeypatch.setenv("GATEWAY_RELEASE", "events/gateway")
    monkeypatch.setenv("PATH", "")
    assert command(shared, "parked", "list").exit_code == 0
    assert "Give either" in command(shared, "parked", "list", "--release", "events/gateway").stderr


def test_another_program_on_the_port_or_none_is_named(shared):
    for port, message in ((free_port(), "No instance answers"), (shared.port, "no admin port")):
        result = CliRunner().invoke(main, ["events", "list", "--admin-port", str(port)])
        assert (result.exit_code, message in result.stderr) == (1, True)


@pytest.mark.parametrize("query", ["idd=1", "id=", "since=soon", "after=nonsense", "after=1+x"])
def test_a_query_that_is_not_understood_selects_nothing(shared, query):
    assert shared.admin(f"/history?broker=broker/shop/b&{query}").status == 400


def test_parked_events_are_selected_by_their_attributes(shared):
    shared.sink.answer = lambda _: 400
    ids = [send(shared, path="/default/b", type=each) for each in ("a.1", "a.2", "b")]
    eventually(lambda: len(shared.parked_events()) == 3)
    shared.sink.reset()
    assert command(shared, "parked", "replay", "--id", "absent").exit_code == 1
    assert ids_in(command(shared, "parked", "replay", "--id", ids[0], "-o", "json")) == ids[:1]
    assert "gateway-replay" in shared.sink.only.headers
    assert ids_in(command(shared, "parked", "drop", "--type", "a.*", "-o", "json")) == ids[1:2]
    assert ids_in(command(shared, "parked", "drop", "--broker", "b", "-o", "json")) == ids[2:]


def test_a_producer_cannot_address_an_event_or_hide_it_from_history(shared):
    forged = BINARY | {"ce-id": "forged", "gateway-replay": "now", "gateway-replay-to": "nobody"}
    assert shared.post_inside("/default/b", forged).status == 202
    shared.sink.wait_for(1)
    assert ("gateway-replay" in shared.sink.only.headers, listed(shared, "--id", "forged")) == (
        False,
        ["forged"],
    )


def test_payloads_go_only_to_a_loopback_caller_who_asks_for_them(shared):
    secret = b"card-4242-4242"
    event_id = send(shared, secret, type="bill")
    assert command(shared, "events", "replay", "--trigger", "shop/billing", "--id", event_id).exit_code == 0
    shared.sink.wait_for(2)
    path, encoded = f"/history?broker=broker/shop/b&id={event_id}", base64.b64encode(secret)
    assert encoded in shared.admin(f"{path}&data=1").body
    for each in (path, f"/status.json?q={event_id}", f"/trail?id={event_id}", "/metrics"):
        seen = shared.admin(each).body + shared.log.read_bytes()
        assert (secret in seen, encoded in seen) == (False, False)
    for client, headers in (
        ("127.0.0.6", {"host": "localhost"}),
        ("127.0.0.1", {"host": "rebound.example"}),
        ("127.0.0.1", {"host": "localhost", "origin": "https://page.example"}),
    ):
        with Wire(shared.admin_port, client=client) as wire:
            for method in ("GET", "PUT"):
                assert wire.post(f"{path}&data=1", headers, method=method).status == 403


def test_after_a_restart_show_says_what_the_store_knows(serve, sink):
    sink.answer = lambda each: {"/done": 202, "/parks": 400, "/retries": 500}[each.target]
    resources = [
        *broker("b"),
        *(trigger(each, "b", f"{sink.url}/{each}") for each in ("done", "parks", "retries")),
    ]
    gateway = serve(resources)
    send(gateway, path="/default/b", id="old")
    eventually(lambda: finished(gateway) == 2)
    gateway.terminate()
    (story,) = serve(resources, "--trail-size", "0").events("show", "old")
    states = {each["trigger"]: each["state"].split(":")[0] for each in story["triggers"]}
    assert states == {
        "default/done": "not waiting",
        "default/parks": "parked",
        "default/retries": "may wait",
    }


def test_ctrl_c_stops_a_replay_which_says_how_far_it_got_and_how_to_go_on(serve, sink, tmp_path):
    gateway = serve([*broker("b"), trigger("t", "b", sink.url, ordered=True)])
    for first in (0, MOST_AHEAD_IN_ORDER):
        batch = [ATTRIBUTES | {"id": str(first + number)} for number in range(MOST_AHEAD_IN_ORDER)]
        assert gateway.post_inside("/default/b", BATCH, json.dumps(batch).encode()).status == 202
    eventually(lambda: finished(gateway) == 200 and not gateway.metric("gateway_trigger_backlog_events"))
    sink.reset()
    sink.gate.clear()
    replay = "events", "replay", "--trigger", "t", "--admin-port", str(gateway.admin_port), "--since"
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*GATEWAY, *replay, "1h"], **pipes) as process:
        progress = next(line for line in process.stderr if line.startswith("So far"))
        process.send_signal(signal.SIGINT)
        errors, output = process.stderr.read(), process.stdout.read()
    assert (progress.startswith("So far: 100, up to 20"), "Waiting" in progress) == (True, True)
    assert (process.returncode, output) == (130, "Queued for delivery: 100.\n")

    sink.gate.set()
    send(gateway, path="/default/b", id="live")
    assert run(*replay, *errors.split("--since ")[-1].split()).stdout == "Queued for delivery: 100.\n"
    sink.wait_for(201)
    assert sink.ids == [*map(str, range(100)), "live", *map(str, range(100, 200))]
