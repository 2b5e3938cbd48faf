"""Every metric of an instance. No label takes a value that a client chooses."""

import prometheus_client
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from gateway import __version__

_LATENCY_BUCKETS = (0.001, 0.005, 0.025, 0.1, 0.25, 1, 2.5, 10, 30)


def new_registry() -> CollectorRegistry:
    prometheus_client.disable_created_metrics()  # type: ignore[no-untyped-call]
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    Gauge("gateway_build_info", "The running version.", ["version"], registry=registry).labels(
        __version__
    ).set(1)
    return registry


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = new_registry()
        self.requests = Counter(
            "gateway_requests_total", "Requests answered.", ["source", "status"], registry=registry
        )
        self.refusals = Counter(
            "gateway_refusals_total", "Requests refused.", ["source", "reason"], registry=registry
        )
        self.events = Counter(
            "gateway_events_total", "Events of accepted requests.", ["source"], registry=registry
        )
        self.request_seconds = Histogram(
            "gateway_request_duration_seconds",
            "Time from a request's headers to its answer.",
            buckets=_LATENCY_BUCKETS,
            registry=registry,
        )
        self.sink_seconds = Histogram(
            "gateway_sink_duration_seconds",
            "Time that a request waited for its sink.",
            ["source"],
            buckets=_LATENCY_BUCKETS,
            registry=registry,
        )
        self.connections = Gauge("gateway_connections", "Open connections of producers.", registry=registry)
        self.body_bytes = Gauge("gateway_body_bytes", "Bytes of request bodies held.", registry=registry)
        self.sources = Gauge("gateway_sources", "Sources in the Plan.", ["state"], registry=registry)
        self.plan_stale = Gauge(
            "gateway_plan_stale", "1 while the latest configuration cannot be loaded.", registry=registry
        )
        self.plan_loaded = Gauge(
            "gateway_plan_loaded_timestamp_seconds", "When the Plan was swapped in.", registry=registry
        )
        self.certificate_stale = Gauge(
            "gateway_certificate_stale", "1 while the latest TLS files cannot be loaded.", registry=registry
        )

    def forget(self, source: str) -> None:
        for metric in (self.requests, self.refusals, self.events, self.sink_seconds):
            metric.remove_by_labels({"source": source})
