"""Compare a broker that has many filtered triggers with a broker that has one.

Each trigger has an exact filter for its own type, and the events take those types in turn. So each
event is delivered once, and a run ends only when every trigger has caught up.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from loadtests.bench import load, servers, stored
from loadtests.bench.comparison import Bench
from loadtests.bench.load import Load
from loadtests.bench.servers import Server

_MANY = 250
_MANY_ON_KAFKA = 10


def filters(bench: Bench) -> None:
    with _broker(bench, "Embedded", 1) as one, _broker(bench, "Embedded", _MANY) as many:
        contenders = {"1 trigger": one, f"{_MANY} triggers": many}
        with_one, with_many = bench.compare("Exact filters on the embedded store", contenders).values()
    ratio = with_many.events_per_second / with_one.events_per_second
    bench.report(f"events/s, {_MANY} triggers to one, Embedded", ratio, at_least=0.8)


def redis_filters(bench: Bench) -> None:
    with _broker(bench, "Redis", 1) as one, _broker(bench, "Redis", _MANY) as many:
        contenders = {"1 trigger": one, f"{_MANY} triggers": many}
        with_one, with_many = bench.compare("Exact filters on Redis", contenders).values()
    ratio = with_many.speed_by_cpu_to(with_one)
    bench.report(f"events per CPU second, {_MANY} triggers to one, Redis", ratio, at_least=0.7)


def kafka(bench: Bench) -> None:
    """Report Kafka's speed, on the cluster in TEST_KAFKA_SERVERS. The topics stay there afterwards."""
    if not stored.KAFKA_SERVERS:
        print("\nKafka is left out. To measure it, set TEST_KAFKA_SERVERS=host:port")
        return
    with (
        servers.caddy(bench.work, bench.sink) as caddy,
        _broker(bench, "Kafka", 1) as one,
        _broker(bench, "Kafka", _MANY_ON_KAFKA) as many,
    ):
        contenders = {"Caddy": (caddy, load.binary()), "1 trigger": one, f"{_MANY_ON_KAFKA} triggers": many}
        proxying, with_one, with_many = bench.compare("Exact filters on Kafka", contenders).values()
    bench.report("events per CPU second, Kafka with one trigger to Caddy", with_one.speed_by_cpu_to(proxying))
    ratio = with_many.speed_by_cpu_to(with_one)
    bench.report(f"events per CPU second, {_MANY_ON_KAFKA} triggers to one, Kafka", ratio)


@contextmanager
def _broker(bench: Bench, store_name: str, count: int) -> Iterator[tuple[Server, Load]]:
    event_types = [f"order.{number:03}" for number in range(count)]
    triggers = [stored.trigger(f"t{number}", bench.sink.url, each) for number, each in enumerate(event_types)]
    with stored.empty_store(bench.work, store_name) as store, store.gateway(triggers) as gateway:
        yield gateway, load.with_each("Ce-Type", event_types)
