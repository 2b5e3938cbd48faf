"""Benchmarks of the broker."""

import os
import statistics
import time
from contextlib import ExitStack

from loadtests.bench import load, servers, stored
from loadtests.bench.comparison import Bench
from tests.rigs import manifests
from tests.rigs.programs import free_port

_ROOMY = {"cloudevents-gateway/max-size": "8GiB"}


def through_broker(store: str, config: dict[str, str], *subscribers: str) -> list[manifests.Manifest]:
    broker = manifests.broker("b", store, _ROOMY | config)
    triggers = [manifests.trigger(f"t{number}", "b", url) for number, url in enumerate(subscribers)]
    return [*servers.source("events", {"ref": manifests.reference_to(broker[0])}), *broker, *triggers]


def _sync_milliseconds(bench: Bench) -> float:
    times = []
    with (bench.work / "sync").open("wb", buffering=0) as file:
        for _ in range(200):
            started = time.perf_counter()
            file.write(bytes(64 * 1024))
            os.fsync(file.fileno())
            times.append(time.perf_counter() - started)
    return statistics.median(times) * 1000


def stores(bench: Bench) -> None:
    """Compare accepting, storing and delivering on each store with plain proxying."""
    work, url, port = bench.work, bench.sink.url, free_port()
    with ExitStack() as stack:
        stack.enter_context(stored.redis_in_memory(work / "redis", port))
        resources = {
            "direct": servers.source("events", url),
            "Embedded": through_broker("Embedded", {}, url),
            "Redis": through_broker("Redis", stored.redis_config(port), url),
        }
        contenders = {
            name: stack.enter_context(servers.gateway(work, each)) for name, each in resources.items()
        }
        contenders["Caddy"] = stack.enter_context(servers.caddy(work, bench.sink))
        found = bench.compare(
            "Accept, store and deliver", {name: (each, load.binary()) for name, each in contenders.items()}
        )
    print(f"  writing and syncing 64 KiB takes {_sync_milliseconds(bench):.2f} ms")
    rates = {name: figures.events_per_second for name, figures in found.items()}
    bench.report("events/s, Embedded to Caddy", rates["Embedded"] / rates["Caddy"], at_least=1.2)
    bench.report("events/s, Redis to direct", rates["Redis"] / rates["direct"], at_least=0.5)


def redis_to_caddy(bench: Bench) -> None:
    with (
        stored.empty_store(bench.work, "Redis") as store,
        store.gateway([stored.trigger("t", bench.sink.url)]) as gateway,
        servers.caddy(bench.work, bench.sink) as caddy,
    ):
        contenders = {"Redis": (gateway, load.binary()), "Caddy": (caddy, load.binary())}
        on_redis, proxying = bench.compare("One trigger on Redis, and plain proxying", contenders).values()
    bench.report("events per CPU second, Redis to Caddy", on_redis.speed_by_cpu_to(proxying), at_least=1.0)


def backlog(bench: Bench) -> None:
    print("\nAn embedded broker with a healthy trigger, beside one whose subscriber is dead")
    resources = through_broker("Embedded", {}, bench.sink.url, f"http://127.0.0.1:{free_port()}")
    figures, events = {}, 0
    with servers.gateway(bench.work, resources) as gateway:
        for size in (100_000, 1_000_000):
            while events < size:
                run = bench.deliver(gateway, load.binary(), 2)
                events += run.answers
            # The rate of one run is noisy, so it is that of the best of three more.
            runs = [bench.deliver(gateway, load.binary(), 2) for _ in range(3)]
            events += sum(each.answers for each in runs)
            figures[size] = run.resident_mb, max(each.answers / each.seconds for each in runs)
            print(
                "  at a backlog of {:,}: {:.0f} MB, and {:,.0f} events/s to the healthy one".format(
                    size, *figures[size]
                )
            )
    memory, pace = (large / small for small, large in zip(*figures.values(), strict=True))
    bench.report("memory at 1,000,000 to that at 100,000", memory, at_most=1.2)
    bench.report("the healthy trigger's pace, likewise", pace, at_least=0.8)
