"""triggermesh-core's RedisBroker, MemoryBroker and Trigger, which run on the same broker as Knative's kinds.

One switch turns all three on. A broker without its Triggers would drop their events, and TriggerMesh's
controller cannot be stopped for one kind alone.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from types import MappingProxyType
from typing import TypeVar
from urllib.parse import urlsplit

from msgspec import structs

from gateway.control.resolver.kinds.hubs import HubKind, runs_at_a_given_address
from gateway.control.resolver.kinds.kind import Resolved, ServedWith, Summary
from gateway.control.resolver.kinds.status_fields import (
    ADDRESS,
    AUTH,
    DEAD_LETTER_URI,
    StatusField,
    text_schema,
)
from gateway.control.resolver.kinds.triggers import Filters, HubReaderKind, Routing, stops_delivery
from gateway.control.resolver.scope import Hub, Scope
from gateway.control.resolver.sinks.destinations import DEAD_LETTER_SINK_RESOLVED, SinkResolver, sink_keys
from gateway.control.resolver.status import Status
from gateway.control.resolver.stores.triggermesh import MemoryBrokerStore, RedisBrokerStore
from gateway.control.resolver.stores.wanted import WantedStore
from gateway.control.resources.delivery import DeliverySpec, dead_letter_sink
from gateway.control.resources.destination import Destination
from gateway.control.resources.faults import InvalidManifest, validated
from gateway.control.resources.kinds.triggermesh_core import (
    DEFAULT_STREAM_MAX_LEN,
    CoreTrigger,
    MemoryBroker,
    RedisBroker,
    RedisConnection,
    RedisSettings,
)
from gateway.control.resources.model import ObjectKey, Rejected
from gateway.control.resources.triggermesh_rules import Bounds
from gateway.plan.model import Route, SourcePlan, Start
from gateway.stores.redis.store_class import RedisClass
from gateway.stores.sqlite.store_class import EmbeddedClass, MemoryClass

B = TypeVar("B", bound=RedisBroker | MemoryBroker)

_SWITCH = "TriggerMeshCore"
# Keeps a Trigger apart from Knative's of the same name, in metrics, logs and `gateway parked`.
_TRIGGER_PREFIX = "triggermesh/"
_TARGET_RESOLVED = "TargetResolved"
_TARGET_URI = StatusField(
    "targetUri", text_schema("Where events are delivered."), lambda status: status.sink_url
)


class _CoreBrokerKind(HubKind[B]):
    served_with = ServedWith.BROKERS
    switch = _SWITCH
    runs_under_original_crd = True
    conditions = ()
    status_fields = (ADDRESS,)
    categories = ("triggermesh",)

    service_suffix: str
    """What TriggerMesh adds to the broker's name to name its Service."""

    def delivery(self, resource: B) -> DeliverySpec | None:
        return None

    def is_ours(self, resource: B | Rejected, scope: Scope) -> bool:
        return super().is_ours(resource, scope) and not runs_at_a_given_address(resource.key, scope)

    def address_path(self, key: ObjectKey) -> str:
        return f"/{key.namespace}/{key.kind.lower()}/{key.name}"

    def closed_route(self, resource: B | Rejected, scope: Scope) -> SourcePlan:
        """Also claim every path at the hosts of TriggerMesh's Service, which producers may have kept."""
        source = super().closed_route(resource, scope)
        former = (Route("/", host) for host in self._former_hosts(resource.key, scope))
        return structs.replace(source, routes=(*source.routes, *former))

    def resolve(self, resource: B, scope: Scope) -> Resolved:
        status, parts = super().resolve(resource, scope)
        assert parts.broker
        broker = structs.replace(parts.broker, accepted_status=200, trigger_prefix=_TRIGGER_PREFIX)
        return Resolved(status, parts._replace(broker=broker))

    def _former_hosts(self, key: ObjectKey, scope: Scope) -> list[str]:
        """Name the Service's hosts. Its bare name is left out, since any namespace could claim that."""
        short = f"{key.name}{self.service_suffix}.{key.namespace}"
        hosts = [short, f"{short}.svc", f"{short}.svc.{scope.settings.cluster_domain}"]
        # No Service has a dot in its name, and the host of all brokers must not become one broker's.
        is_usable = "." not in key.name and urlsplit(scope.settings.broker_url).hostname not in hosts
        return hosts if is_usable else []

    def _notes(self, resource: B, scope: Scope) -> Iterator[str]:
        pod = resource.spec.broker
        if pod and pod.port not in (None, 80):
            yield "spec.broker.port is not applied: all brokers share one port."
        if pod and pod.observability:
            yield "spec.broker.observability is not applied: the gateway has its own logs and metrics."
        yield from super()._notes(resource, scope)


class MemoryBrokerKind(_CoreBrokerKind[MemoryBroker]):
    model = MemoryBroker
    service_suffix = "-mb-broker"

    def class_name(self, resource: MemoryBroker | Rejected) -> str:
        return MemoryClass.name

    def wanted_store(self, resource: MemoryBroker | Rejected, scope: Scope) -> WantedStore:
        memory = None if isinstance(resource, Rejected) else resource.spec.memory
        size = memory.buffer_size if memory else None
        return MemoryBrokerStore(MemoryClass(), resource, config=None, buffer_size=size)


