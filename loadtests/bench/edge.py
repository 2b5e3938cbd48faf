"""Benchmarks of the edge."""

import asyncio
import time

from loadtests.bench import load, servers
from loadtests.bench.comparison import Bench


def peers(bench: Bench) -> None:
    work, sink = bench.work, bench.sink
    with (
        servers.gateway(work, servers.source("events", sink.url)) as gateway,
        servers.caddy(work, sink) as caddy,
        servers.nginx(work, sink) as nginx,
    ):
        contenders = {"gateway": gateway, "Caddy": caddy, "nginx (clear password)": nginx}
        found = bench.compare(
            "1 KiB binary events", {name: (s, load.binary()) for name, s in contenders.items()}
        )
    ours, caddys, nginxs = found.values()
    bench.report("events/s, gateway to Caddy", ours.events_per_second / caddys.events_per_second, at_least=1)
    bench.report("events/s, gateway to nginx", ours.events_per_second / nginxs.events_per_second)
    bench.report("p99, gateway to Caddy", ours.p99_ms / caddys.p99_ms, at_most=1)
    bench.report("gateway's resident MB", ours.resident_mb, at_most=100)


def limiter(bench: Bench) -> None:
    rate, seconds = 1000, 10
    print(f"\nA source that takes {rate} a second, offered {3 * rate} a second for {seconds} s")
    with servers.gateway(bench.work, servers.source("events", bench.sink.url, rate)) as gateway:
        admitted, elapsed = asyncio.run(_offer(gateway.port, 3 * rate, seconds))
    print(f"  admitted {admitted} in {elapsed:.2f} s")
    bench.report("admitted to rate x time + burst", admitted / (rate * elapsed + rate), 0.98, 1.02)


async def _offer(port: int, rate: int, seconds: int, connections: int = 30) -> tuple[int, float]:
    request, started = load.binary().request, time.monotonic()

    async def produce(first: int) -> int:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        admitted = 0
        for number in range(first, rate * seconds, connections):
            await asyncio.sleep(started + number / rate - time.monotonic())
            writer.write(request)
            status = await load.read_answer(reader)
            if status not in (202, 429):
                raise RuntimeError(f"The gateway answered {status}")
            admitted += status == 202
        writer.close()
        return admitted

    counts = await asyncio.wait_for(asyncio.gather(*map(produce, range(connections))), 3 * seconds)
    return sum(counts), time.monotonic() - started
