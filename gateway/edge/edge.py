"""The sources of an instance, built from each Plan and then swapped in at once."""

from collections.abc import Callable

from gateway.delivery.sink import Sink
from gateway.edge.auth.basic import BasicAuthenticator
from gateway.edge.pipeline import Pipeline
from gateway.edge.routes import RouteTable
from gateway.edge.source import Source
from gateway.plan.model import Endpoint, Plan, SourcePlan
from gateway.server.body import BodyReader
from gateway.server.limits import Limits
from gateway.telemetry.logs import LogThrottle
from gateway.telemetry.metrics import Metrics
from gateway.telemetry.recorder import Recorder


class Edge:
    def __init__(self, limits: Limits, metrics: Metrics, throttle: LogThrottle) -> None:
        self._metrics = metrics
        self._throttle = throttle
        self._authenticator = BasicAuthenticator()
        self._bodies = BodyReader(limits)
        self._sources: dict[str, Source] = {}
        self._password_key = b""
        self.public = Pipeline(self._authenticator, self._bodies, limits.batch_events)
        self.internal = Pipeline(self._authenticator, self._bodies, limits.batch_events)
        metrics.body_bytes.set_function(lambda: self._bodies.budget.used)

    def apply(self, plan: Plan, sink_at: Callable[[Endpoint], Sink | None]) -> None:
        sources = {
            wanted.name: self._source(
                wanted, plan.password_key, sink_at(wanted.sink) if wanted.sink else None
            )
            for wanted in plan.sources
        }
        for pipeline, public in ((self.public, True), (self.internal, False)):
            on_port = [source for source in sources.values() if source.plan.public is public]
            pipeline.routes = RouteTable(
                (route, source) for source in on_port for route in source.plan.routes
            )
        for name in self._sources.keys() - sources.keys():
            self._metrics.forget(source=name)
        self._sources, self._password_key = sources, plan.password_key

        self._bodies.budget.divide_among(len(sources))
        self._authenticator.hash_pool.queue.divide_among(len(sources))
        serving = sum(wanted.can_serve for wanted in plan.sources)
        self._metrics.sources.labels("serving").set(serving)
        self._metrics.sources.labels("broken").set(len(sources) - serving)

    def close(self) -> None:
        self._authenticator.hash_pool.close()

    def _source(self, wanted: SourcePlan, password_key: bytes, sink: Sink | None) -> Source:
        before = self._sources.get(wanted.name)
        if before and (before.plan, before.sink, self._password_key) == (wanted, sink, password_key):
            return before
        recorder = before.recorder if before else Recorder(wanted.name, self._metrics, self._throttle)
        return Source(wanted, password_key, sink, recorder, before)
