"""Count the requests that a batch becomes between an edge and a broker in another process."""

import asyncio

from loadtests.bench import load, producers, servers, stored
from loadtests.bench.comparison import Bench
from loadtests.bench.load import Load
from loadtests.bench.servers import Server

_EVENTS = 100
_SECONDS = 30


def batches(bench: Bench) -> None:
    """Report the count for an edge that has sent one event before, and for an edge that has sent none.

    An edge learns from a response that its sink is one of our brokers, so only the first has a target.
    """
    print(f"\nA batch of {_EVENTS} through an edge, to a broker in another process")
    triggers = [stored.trigger("t", bench.sink.url)]
    with stored.empty_store(bench.work, "Embedded") as store, store.gateway(triggers) as broker:
        source = servers.source("events", f"http://127.0.0.1:{broker.internal_port}/default/b")
        with servers.gateway(bench.work, source) as edge:
            cold = _requests_at(bench, broker, edge, load.batch(_EVENTS))
        with servers.gateway(bench.work, source) as edge:
            _requests_at(bench, broker, edge, load.binary())
            warm = _requests_at(bench, broker, edge, load.batch(_EVENTS))
    bench.report("requests at the broker, from a new edge", cold)
    bench.report("requests at the broker, after one earlier event", warm, at_most=1)


def _requests_at(bench: Bench, broker: Server, edge: Server, sent: Load) -> float:
    """Send one request to the edge, and return how many the broker got for it."""
    before = broker.total("gateway_requests_total")
    deliveries = servers.Deliveries(bench.sink)
    asyncio.run(asyncio.wait_for(producers.send_all(edge.port, [sent.request]), _SECONDS))
    delivered = deliveries.wait_for(sent.events, _SECONDS)
    requests = broker.total("gateway_requests_total") - before
    if delivered != sent.events or not requests:
        raise RuntimeError(f"{delivered} of {sent.events} events were delivered, in {requests:g} requests")
    return requests
