"""A good producer beside each kind of trouble."""

import multiprocessing
import socket
import time
from concurrent.futures import ProcessPoolExecutor

from loadtests.bench import arrivals, load, neighbours, servers
from loadtests.bench.comparison import Bench

_RATE, _SECONDS = 500, 10
# The chart's defaults.
_BODY_BUDGET, _MEMORY_LIMIT_MB = "--body-budget=128MiB", 2**30 / 1e6
_NEIGHBOURS = (
    neighbours.slow_connections,
    neighbours.wrong_passwords,
    neighbours.gzip_bombs,
    neighbours.largest_bodies,
    neighbours.largest_batches,
    neighbours.stalled_sink,
)


def overload(bench: Bench) -> None:
    print(f"\nA good producer at {_RATE} events a second for {_SECONDS} s, beside each of these")
    with servers.on_load_core():
        for neighbour in _NEIGHBOURS:
            _beside(bench, neighbour)


def _beside(bench: Bench, neighbour: neighbours.Neighbour) -> None:
    name, request = neighbour.__name__.replace("_", " "), load.binary().request
    with socket.create_server(("127.0.0.1", 0), backlog=4096) as never_read:
        resources = [
            *servers.source("events", bench.sink.url),
            *servers.source("other", bench.sink.url),
            *servers.source("stalled", f"http://127.0.0.1:{never_read.getsockname()[1]}"),
        ]
        with (
            servers.gateway(bench.work, resources, [_BODY_BUDGET, "--drain-timeout=1s"]) as gateway,
            ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as elsewhere,
        ):
            arrivals.offer(gateway.port, request, 10, 1)
            trouble = elsewhere.submit(neighbours.act, neighbour, gateway.port, _SECONDS + 3)
            time.sleep(2)
            latency = arrivals.offer(gateway.port, request, _RATE, _SECONDS)
            outcomes, peak = trouble.result(), gateway.peak_mb()
    print(f"  {name}, which got: {', '.join(f'{count:,} {what}' for what, count in outcomes.most_common())}")
    bench.report(f"  {name}: p99 ms", latency.p99_ms, at_most=100)
    bench.report(f"  {name}: good events not accepted", latency.not_accepted, at_most=0)
    bench.report(f"  {name}: peak MB", peak, at_most=_MEMORY_LIMIT_MB)
