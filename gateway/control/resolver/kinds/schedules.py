"""PingSource and CronJobSource: an event on a schedule."""

import json
from abc import abstractmethod
from collections.abc import Iterable
from types import MappingProxyType
from typing import TypeVar

from gateway.control.resolver.kinds.kind import SOURCE_LABELS, Kind, PlanParts, Resolved, ServedWith
from gateway.control.resolver.kinds.status_fields import AUTH, SINK_AUDIENCE, SINK_URI
from gateway.control.resolver.scope import Scope
from gateway.control.resolver.sinks.destinations import resolve_sink, sink_keys
from gateway.control.resolver.status import SINK_PROVIDED, Status, Unresolved
from gateway.control.resources.kinds.scheduled import CronJobSource, PingSource
from gateway.control.resources.model import ObjectKey
from gateway.plan.model import SchedulePlan

S = TypeVar("S", bound=PingSource | CronJobSource)


class _ScheduleKind(Kind[S]):
    served_with = ServedWith.STANDALONE
    conditions = (SINK_PROVIDED,)
    status_fields = (SINK_URI, SINK_AUDIENCE, AUTH)
    columns = MappingProxyType({"Schedule": ".spec.schedule", "Sink": ".status.sinkUri"})
    labels = SOURCE_LABELS
    categories = ("sources",)

    event_type: str

    @abstractmethod
    def content(self, resource: S) -> tuple[str | None, bytes]:
        """Return the content type and the data of each event."""

    def references(self, resource: S, scope: Scope) -> Iterable[ObjectKey]:
        return sink_keys(resource.metadata.namespace, resource.spec.sink)

    def resolve(self, resource: S, scope: Scope) -> Resolved:
        key = resource.key
        spec = resource.spec
        try:
            sink = resolve_sink(spec.sink, key.namespace, scope)
        except Unresolved as error:
            problems = (error.problem(SINK_PROVIDED),)
            return Resolved(
                Status(key, sink_audience=scope.logins.first_audience, problems=problems), PlanParts()
            )
        content_type, data = self.content(resource)
        schedule = SchedulePlan(
            name=self.plan_name(key),
            schedule=spec.schedule,
            timezone=spec.timezone,
            attributes={
                "type": self.event_type,
                "source": f"/apis/v1/namespaces/{key.namespace}/{resource.PLURAL}/{key.name}",
                **({"datacontenttype": content_type} if content_type else {}),
                **(spec.ce_overrides.extensions if spec.ce_overrides else {}),
            },
            data=data,
            sink=sink,
        )
        status = Status(key, sink_url=sink.shown, sink_audience=scope.logins.first_audience)
        return Resolved(status, PlanParts(schedule=schedule))


class PingSourceKind(_ScheduleKind[PingSource]):
    model = PingSource
    event_type = "dev.knative.sources.ping"

    def content(self, resource: PingSource) -> tuple[str | None, bytes]:
        return resource.spec.content_type, resource.spec.body()


class CronJobSourceKind(_ScheduleKind[CronJobSource]):
    model = CronJobSource
    event_type = "dev.knative.cronjob.event"

    def content(self, resource: CronJobSource) -> tuple[str, bytes]:
        """Return the data as a JSON object. Text that is not one is wrapped in one, under `body`."""
        text = resource.spec.data or ""
        try:
            is_object = isinstance(json.loads(text), dict)
        except (ValueError, RecursionError):
            is_object = False
        return "application/json", (text if is_object else json.dumps({"body": text})).encode()
