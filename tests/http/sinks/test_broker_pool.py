"""What a producer gets while the edge's broker pod is away, or its store is down."""

import asyncio

import pytest

from gateway.errors import Reason, Refusal
from gateway.http.server.problems import status_of
from gateway.http.sinks.client import SinkClient, SinkSettings
from gateway.plan.partition import edge_part
from tests.rigs.manifests import broker, reference_to, source
from tests.rigs.programs import free_port
from tests.support.in_process import event
from tests.support.plans import resolved
from tests.support.sink import RecordingSink


def sink_to_a_broker_at(port, **settings):
    resources = [*broker("b"), *source("s", {"ref": reference_to(broker("b")[0])})]
    (planned,) = edge_part(resolved(resources, broker_url=f"http://127.0.0.1:{port}").plan).sources
    return SinkClient(SinkSettings(**settings), 1000).sink(planned.sink)


async def test_requests_are_held_until_a_pod_answers_and_each_is_sent_once():
    sink = sink_to_a_broker_at(port := free_port())
    sending = [asyncio.create_task(sink.send(event(number), {})) for number in range(20)]
    assert not (await asyncio.wait(sending, timeout=0.3))[0]
    with RecordingSink(port) as pod:
        assert await asyncio.gather(*sending) == [202] * 20
    assert sorted(map(int, pod.ids)) == list(range(20))


async def test_the_wait_for_a_pod_ends_in_503():
    with pytest.raises(Refusal) as refused:
        await sink_to_a_broker_at(free_port(), timeout=0.2).send(event("e"), {})
    assert (refused.value.reason, status_of(refused.value)) == (Reason.SINK_UNREACHABLE, 503)


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        (b'{"reason": "store_full", "detail": "It is full."}', Reason.STORE_FULL),
        (b'{"reason": "source_not_ready"}', Reason.STORE_UNAVAILABLE),
        (b"no healthy upstream", Reason.STORE_UNAVAILABLE),
    ],
)
async def test_a_brokers_503_stays_503_and_is_not_tried_again(sink, body, reason):
    sink.answer = lambda _: (503, {}, body)
    with pytest.raises(Refusal) as refused:
        await sink_to_a_broker_at(sink.server_port).send(event("e"), {})
    assert (refused.value.reason, status_of(refused.value), sink.ids) == (reason, 503, ["e"])
