"""Following one event, on the status page's JSON and in the logs."""

import json

import pytest

from tests.rigs.manifests import broker, reference_to, source, trigger
from tests.support.producers import guarded, user
from tests.support.waiting import eventually
from tests.support.wire import BATCH, BINARY, STRUCTURED, batch_of, envelope, latin1

SHARED_FLAGS = ("--access-log",)


def shared_resources(url):
    (hub,) = broker("b", "Memory")

    def taking(name, **delivery):
        filters = [{"exact": {"type": name}}]
        return trigger(
            name, "b", f"{url}/{name}", filters=filters, delivery={"backoffDelay": "PT0.01S"} | delivery
        )

    producers = {"basicAuths": [user("shop"), user("narrow", allow=[{"exact": {"type": "ok"}}])]}
    return [
        *guarded({"ref": reference_to(hub)}, producers, name="stored", path="/stored"),
        *source("direct", url, path="/direct"),
        *source("once", url, path="/once", deduplication={}),
        hub,
        taking("retried", retry=3),
        taking("parked", retry=0),
        taking("lettered", retry=0, deadLetterSink={"uri": f"{url}/dead"}),
        trigger("paused", "b", {"ref": {"apiVersion": "a.test/v1", "kind": "Absent", "name": "x"}},
                filters=[{"exact": {"type": "paused"}}]),
    ]  # fmt: skip


def send(gateway, event_id, event_type, login="shop:p"):
    return gateway.post("/stored", BINARY | {"ce-id": event_id, "ce-type": event_type}, login=login)


def steps_once(gateway, event_id, last):
    """The event's steps, once the last of them has this outcome."""

    def steps():
        found = gateway.story_of(event_id)["steps"]
        return found and found[-1]["outcome"] == last and found

    return [(step["trigger"], step["outcome"], step["attempt"]) for step in eventually(steps)]


def answers(gateway, *ids):
    return [gateway.story_of(each)["requests"][-1]["answer"] for each in ids]


def line_of(gateway, kind, **fields):
    (line,) = eventually(lambda: [each for each in gateway.logged(kind) if fields.items() <= each.items()])
    return line


def test_the_trail_says_who_sent_an_event_and_how_it_was_answered(shared):
    send(shared, "who", "unwanted")
    story = shared.story_of("who")
    (request,) = story["requests"]
    assert (story["source"], story["type"]) == ("/lab", "unwanted")
    assert {
        "source": "default/stored",
        "producer": "shop",
        "credential": "basicAuths[0]",
        "client": "127.0.0.1",
        "answer": "accepted",
        "status": 202,
    }.items() <= request.items()


def test_the_trail_has_each_attempt_of_a_trigger(shared):
    statuses = iter([503, 500, 202])
    shared.sink.answer = lambda _: next(statuses)
    send(shared, "thrice", "retried")
    assert steps_once(shared, "thrice", "delivered") == [
        ("default/retried", "failed", 1),
        ("default/retried", "failed", 2),
        ("default/retried", "delivered", 3),
    ]
    assert "503" in shared.story_of("thrice")["steps"][0]["detail"]
    assert line_of(shared, "outcome", event_id="thrice")["attempt"] == 3


def test_an_event_that_no_trigger_wants_is_said_to_be_unmatched(shared):
    send(shared, "nobody's", "unwanted")
    assert steps_once(shared, "nobody's", "unmatched") == [(None, "unmatched", None)]


def test_an_event_for_a_paused_trigger_is_said_to_be_queued(shared):
    send(shared, "waits", "paused")
    assert steps_once(shared, "waits", "queued") == [("default/paused", "queued", None)]


def test_a_dead_letter_is_named_in_the_trail_and_both_logs(shared):
    shared.sink.answer = lambda received: 202 if received.target == "/dead" else 400
    send(shared, "dead", "lettered")
    assert [outcome for _, outcome, _ in steps_once(shared, "dead", "dead_lettered")] == [
        "failed",
        "dead_lettered",
    ]
    assert line_of(shared, "event dead-lettered", event_id="dead")["event_type"] == "lettered"
    assert line_of(shared, "outcome", event_id="dead")["outcome"] == "dead_lettered"


@pytest.mark.parametrize(("method", "outcome"), [("PUT", "replayed"), ("DELETE", "dropped")])
def test_a_parked_event_is_followed_until_an_operator_moves_it_on(shared, method, outcome):
    shared.sink.answer = lambda _: 400
    send(shared, outcome, "parked")
    steps_once(shared, outcome, "parked")
    line_of(shared, "event parked", event_id=outcome)
    shared.sink.reset()
    shared.admin("/parked?broker=broker/default/b", method=method)
    assert [each for _, each, _ in steps_once(shared, outcome, outcome)] == ["failed", "parked", outcome]
    line_of(shared, "outcome", event_id=outcome, outcome=outcome)


