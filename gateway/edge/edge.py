"""The sources of an instance, built from each Plan and then swapped in at once."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

from gateway.edge.auth.authenticator import key_sources_of
from gateway.edge.auth.key_sets import Fetch, KeySets
from gateway.edge.auth.logins import LoginChecks
from gateway.edge.auth.method import AuthServices
from gateway.edge.limits.deduplication import Deduplicator
from gateway.edge.limits.quota_ledger import QuotaLedger
from gateway.edge.pipeline import Pipeline
from gateway.edge.relays import Relays
from gateway.edge.routes import RouteTable
from gateway.edge.source import Services, Source
from gateway.http.server.http1.body import BodyReader
from gateway.http.server.limits import Limits
from gateway.http.sinks.networks import Network
from gateway.http.sinks.sink import Sink
from gateway.plan.model import Endpoint, Plan, SourcePlan
from gateway.telemetry.logs import log
from gateway.telemetry.outputs import Telemetry
from gateway.telemetry.recorder import Recorder

if TYPE_CHECKING:
    from gateway.edge.limits.shared_state import SharedState


class Edge:
    """Holds the running sources, and the pipelines of the public and internal ports.

    `apply` is called with each Plan. A source that has not changed is kept as it is, and a changed one takes
    over its predecessor's rate limits and statistics. `close` stops the background work.
    """

    def __init__(
        self,
        limits: Limits,
        telemetry: Telemetry,
        fetch: Fetch,
        quotas: QuotaLedger,
        shared: "SharedState | None",
        trusted_relays: Sequence[Network] = (),
    ) -> None:
        self.sources: dict[str, Source] = {}
        self.key_sets = KeySets(fetch)
        self._telemetry = telemetry
        self._services = Services(
            auth=AuthServices(LoginChecks(), self.key_sets),
            deduplicator=Deduplicator(shared),
            quotas=quotas,
            relays=Relays(trusted_relays),
            shared=shared,
        )
        self._bodies = BodyReader(limits)
        self._password_key = b""
        self.public = Pipeline(self._bodies, limits.batch_events)
        self.internal = Pipeline(self._bodies, limits.batch_events)
        telemetry.metrics.body_bytes.set_function(self._bodies.held_bytes)
        telemetry.metrics.producer_events.read = self._events_by_producer
        telemetry.metrics.credential_last_used.read = self._last_use_by_credential

    def apply(self, plan: Plan, sink_at: Callable[[Endpoint], Sink | None], tasks: asyncio.TaskGroup) -> None:
        """Swap in the Plan's sources. Nothing here awaits, so a request sees the old ones or the new."""
        issuers = {keys for wanted in plan.sources if wanted.access for keys in key_sources_of(wanted.access)}
        self.key_sets.apply(issuers, tasks)
        sources = {wanted.name: self._source_or_closed(wanted, plan, sink_at) for wanted in plan.sources}
        for pipeline, public in ((self.public, True), (self.internal, False)):
            on_port = [source for source in sources.values() if source.plan.public is public]
            pipeline.routes = RouteTable(
                (route, source) for source in on_port for route in source.plan.routes
            )
        metrics = self._telemetry.metrics
        for name in self.sources.keys() - sources.keys():
            metrics.forget(source=name)
        self.sources = sources
        self._password_key = self._services.relays.key = plan.password_key

        signed = [
            each for each in sources.values() if each.authenticator and each.authenticator.needs_some_bodies
        ]
        self._bodies.divide_among(len(sources), len(signed))
        self._services.auth.logins.hash_pool.queue.divide_among(len(sources))
        serving = sum(source.plan.can_serve for source in sources.values())
        metrics.sources.labels("serving").set(serving)
        metrics.sources.labels("broken").set(len(sources) - serving)

    def close(self, tasks: asyncio.TaskGroup) -> None:
        self.key_sets.apply((), tasks)
        self._services.auth.logins.hash_pool.close()

    # A scrape calls these two in its own thread. That is safe, since a Plan replaces the tables whole.

    def _events_by_producer(self) -> Iterator[tuple[tuple[str, str], int]]:
        for source in self.sources.values():
            for producer in source.producers.values():
                if producer.name:
                    yield (source.name, producer.name), producer.usage.events

    def _last_use_by_credential(self) -> Iterator[tuple[tuple[str, str, str], float]]:
        for source in self.sources.values():
            for caller in source.callers:
                latest = caller.use.latest
                yield (source.name, caller.producer.name, caller.entry or ""), latest.time if latest else 0

    def _source_or_closed(
        self, wanted: SourcePlan, plan: Plan, sink_at: Callable[[Endpoint], Sink | None]
    ) -> Source:
        """Build the source, or close it alone. A controller of another version may accept what we cannot."""
        try:
            return self._source(wanted, plan.password_key, sink_at)
        except Exception as error:
            problem = f"This instance cannot run the source ({type(error).__name__})."
            log.error("source is closed", source=wanted.name, problem=problem)
            return self._source(wanted.closed(problem), plan.password_key, sink_at)

    def _source(
        self, wanted: SourcePlan, password_key: bytes, sink_at: Callable[[Endpoint], Sink | None]
    ) -> Source:
        sink, refused_sink = (sink_at(each) if each else None for each in (wanted.sink, wanted.refused_sink))
        before = self.sources.get(wanted.name)
        has_same_sinks = before and (before.sink, before.refused_sink) == (sink, refused_sink)
        if before and has_same_sinks and (before.plan, self._password_key) == (wanted, password_key):
            return before
        recorder = before.recorder if before else Recorder(wanted.name, self._telemetry)
        if before and _url_of(before.plan.sink) != _url_of(wanted.sink):
            recorder.health.forget()
        recorder.set_overrides(wanted.overrides)
        if before and _url_of(before.plan.refused_sink) != _url_of(wanted.refused_sink):
            recorder.refused_sink_health.forget()
        return Source(
            plan=wanted,
            password_key=password_key,
            sink=sink,
            refused_sink=refused_sink,
            recorder=recorder,
            services=self._services,
            before=before,
        )


def _url_of(sink: Endpoint | None) -> str | None:
    return sink.url if sink else None
