"""What each caller of an HTTP sink learns when something fails."""

import asyncio

import pytest

from gateway.errors import Reason
from gateway.events.event import Event
from gateway.http.sinks.client import SinkClient, SinkSettings
from gateway.http.sinks.errors import FetchFailed, NoResponse
from gateway.http.sinks.sink import BatchResult
from gateway.plan.model import Endpoint
from tests.rigs.programs import free_port
from tests.support.wire import ATTRIBUTES

EVENTS = [Event(ATTRIBUTES | {"id": name}, b"") for name in "abc"]


@pytest.fixture
async def client():
    client = SinkClient(SinkSettings(), 100)
    yield client
    client.keep_only(())


async def test_a_refused_batch_returns_how_far_it_got(client, sink):
    sink.answer = lambda received: 500 if received.id == "b" else 202
    result = await client.sink(Endpoint(sink.url)).send_batch(EVENTS, {})
    assert (result.taken, result.refusal.reason, sink.ids) == (1, Reason.SINK_FAILED, ["a", "b"])


async def test_a_cancelled_batch_returns_how_far_it_got(client, sink):
    def stall_after_a(_received):
        sink.gate.clear()
        return 202

    sink.answer = stall_after_a
    sending = asyncio.create_task(client.sink(Endpoint(sink.url)).send_batch(EVENTS, {}))
    await asyncio.to_thread(sink.wait_for, 2)
    sending.cancel()
    assert await sending == BatchResult(taken=1, cancelled=True, in_doubt=1)


async def test_an_exchange_with_a_sink_that_is_down_has_no_response(client):
    address = f"127.0.0.1:{free_port()}"
    with pytest.raises(NoResponse, match=address) as caught:
        await client.sink(Endpoint(f"http://{address}")).exchange({}, b"", None, 0)
    assert caught.value.reason is Reason.SINK_UNREACHABLE


async def test_a_fetch_that_gets_no_200_names_the_status(client, sink):
    with pytest.raises(FetchFailed, match="answered 501"):
        await client.fetch(Endpoint(sink.url))
