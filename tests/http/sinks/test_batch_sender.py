"""How an HTTP sink sends a batch to something that is, or was, one of our brokers."""

import asyncio
import json

import pytest

from gateway.bounds import turns
from gateway.errors import Reason, Refusal
from gateway.events import structured
from gateway.events.event import Event
from gateway.http.sinks.client import SinkClient, SinkSettings
from gateway.http.sinks.sink import BatchResult
from gateway.plan.model import Endpoint
from tests.support.wire import ATTRIBUTES, envelope

STORED = (202, {"gateway-broker": "1"}, b"")


def events(ids, **attributes):
    return [structured.decode(envelope(id=name, **attributes)) for name in ids]


def requests(sink):
    """The ids in each request, joined."""
    return [each.id or "".join(event["id"] for event in json.loads(each.body)) for each in sink.received]


@pytest.fixture
async def to_broker(sink):
    """An HTTP sink that has learnt from a single event that `sink` is a broker."""
    client = SinkClient(SinkSettings(), 100)
    http_sink = client.sink(Endpoint(sink.url))
    sink.answer = lambda _: STORED
    await http_sink.send(*events("0"), {})
    sink.received.clear()
    yield http_sink
    client.keep_only(())


async def test_the_header_counts_when_a_proxy_has_capitalised_it(to_broker, sink):
    sink.answer = lambda _: (202, {"Gateway-Broker": "1"}, b"")
    assert await to_broker.send_batch(events("abc"), {}) == BatchResult(3)
    assert requests(sink) == ["abc"]


async def test_an_empty_batch_makes_no_request(to_broker, sink):
    assert (await to_broker.send_batch([], {}), sink.received) == (BatchResult(0), [])


@pytest.mark.parametrize("status", [200, 400, 413, 415, 422])
async def test_a_sink_that_is_no_longer_a_broker_gets_every_event_alone(to_broker, sink, status):
    sink.answer = lambda received: 202 if received.id else status
    assert await to_broker.send_batch(events("abc"), {}) == BatchResult(3)
    assert await to_broker.send_batch(events("de"), {}) == BatchResult(2)
    assert requests(sink) == ["abc", *"abcde"]


async def test_a_sink_that_fails_on_batches_gets_the_next_one_by_one(to_broker, sink):
    sink.answer = lambda received: 202 if received.id else 500
    result = await to_broker.send_batch(events("abc"), {})
    assert (result.taken, result.refusal.reason, result.in_doubt) == (0, Reason.SINK_FAILED, 3)
    assert await to_broker.send_batch(events("abc"), {}) == BatchResult(3)


@pytest.mark.parametrize(("status", "in_doubt"), [(413, 1), (200, 3)])
async def test_a_refusal_after_falling_back_names_its_event(to_broker, sink, status, in_doubt):
    sink.answer = lambda received: {None: status, "b": 400}.get(received.id, 202)
    result = await to_broker.send_batch(events("abcd"), {})
    assert (result.taken, result.refusal.sink_status, result.in_doubt) == (1, 400, in_doubt)


async def test_a_batch_that_stamps_have_grown_is_split_in_order(to_broker, sink):
    stamped = [event.with_attributes({"stamp": "x" * 300_000}) for event in events("abcdefgh")]
    assert await to_broker.send_batch(stamped, {}) == BatchResult(8)
    assert requests(sink) == ["abc", "def", "gh"]


@pytest.mark.parametrize(
    "odd",
    [
        Event(ATTRIBUTES | {"id": "c", "subject": "a%20b"}, b"came in binary mode"),
        *events("c", data="x" * 2**21),
        events("c", specversion="0.3", data="aGk=")[0].with_attributes({"datacontentencoding": "base64"}),
    ],
    ids=["percent-encoded", "large", "read differently once stamped"],
)
async def test_an_event_that_a_batch_cannot_carry_goes_alone_in_its_place(to_broker, sink, odd):
    assert await to_broker.send_batch([*events("ab"), odd, *events("de")], {}) == BatchResult(5)
    assert requests(sink) == ["ab", "c", "de"]
    assert sink.received[1].body == odd.data


async def test_the_events_before_one_that_cannot_be_decoded_are_sent(to_broker, sink):
    def failing():
        yield from events("ab")
        raise Refusal(Reason.INVALID_EVENT, "Nested too deeply.")

    result = await to_broker.send_batch(failing(), {})
    assert (result.taken, result.in_doubt, requests(sink)) == (2, 0, ["ab"])


async def test_a_cancelled_request_leaves_only_its_own_events_in_doubt(to_broker, sink):
    def stall_after_the_first(_received):
        sink.gate.clear()
        return STORED

    sink.answer = stall_after_the_first
    sending = asyncio.create_task(to_broker.send_batch(events("abcdefgh", data="x" * 300_000), {}))
    await asyncio.to_thread(sink.wait_for, 2)
    sending.cancel()
    result = await sending
    assert result == BatchResult(3, cancelled=True, in_doubt=3)


async def test_collecting_events_lets_other_tasks_run(to_broker, sink, monkeypatch):
    monkeypatch.setattr(turns, "TURN_SECONDS", -1)
    sending = asyncio.create_task(to_broker.send_batch(events("abc"), {}))
    await asyncio.sleep(0)
    sending.cancel()
    result = await sending
    assert (result, sink.received) == (BatchResult(0, cancelled=True, in_doubt=0), [])