def test_each_event_of_a_batch_that_stops_has_its_own_answer(shared):
    shared.sink.answer = lambda received: 400 if received.id == "b4" else 202
    before = shared.metric("gateway_events_total", source="default/direct")
    ids = ["b1", "b2", "b3", "b4", "b5"]
    assert shared.post("/direct", BATCH, batch_of(*ids)).problem["index"] == 3
    assert answers(shared, *ids) == ["accepted"] * 3 + ["refused"] * 2
    assert shared.story_of("b4")["request_count"] == 1
    assert shared.metric("gateway_events_total", source="default/direct") == before + 3
    line = line_of(shared, "request", event_id="b4")
    assert (line["batch_ids"], line["accepted_before"]) == (ids, 3)


def test_no_event_of_a_batch_that_fails_its_checks_is_said_to_be_accepted(shared):
    body = b"[%b,%b]" % (envelope(id="fine", type="ok"), envelope(id="forbidden"))
    assert shared.post("/stored", BATCH, body, login="narrow:p").status == 403
    assert answers(shared, "fine", "forbidden") == ["refused", "refused"]


def test_a_duplicate_is_told_from_an_event_that_was_forwarded(shared):
    shared.post("/once", STRUCTURED, envelope(id="d2"))
    assert answers(shared, "d2") == ["accepted"]
    shared.post("/once", BATCH, batch_of("d1", "d2", "d3"))
    assert answers(shared, "d1", "d2", "d3") == ["accepted", "duplicate", "accepted"]


def test_a_refusal_is_found_by_the_id_that_the_producer_got(shared):
    answer = send(shared, "locked-out", "t", login="shop:wrong")
    request_id = answer.headers["x-request-id"]
    assert answer.problem["requestId"] == request_id
    (story,) = shared.status(request_id)["events"]
    assert (story["id"], story["requests"][0]["reason"]) == ("locked-out", "wrong_credentials")
    assert line_of(shared, "request", request_id=request_id)["producer"] == "shop"
    assert line_of(shared, "request refused", request_id=request_id)["event_id"] == "locked-out"


def test_a_request_that_cannot_be_parsed_has_an_id_too(shared):
    with shared.connect() as wire:
        request_id = wire.send(b"no http\r\n\r\n").answer().headers["x-request-id"]
    (story,) = shared.status(request_id)["events"]
    assert (story["id"], story["requests"][0]["status"]) == (None, 400)
    line_of(shared, "request", request_id=request_id)


@pytest.mark.parametrize(
    ("offered", "is_kept"), [("Root=1-5f/a:b", True), ("a b", False), ("x" * 129, False)]
)
def test_a_request_keeps_its_own_id_if_that_is_plain(shared, offered, is_kept):
    answer = shared.post("/direct", {"x-request-id": offered})
    assert (answer.headers["x-request-id"] == offered) is is_kept


def test_a_wrong_address_is_named_without_its_query(shared):
    shared.post("/evnets?access_token=s3cret", BINARY | {"host": "events.test"})
    for kind in ("request", "request refused"):
        assert line_of(shared, kind, path="/evnets")["host"] == "events.test"
    assert shared.status("evnets")["refusals"][0]["address"] == "events.test/evnets"
    assert "s3cret" not in shared.log.read_text() + json.dumps(shared.status())


@pytest.mark.parametrize("login", ["shop:p", "shop:wrong"])
@pytest.mark.parametrize("written", [latin1("Köln"), "K%C3%B6ln", "Köln"], ids=["latin1", "encoded", "utf8"])
def test_an_id_is_found_however_its_header_was_encoded(shared, written, login):
    unique = f"-{len(written.encode(errors='surrogateescape'))}{login}"
    send(shared, written + unique, "unwanted", login)
    assert len(shared.status(f"KÖLN{unique}")["events"]) == 1


def test_a_very_long_id_is_cut_and_still_found(shared):
    long_id = "long" + "x" * 100_000
    shared.post("/stored", STRUCTURED, envelope(id=long_id, type="retried"), login="shop:p")
    story = eventually(lambda: (found := shared.status(long_id[:5000])["events"][0])["steps"] and found)
    assert story["id"] == long_id[:128]


def test_a_line_break_in_an_id_forges_no_line(shared):
    shared.post("/direct", STRUCTURED, envelope(id='a\n{"event": "forged"}'))
    shared.post("/direct", BINARY | {"ce-id": '"}, {"event": "forged'})
    line_of(shared, "request", event_id='"}, {"event": "forged')
    assert shared.logged("forged") == []


def test_with_a_size_of_0_there_is_no_trail(serve, sink):
    gateway = serve(source("s", sink.url), "--trail-size=0")
    gateway.post()
    assert not gateway.status().get("events")
    assert gateway.logged("request") == []
