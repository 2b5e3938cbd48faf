"""What a broker does while a subscriber fails, and what counts as an attempt."""

import threading

import pytest

from tests.support.brokers import (
    NO_ADDRESS,
    QUICK_TAKEOVER,
    RETRY_FOR_EVER,
    failed_attempts,
    finished,
    ids_at,
    of_type,
    on_stores,
)
from tests.support.targets import oauth2, target, to
from tests.support.waiting import eventually
from tests.support.webhooks import keys


@pytest.fixture
def released():
    """An event that a subscriber can hang on. The end of the test sets it."""
    event = threading.Event()
    yield event
    event.set()


def test_a_subscriber_that_is_down_is_probed_until_it_returns(serve, sink, kit):
    sink.answer = lambda _: 503
    # The retries of `clock` show that the broker has had time to try every event.
    clock = kit.trigger(
        "clock", f"{sink.url}/clock", delivery=RETRY_FOR_EVER | {"backoffDelay": "PT0.1S"}, **of_type("tick")
    )
    gateway = serve([*kit.broker(), kit.trigger("t", f"{sink.url}/t", **of_type("lab.ping")), clock])
    assert (kit.post_batch(gateway, range(500)), kit.post(gateway, "tick", type="tick")) == (202, 202)
    eventually(lambda: len(sink.at("/clock")) > 10 and sink.at("/t"))
    assert len(set(ids_at(sink, "/t"))) < 250

    sink.answer = lambda received: 503 if received.target == "/clock" else 202
    eventually(lambda: finished(gateway, outcome="delivered") == 500)


def test_events_that_always_get_500_hold_up_no_good_one(serve, sink, kit):
    sink.answer = lambda received: 500 if received.id.startswith("bad") else 202
    gateway = serve([*kit.broker(), kit.trigger("t", sink.url)])
    for turn in range(5):
        ids = [f"bad {turn} {number}" for number in range(40)]
        assert kit.post_batch(gateway, [*ids[:20], f"good {turn}", *ids[20:]]) == 202
    eventually(lambda: finished(gateway, outcome="delivered") == 5)
    eventually(lambda: len(set(sink.ids)) == 205)


@on_stores("Embedded")
def test_a_delivery_that_names_no_retry_count_is_retried(serve, sink, kit):
    sink.answer = lambda _: 503 if len(sink.received) < 4 else 202
    gateway = serve([*kit.broker(), kit.trigger("t", sink.url, delivery={"backoffDelay": "PT0.01S"})])
    assert kit.post(gateway, "e") == 202
    eventually(lambda: finished(gateway))
    assert (finished(gateway, outcome="delivered"), len(sink.received)) == (1, 4)


@on_stores("Embedded", "Redis")
def test_the_count_of_attempts_survives_a_kill(serve, sink, kit, released):
    def answer(received):
        if len(sink.received) == 7:
            released.wait(60)
        return 202 if received.target == "/dead" else 503

    sink.answer = answer
    delivery = RETRY_FOR_EVER | {"retry": 7, "backoffDelay": "PT0.1S"}
    delivery["deadLetterSink"] = {"uri": f"{sink.url}/dead"}
    resources = [*kit.broker(QUICK_TAKEOVER), kit.trigger("t", f"{sink.url}/t", delivery=delivery)]
    first = serve(resources)
    assert kit.post(first, "e") == 202
    sink.wait_for(7)
    first.kill()

    serve(resources)
    eventually(lambda: sink.at("/dead"))
    # Eight are due. The one in flight is repeated, as are any whose failure was not yet written.
    assert 8 <= len(sink.at("/t")) <= 11


def test_waiting_for_a_connection_to_a_busy_subscriber_is_no_attempt(serve, sink, kit):
    sink.gate.clear()
    triggers = [kit.trigger(f"t{number}", sink.url) for number in range(8)]
    # These flags shrink the pool to 8 connections, and its queue to 100 requests.
    flags = ("--sink-connections", "8", "--max-connections", "400")
    gateway = serve(kit.broker(delivery={"retry": 0}) + triggers, *flags)
    assert kit.post_batch(gateway, range(64)) == 202
    sink.wait_for(8)
    eventually(lambda: sum(kit.held(gateway, "t7")) >= 64 or gateway.logged("event parked"))
    sink.gate.set()
    eventually(lambda: len(sink.received) == 8 * 64 or gateway.logged("event parked"))
    assert failed_attempts(gateway) == 0
    eventually(lambda: finished(gateway, outcome="delivered") == 8 * 64)


@on_stores("Embedded")
def test_a_trigger_whose_dead_letter_sink_has_no_address_delivers_and_parks(serve, sink, kit):
    sink.answer = lambda received: 400 if received.id == "bad" else 202
    gateway = serve([*kit.broker(), kit.trigger("t", sink.url, delivery={"deadLetterSink": NO_ADDRESS})])
    assert kit.post_batch(gateway, ["good", "bad"]) == 202
    eventually(lambda: finished(gateway) == 2)
    assert finished(gateway, outcome="delivered") == 1
    assert [event["id"] for event in gateway.parked_events()] == ["bad"]
    assert "Absent" in str(gateway.logged("resource not ready"))


@on_stores("Embedded")
def test_an_issuer_that_is_down_uses_up_no_retries(serve, sink, kit):
    def answer(received):
        token = 200, {"content-type": "application/json"}, b'{"access_token": "t", "token_type": "Bearer"}'
        return 202 if received.target != "/token" else token if len(sink.at("/token")) > 2 else 503

    sink.answer = answer
    partner = target("partner", f"{sink.url}/t", oauth2(f"{sink.url}/token"))
    trigger = kit.trigger("t", to(partner), delivery={"retry": 1, "backoffDelay": "PT0.01S"})
    gateway = serve([*kit.broker(), trigger, partner, keys(client="s3cret")])
    assert kit.post_batch(gateway, range(100)) == 202
    eventually(lambda: finished(gateway) == 100)
    assert (finished(gateway, outcome="delivered"), failed_attempts(gateway)) == (100, 0)
