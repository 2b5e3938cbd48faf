"""Measure what order by key costs on the embedded store, with a slow subscriber and with a failing key."""

import asyncio
import itertools
import statistics
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager

from loadtests.bench import load, producers, servers, stored
from loadtests.bench.comparison import Bench
from loadtests.bench.servers import Server
from loadtests.bench.subscribers import Subscribers, take
from tests.rigs import manifests

_KEYS = 1000
_OF_EACH_KEY = load.with_each("Ce-Partitionkey", [f"key-{number:03}" for number in range(_KEYS)])
_RETRY_FOR_EVER = {"retry": 100_000, "backoffPolicy": "constant", "backoffDelay": "PT1S"}
_SUBSCRIBER_SECONDS = 0.02
# About what that subscriber can take from a trigger with the default concurrency.
_EVENTS_A_SECOND = 3000
_BACKLOGS = (100_000, 1_000_000)
_BATCH = 1000
_LONGEST_SECONDS = 300


def keys(bench: Bench) -> None:
    """Compare a trigger that is ordered by key with an unordered one, both with a slow subscriber."""
    events = bench.seconds * _EVENTS_A_SECOND
    print(
        f"\n{_KEYS:,} keys and a subscriber that takes {_SUBSCRIBER_SECONDS * 1000:.0f} ms, "
        f"median of {bench.rounds} runs of {events:,} events"
    )
    figures = asyncio.run(_with_a_slow_subscriber(bench, events))
    for name, (rate, cpu) in zip(("unordered", "by key"), figures, strict=True):
        print(f"  {name:24}{rate:10,.0f} events/s{cpu:10.1f} CPU µs/event")
    (usual_rate, usual_cpu), (rate, cpu) = figures
    bench.report("events per CPU second, ordered by key to unordered", usual_cpu / cpu, at_least=0.8)
    bench.report("events/s, ordered by key to unordered", rate / usual_rate, at_least=0.8)


def failing_key(bench: Bench) -> None:
    """Compare the other keys' speed, beside a million events of one that fails, with a broker without it."""
    print("\nA trigger that is ordered by key, with a backlog of small events behind one key that fails")
    batch = load.batch(_BATCH, 16, {"partitionkey": servers.FAILING_KEY})
    url, memory = f"{bench.sink.url}/keyed", []
    with _broker(bench, url) as usual, _broker(bench, url) as held_up:
        for before, size in itertools.pairwise((0, *_BACKLOGS)):
            sending = producers.send_all(held_up.port, [batch.request] * ((size - before) // _BATCH), 4)
            with servers.on_load_core():
                asyncio.run(asyncio.wait_for(sending, _LONGEST_SECONDS))
            # These come after the failing key's events, so the trigger has read all of those by the end.
            bench.deliver(held_up, _OF_EACH_KEY, 2)
            memory.append(held_up.resident_mb())
            print(f"  with {size:,} events waiting: {memory[-1]:.0f} MB", flush=True)
        contenders = {"no failing key": (usual, _OF_EACH_KEY), "beside that key": (held_up, _OF_EACH_KEY)}
        without, beside = bench.compare(f"{_KEYS:,} other keys", contenders).values()
        if (waiting := held_up.total("gateway_trigger_backlog_events")) < _BACKLOGS[-1]:
            raise RuntimeError(f"Only {waiting:,.0f} events wait behind the failing key")
    ratio = beside.speed_by_cpu_to(without)
    bench.report("events per CPU second, beside a failing key to usual", ratio, at_least=0.8)
    bench.report(
        "memory with 1,000,000 behind a key to that with 100,000", memory[1] / memory[0], at_most=1.2
    )


@contextmanager
def _broker(bench: Bench, subscriber: str, *, by_key: bool = True) -> Iterator[Server]:
    trigger = manifests.trigger("t", "b", subscriber, delivery=_RETRY_FOR_EVER)
    if by_key:
        trigger["metadata"]["annotations"] = {"cloudevents-gateway/order-by": "partitionkey"}
    with (
        stored.empty_store(bench.work, "Embedded") as store,
        store.gateway([trigger], max_size="8GiB") as gateway,
    ):
        yield gateway


async def _take_slowly(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    await asyncio.sleep(_SUBSCRIBER_SECONDS)
    await take(reader, writer)


async def _with_a_slow_subscriber(bench: Bench, events: int) -> list[tuple[float, ...]]:
    """Return the median rate and CPU time for an event, first with no order and then by key."""
    with closing(Subscribers(_take_slowly)) as slow:
        await slow.add()
        with (
            _broker(bench, slow.urls[0], by_key=False) as unordered,
            _broker(bench, slow.urls[0]) as by_key,
            servers.on_load_core(),
        ):
            gateways = unordered, by_key
            # These pay for the password's hash and for the connections.
            for gateway in gateways:
                await _deliver(gateway, slow, _KEYS)
            rounds = [[await _deliver(each, slow, events) for each in gateways] for _ in range(bench.rounds)]
    return [tuple(map(statistics.median, zip(*runs, strict=True))) for runs in zip(*rounds, strict=True)]


async def _deliver(gateway: Server, subscriber: Subscribers, events: int) -> tuple[float, float]:
    """Send events until the subscriber has them all. Return their rate, and the CPU µs for each."""
    wanted, started, cpu_before = subscriber.events[0] + events, time.monotonic(), gateway.cpu_seconds()
    requests = itertools.islice(itertools.cycle(_OF_EACH_KEY.requests), events)
    async with asyncio.timeout(_LONGEST_SECONDS):
        await producers.send_all(gateway.port, map(load.as_a_new_event, requests), load.CONNECTIONS)
        while subscriber.events[0] < wanted:  # noqa: ASYNC110
            await asyncio.sleep(0.01)
    return events / (time.monotonic() - started), (gateway.cpu_seconds() - cpu_before) / events * 1e6