class RedisBrokerKind(_CoreBrokerKind[RedisBroker]):
    model = RedisBroker
    service_suffix = "-rb-broker"

    def class_name(self, resource: RedisBroker | Rejected) -> str:
        # An invalid broker may have had a stream, which it must go on holding.
        has_connection = isinstance(resource, Rejected) or _redis_of(resource).connection
        return RedisClass.name if has_connection else EmbeddedClass.name

    def wanted_store(self, resource: RedisBroker | Rejected, scope: Scope) -> WantedStore:
        if self.class_name(resource) == EmbeddedClass.name:
            return WantedStore(EmbeddedClass(), resource, config=None)
        redis = None if isinstance(resource, Rejected) else resource.spec.redis
        return RedisBrokerStore(RedisClass(), resource, config=None, redis=redis)

    def _notes(self, resource: RedisBroker, scope: Scope) -> Iterator[str]:
        redis = _redis_of(resource)
        if redis.connection is None:
            yield from _notes_without_redis(redis)
        else:
            yield from _notes_on_tls(redis.connection)
        yield from super()._notes(resource, scope)


class CoreTriggerKind(HubReaderKind[CoreTrigger]):
    model = CoreTrigger
    served_with = ServedWith.BROKERS
    switch = _SWITCH
    runs_under_original_crd = True
    parent_condition = "BrokerReady"
    conditions = (parent_condition, _TARGET_RESOLVED, DEAD_LETTER_SINK_RESOLVED)
    status_fields = (_TARGET_URI, DEAD_LETTER_URI, AUTH)
    columns = MappingProxyType({"Broker": ".spec.broker.name", "Target": ".status.targetUri"})
    categories = ("triggermesh",)

    def plan_name(self, key: ObjectKey) -> str:
        return _TRIGGER_PREFIX + key.path

    def parent(self, resource: CoreTrigger | Rejected) -> ObjectKey:
        key = resource.key
        if isinstance(resource, Rejected):
            kind, name = (str(resource.guess("broker", part)) for part in ("kind", "name"))
            return ObjectKey(key.group, kind, key.namespace, name)
        broker = resource.spec.broker
        return ObjectKey(
            broker.api_group or key.group, broker.kind, broker.namespace or key.namespace, broker.name
        )

    def references(self, resource: CoreTrigger, scope: Scope) -> Iterable[ObjectKey]:
        dead_letter = dead_letter_sink(_delivery_of(resource))
        return sink_keys(resource.metadata.namespace, resource.spec.target.destination, dead_letter)

    def filters(self, resource: CoreTrigger) -> Filters:
        return tuple(each.plain() for each in resource.spec.filters or ())

    def start(self, resource: CoreTrigger | Rejected, hub: Hub, scope: Scope) -> Start:
        start, bounds = super().start(resource, hub, scope), _bounds_of(resource)
        return bounds.applied_to(start) if bounds and self._takes_bounds(resource) else start

    def subscriber(self, resource: CoreTrigger) -> Destination | None:
        return resource.spec.target.destination

    def routing(self, resource: CoreTrigger, hub: Hub, sinks: SinkResolver) -> Routing:
        target = sinks.resolve(resource.spec.target.destination, _TARGET_RESOLVED, passes_replies=True)
        return Routing(target, hub.address, _delivery_of(resource))

    def resolve(self, resource: CoreTrigger, scope: Scope) -> Resolved:
        status, parts = super().resolve(resource, scope)
        return Resolved(replace(status, notes=(*status.notes, *self._notes(resource))), parts)

    def summaries(self, status: Status) -> Iterable[Summary]:
        """Yield the condition whose reason the original CRD shows in its column Subscription."""
        delivers = not any(map(stops_delivery, status.problems))
        yield Summary(
            "StatusConfigMapReady", delivers, "SubscriptionReady" if delivers else "SubscriptionFailed"
        )

    def _takes_bounds(self, resource: CoreTrigger | Rejected) -> bool:
        """Whether the Trigger's bounds apply. TriggerMesh's MemoryBroker ignores them."""
        return self.parent(resource).kind != MemoryBroker.KIND

    def _notes(self, resource: CoreTrigger) -> Iterator[str]:
        spec = resource.spec
        if spec.bounds and not self._takes_bounds(resource):
            yield "spec.bounds is not applied: it needs a RedisBroker."
        if spec.delivery and spec.delivery.has_unknown_policy:
            yield (
                "spec.delivery.backoffPolicy is not applied: it must be constant, linear or exponential. "
                f"The policy is {spec.delivery.spec.backoff_policy}."
            )


def _redis_of(broker: RedisBroker) -> RedisSettings:
    return broker.spec.redis or RedisSettings.model_construct()


def _notes_without_redis(redis: RedisSettings) -> Iterator[str]:
    yield "It has no spec.redis.connection, so it is on the embedded store."
    written = {
        "stream": redis.stream,
        # The original CRD writes this default into every object.
        "streamMaxLen": redis.stream_max_len not in (None, DEFAULT_STREAM_MAX_LEN),
        "enableTrackingID": redis.enable_tracking_id,
    }
    for key in filter(written.get, written):
        yield f"spec.redis.{key} is not applied: it needs a connection."


def _notes_on_tls(connection: RedisConnection) -> Iterator[str]:
    if connection.has_certificates and connection.tls_enabled is None:
        yield "It has a certificate, so it uses TLS. TriggerMesh did not; for that, set tlsEnabled to false."
    elif not connection.tls_enabled and (connection.has_certificates or connection.tls_skip_verify):
        yield "The TLS settings of spec.redis.connection are not applied: tlsEnabled is not true."
    if connection.tls_skip_verify and connection.tls_ca_certificate:
        yield "tlsSkipVerify is not applied beside tlsCACertificate."


def _delivery_of(trigger: CoreTrigger) -> DeliverySpec | None:
    return trigger.spec.delivery.spec if trigger.spec.delivery else None


def _bounds_of(trigger: CoreTrigger | Rejected) -> Bounds | None:
    """Return the bounds, also of an invalid Trigger: its position in the store is set only once."""
    if not isinstance(trigger, Rejected):
        return trigger.spec.bounds
    with suppress(InvalidManifest):
        return validated(Bounds, trigger.guess("bounds"))
    return None
