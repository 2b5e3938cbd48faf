"""EventTransform. It adds nothing to the Plan itself: each sink that refers to it gets its expressions."""

from collections.abc import Iterable
from types import MappingProxyType

from gateway.control.resolver.kinds.kind import Kind, PlanParts, Resolved, ServedWith
from gateway.control.resolver.kinds.status_fields import AUTH, SINK_AUDIENCE, SINK_URI
from gateway.control.resolver.scope import Scope
from gateway.control.resolver.sinks.destinations import sink_after, sink_keys
from gateway.control.resolver.sinks.transforms import (
    EVENT_POLICIES_READY,
    TRANSFORMATION_READY,
    is_a_transform_of_ours,
    own_problems,
)
from gateway.control.resolver.status import SINK_PROVIDED, Status, Unresolved
from gateway.control.resources.kinds.transform import EventTransform
from gateway.control.resources.model import ObjectKey, Rejected


class EventTransformKind(Kind[EventTransform]):
    model = EventTransform
    served_with = ServedWith.STANDALONE
    conditions = (TRANSFORMATION_READY, SINK_PROVIDED, EVENT_POLICIES_READY)
    # No address: it has no pod, and runs in the process of each sender.
    status_fields = (SINK_URI, SINK_AUDIENCE, AUTH)
    columns = MappingProxyType({"Sink": ".status.sinkUri"})
    categories = ("eventing",)

    def is_ours(self, resource: EventTransform | Rejected, scope: Scope) -> bool:
        return is_a_transform_of_ours(resource.key, scope)

    def references(self, resource: EventTransform, scope: Scope) -> Iterable[ObjectKey]:
        return sink_keys(resource.metadata.namespace, resource.spec.sink)

    def resolve(self, resource: EventTransform, scope: Scope) -> Resolved:
        problems = list(own_problems(resource, scope))
        sink = None
        try:
            sink = sink_after(resource, scope, (resource.key,))
        except Unresolved as error:
            problems.append(error.problem(SINK_PROVIDED))
        status = Status(
            resource.key,
            sink_url=sink.shown if sink else None,
            sink_audience=scope.logins.first_audience,
            problems=tuple(problems),
        )
        return Resolved(status, PlanParts())
