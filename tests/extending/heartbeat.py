"""An example kind: a Heartbeat sends an empty event to its sink every second."""

from collections.abc import Iterable

from gateway.control.resolver.kinds.kind import Kind, PlanParts, Resolved, ServedWith
from gateway.control.resolver.kinds.status_fields import SINK_URI
from gateway.control.resolver.scope import Scope
from gateway.control.resolver.sinks.destinations import resolve_sink, sink_keys
from gateway.control.resolver.status import Status
from gateway.control.resources.destination import Destination
from gateway.control.resources.model import ObjectKey, ServedObject
from gateway.plan.model import SchedulePlan
from gateway.values.fields import Model


class HeartbeatSpec(Model):
    sink: Destination
    """Where events are sent."""


class Heartbeat(ServedObject):
    API_VERSION = "example.test/v1"
    KIND = "Heartbeat"
    PLURAL = "heartbeats"

    spec: HeartbeatSpec
    """Sends an empty event every second."""


class HeartbeatKind(Kind[Heartbeat]):
    model = Heartbeat
    served_with = ServedWith.STANDALONE
    conditions = ()
    status_fields = (SINK_URI,)

    def references(self, resource: Heartbeat, scope: Scope) -> Iterable[ObjectKey]:
        return sink_keys(resource.metadata.namespace, resource.spec.sink)

    def resolve(self, resource: Heartbeat, scope: Scope) -> Resolved:
        key = resource.key
        sink = resolve_sink(resource.spec.sink, key.namespace, scope)
        schedule = SchedulePlan(
            name=self.plan_name(key),
            schedule="* * * * * *",
            timezone=None,
            attributes={"type": "test.example.heartbeat", "source": f"/{key.path}"},
            data=b"",
            sink=sink,
        )
        return Resolved(Status(key, sink_url=sink.shown), PlanParts(schedule=schedule))
