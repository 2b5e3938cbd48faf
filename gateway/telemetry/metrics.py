"""Every metric of an instance. No label takes a value that a client chooses."""

import prometheus_client
from prometheus_client import CollectorRegistry, Counter, Gauge, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

from gateway import __version__
from gateway.telemetry import logs
from gateway.telemetry.plain_metrics import PlainCounter, PlainHistogram, ReadAtScrape

_MOST_BROKERS_WITH_LOSSES = 1000


def new_registry() -> CollectorRegistry:
    prometheus_client.disable_created_metrics()  # type: ignore[no-untyped-call]
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    Gauge("gateway_build_info", "The running version.", ["version"], registry=registry).labels(
        __version__
    ).set(1)
    dropped = ReadAtScrape(
        CounterMetricFamily,
        "gateway_log_dropped_lines_total",
        "Log lines that could not be written in time.",
        [],
        registry,
    )
    dropped.read = lambda: [((), logs.dropped_lines.value)]
    return registry


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = new_registry()
        self.requests = PlainCounter(
            "gateway_requests_total", "Requests answered.", ["source", "status"], registry=registry
        )
        self.refusals = Counter(
            "gateway_refusals_total", "Requests refused.", ["source", "reason"], registry=registry
        )
        self.events = PlainCounter(
            "gateway_events_total", "Events that the sink took.", ["source"], registry=registry
        )
        self.producer_events = ReadAtScrape(
            CounterMetricFamily,
            "gateway_producer_events_total",
            "Events that the sink took from each producer.",
            ["source", "producer"],
            registry,
        )
        self.credential_last_used = ReadAtScrape(
            GaugeMetricFamily,
            "gateway_credential_last_used_timestamp_seconds",
            "When a credential was last used, or 0 if it has not been since it was loaded.",
            ["source", "producer", "entry"],
            registry,
        )
        self.access_log_dropped = PlainCounter(
            "gateway_access_log_dropped_lines_total", "Lines that nobody read in time.", [], registry
        ).labels()
        self.spans = PlainCounter("gateway_spans_total", "Spans sent to the collector.", ["result"], registry)
        self.traces_over_limit = PlainCounter(
            "gateway_traces_over_limit_total", "Requests and attempts not traced for the limit.", [], registry
        ).labels()
        self.duplicates = Counter(
            "gateway_repeats_total", "Duplicate events left out.", ["source"], registry=registry
        )
        self.shared_state_down = Gauge(
            "gateway_shared_state_down",
            "1 while quotas and duplicates are counted locally for want of Redis.",
            registry=registry,
        )
        self.request_seconds = PlainHistogram(
            "gateway_request_duration_seconds", "Time from a request's headers to its answer.", [], registry
        ).labels()
        self.sink_seconds = PlainHistogram(
            "gateway_sink_duration_seconds", "Time that a request waited for its sink.", ["source"], registry
        )
        self.connections = Gauge("gateway_connections", "Open connections of producers.", registry=registry)
        self.tasks = Gauge("gateway_tasks", "Tasks on the event loop.", registry=registry)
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
        self.trust_bundle_stale = Gauge(
            "gateway_trust_bundle_stale", "1 while a trust bundle cannot be loaded.", registry=registry
        )
        self.token_life_left = Gauge(
            "gateway_token_life_left_ratio",
            "The least share of its life that any ServiceAccount token has left.",
            registry=registry,
        )
        per_trigger = ["broker", "trigger"]
        self.trigger_events = PlainCounter(
            "gateway_trigger_events_total", "Events finished.", [*per_trigger, "outcome"], registry=registry
        )
        self.trigger_attempts = PlainCounter(
            "gateway_trigger_attempts_total",
            "Attempts to deliver.",
            [*per_trigger, "result"],
            registry=registry,
        )
        self.trigger_echoes = PlainCounter(
            "gateway_trigger_echoes_total",
            "Responses that repeated the event, and so were no reply.",
            per_trigger,
            registry=registry,
        )
        self.trigger_backlog = Gauge(
            "gateway_trigger_backlog_events", "Unfinished events.", per_trigger, registry=registry
        )
        self.trigger_age = Gauge(
            "gateway_trigger_oldest_event_age_seconds",
            "Age of the oldest of them.",
            per_trigger,
            registry=registry,
        )
        self.trigger_parked = Gauge(
            "gateway_trigger_parked_events", "Parked events.", per_trigger, registry=registry
        )
        self.trigger_backed_up = Gauge(
            "gateway_trigger_backed_up",
            "1 while its events are refused at the cap.",
            per_trigger,
            registry=registry,
        )
        self.trigger_near_retention = Gauge(
            "gateway_trigger_near_retention",
            "1 while Kafka's retention will soon remove its oldest events.",
            per_trigger,
            registry=registry,
        )
        self.trigger_blocked = Gauge(
            "gateway_trigger_blocked",
            "1 while the store refuses this step to this trigger alone.",
            [*per_trigger, "step"],
            registry=registry,
        )
        self.store_up = Gauge("gateway_store_up", "1 while the store answers.", ["broker"], registry=registry)
        self.lost_events = Counter(
            "gateway_lost_events_total", "Events known to be lost or dropped.", ["broker"], registry=registry
        )
        self._brokers_with_losses: list[str] = []
        self.scheduled_events = Counter(
            "gateway_scheduled_events_total", "Scheduled events.", ["schedule", "result"], registry=registry
        )

    def count_lost(self, broker: str, events: int) -> None:
        self.lost_events.labels(broker).inc(events)
        if broker not in self._brokers_with_losses:
            self._brokers_with_losses.append(broker)
        if len(self._brokers_with_losses) > _MOST_BROKERS_WITH_LOSSES:
            self.lost_events.remove(self._brokers_with_losses.pop(0))

    def forget(self, **labels: str) -> None:
        """Remove every series that has these labels. A count of lost events stays, so that it is scraped."""
        kept = self.lost_events if labels.get("broker") in self._brokers_with_losses else None
        for metric in vars(self).values():
            if metric is not kept and labels.keys() <= set(getattr(metric, "_labelnames", ())):
                metric.remove_by_labels(labels)
