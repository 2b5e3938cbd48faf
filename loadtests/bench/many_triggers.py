"""Compare a broker that has 250 filtered triggers with a broker that has one.

Each trigger has an exact filter for its own type, and the events take those types in turn. So each
event is delivered once, and a run ends only when every trigger has caught up.
"""

import asyncio
import itertools
import time
from collections.abc import Iterator
from contextlib import contextmanager

from loadtests.bench import load, producers, servers, stored
from loadtests.bench.comparison import Bench
from loadtests.bench.load import Load
from loadtests.bench.servers import Server

_MANY = 250
# Redis hands every event to every trigger's group. A few seconds of wrk could take many minutes to
# deliver, so its runs have a fixed number of events, by the number of triggers.
_REDIS_EVENTS = {1: 20_000, _MANY: 2_500}
_REDIS_SECONDS = 60


def filters(bench: Bench) -> None:
    """Report the rate with 250 triggers over the rate with one, on each store."""
    with _broker(bench, "Embedded", 1) as one, _broker(bench, "Embedded", _MANY) as many:
        contenders = {"1 trigger": one, f"{_MANY} triggers": many}
        with_one, with_many = bench.compare("Exact filters on the embedded store", contenders).values()
    ratio = with_many.events_per_second / with_one.events_per_second
    bench.report(f"events/s, {_MANY} triggers to one, Embedded", ratio, at_least=0.8)

    print(f"\nExact filters on Redis, one run each of at most {_REDIS_SECONDS} s")
    rates = {triggers: _rate_on_redis(bench, triggers) for triggers in _REDIS_EVENTS}
    bench.report(f"events/s, {_MANY} triggers to one, Redis", rates[_MANY] / rates[1])


@contextmanager
def _broker(bench: Bench, store_name: str, count: int) -> Iterator[tuple[Server, Load]]:
    event_types = [f"order.{number:03}" for number in range(count)]
    triggers = [stored.trigger(f"t{number}", bench.sink.url, each) for number, each in enumerate(event_types)]
    with stored.empty_store(bench.work, store_name) as store, store.gateway(triggers) as gateway:
        yield gateway, load.of_types(event_types)


def _rate_on_redis(bench: Bench, triggers: int) -> float:
    events = _REDIS_EVENTS[triggers]
    with _broker(bench, "Redis", triggers) as (gateway, each_type), servers.on_load_core():
        # The first event pays for the password's hash, and waits for the groups to be made.
        _deliver(bench, gateway, each_type, 1)
        started = time.monotonic()
        delivered = _deliver(bench, gateway, each_type, events)
        rate = delivered / (time.monotonic() - started)
    print(f"  with {triggers}: {delivered:,} of {events:,} events delivered, at {rate:,.0f} events/s")
    return rate


def _deliver(bench: Bench, gateway: Server, each_type: Load, events: int) -> int:
    """Send this many events, and return how many the sink got within the time limit."""
    deadline = time.monotonic() + _REDIS_SECONDS
    deliveries = servers.Deliveries(bench.sink)
    requests = itertools.islice(itertools.cycle(each_type.requests), events)
    sending = producers.send_all(gateway.port, requests, load.CONNECTIONS)
    asyncio.run(asyncio.wait_for(sending, _REDIS_SECONDS))
    return deliveries.wait_for(events, deadline - time.monotonic())
