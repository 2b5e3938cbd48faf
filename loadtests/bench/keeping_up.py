"""Measure whether delivery keeps up with ingest when producers open many connections."""

import statistics

from loadtests.bench import load, servers, stored
from loadtests.bench.comparison import Bench
from loadtests.bench.servers import Server

_CONNECTIONS = 512
_DRAIN_SECONDS = 120


def ingest(bench: Bench) -> None:
    """Report the events delivered during a run over the events accepted in it, on each store."""
    print(f"\n{_CONNECTIONS} producer connections, median of {bench.rounds} runs of {bench.seconds} s")
    for name in stored.STORES:
        triggers = [stored.trigger("t", bench.sink.url)]
        with stored.empty_store(bench.work, name) as store, store.gateway(triggers) as gateway:
            bench.deliver(gateway, load.binary(), 1, connections=1)
            runs = [_run(bench, gateway) for _ in range(bench.rounds)]
        rate, share = map(statistics.median, zip(*runs, strict=True))
        print(f"  {name} accepts {rate:,.0f} events/s")
        bench.report(f"delivery to ingest, {name}", share, at_least=0.95)


def _run(bench: Bench, gateway: Server) -> tuple[float, float]:
    """Return the rate of ingest, and the share of the events that were delivered when ingest ended."""
    deliveries = servers.Deliveries(bench.sink)
    run = load.drive(bench.work, gateway, load.binary(), bench.seconds, _CONNECTIONS)
    in_time = deliveries.count()
    if run.refused or run.failed:
        raise RuntimeError(f"Not every request was accepted: {run}")
    # A backlog that is left would count as deliveries of the next run.
    if deliveries.wait_for(run.answers, _DRAIN_SECONDS) < run.answers:
        raise RuntimeError(f"Not every event was delivered within {_DRAIN_SECONDS} s: {run}")
    return run.answers / run.seconds, in_time / run.answers
