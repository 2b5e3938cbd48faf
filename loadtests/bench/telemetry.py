"""What the trail, tracing and the access log cost."""

import os
import statistics
from contextlib import ExitStack

from loadtests.bench import load, servers
from loadtests.bench.comparison import Bench

# These costs are smaller than the noise of one run. So the runs are short and many, and each is compared with
# the run beside it.
_RUNS_FOR_EACH_ROUND = 10


def telemetry(bench: Bench) -> None:
    work, resources = bench.work, servers.source("events", bench.sink.url)
    with ExitStack() as stack:
        collector = stack.enter_context(servers.collector(work))
        one_percent = {
            "OTEL_EXPORTER_OTLP_ENDPOINT": collector.url,
            "OTEL_TRACES_SAMPLER": "parentbased_traceidratio",
            "OTEL_TRACES_SAMPLER_ARG": "0.01",
            # Spans are sent within the run that made them, so that their cost is counted.
            "OTEL_BSP_SCHEDULE_DELAY": "250",
        }
        log = stack.enter_context((work / "access.log").open("wb"))
        bare, default, tracing, logging = gateways = [
            stack.enter_context(each)
            for each in (
                servers.gateway(work, resources, ["--trail-size=0"]),
                servers.gateway(work, resources),
                servers.gateway(work, resources, env=os.environ | one_percent),
                servers.gateway(work, resources, ["--access-log"], stdout=log),
            )
        ]
        runs = bench.rounds * _RUNS_FOR_EACH_ROUND
        print(f"\nThe cost of telemetry, as a share of the rate, median of {runs} pairs of runs of 1 s")
        rates: dict[int, list[float]] = {each.port: [] for each in gateways}
        answers = dict.fromkeys(rates, 0)
        for _ in range(1 + runs):
            for gateway in gateways:
                run = bench.deliver(gateway, load.binary(), 1)
                rates[gateway.port].append(run.answers / run.seconds)
                answers[gateway.port] += run.answers
        for what, with_it, without, target in (
            ("the trail", default, bare, 0.03),
            ("tracing at 1%", tracing, default, 0.05),
            ("the access log", logging, default, 0.2),
        ):
            # The first run of each only warms it up.
            pairs = zip(rates[with_it.port][1:], rates[without.port][1:], strict=True)
            bench.report(what, 1 - statistics.median(ours / other for ours, other in pairs), at_most=target)
        spans = tracing.total("gateway_spans_total") / answers[tracing.port]
        bench.report("spans for each 100 events", spans * 100, at_least=1.8, at_most=2.2)
    with (work / "access.log").open("rb") as lines:
        bench.report("lines for each event", sum(1 for _ in lines) / answers[logging.port], at_least=1)
    (work / "access.log").unlink()
