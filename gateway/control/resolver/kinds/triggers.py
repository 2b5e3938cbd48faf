"""Trigger and Subscription: deliver a broker's or a channel's events to a subscriber."""

from abc import abstractmethod
from collections.abc import Iterable
from contextlib import suppress
from types import MappingProxyType
from typing import Any, NamedTuple, TypeVar

from msgspec import structs

from gateway.control.resolver.annotations import (
    ORDER_BY,
    TriggerAnnotations,
    start_at,
    trigger_annotations_of,
)
from gateway.control.resolver.kinds.kind import (
    Kind,
    NamespaceLimit,
    PlanParts,
    Resolved,
    ServedWith,
)
from gateway.control.resolver.kinds.status_fields import (
    ANNOTATIONS,
    AUTH,
    DEAD_LETTER_URI,
    StatusField,
    object_schema,
    text_schema,
)
from gateway.control.resolver.names.exclusive import ExclusiveName
from gateway.control.resolver.names.kafka import KafkaName, subscription_group, trigger_group
from gateway.control.resolver.scope import Hub, Scope
from gateway.control.resolver.sinks.destinations import DEAD_LETTER_SINK_RESOLVED, SinkResolver, sink_keys
from gateway.control.resolver.status import (
    DEPLOYED,
    INVALID_SPEC,
    PARENT_NOT_FOUND,
    PARENT_NOT_READY,
    Problem,
    Status,
)
from gateway.control.resources.delivery import DeliverySpec, dead_letter_sink
from gateway.control.resources.destination import Destination
from gateway.control.resources.kinds.broker import KnativeBroker, Trigger
from gateway.control.resources.kinds.channel import Subscription
from gateway.control.resources.model import ObjectKey, Rejected, ServedObject, group_of
from gateway.plan.model import Delivery, Endpoint, Start, TriggerPlan
from gateway.values import quantities
from gateway.values.text_settings import InvalidSetting

T = TypeVar("T", bound=ServedObject)
Filters = tuple[dict[str, Any], ...]

ORDER_ANNOTATION = "kafka.eventing.knative.dev/delivery.order"
_SUBSCRIBER_RESOLVED = "SubscriberResolved"
# Marks the status of a Trigger that we run, so that we go on updating it after its Broker is deleted.
_OUR_MARK = "cloudevents-gateway/served"

_SUBSCRIBER_URI = StatusField(
    "subscriberUri", text_schema("Where events are delivered."), lambda status: status.sink_url
)
_REPLY_URI = StatusField("replyUri", text_schema("Where replies go."), lambda status: status.reply_url)
_MARK_FIELD = ANNOTATIONS._replace(value_in=lambda _status: {_OUR_MARK: "true"})
_ADDRESSES = (_SUBSCRIBER_URI, DEAD_LETTER_URI, _REPLY_URI)
_PHYSICAL_SUBSCRIPTION = StatusField(
    "physicalSubscription",
    object_schema("The resolved addresses.", **{each.name: each.schema for each in _ADDRESSES}),
    lambda status: {each.name: url for each in _ADDRESSES if (url := each.value_in(status))},
)


class Routing(NamedTuple):
    """Where a trigger's events and their replies go."""

    subscriber: Endpoint | None
    reply: Endpoint | None
    delivery: DeliverySpec | None
    """The trigger's own settings. Without them, it uses its hub's."""

    def leads_results_to(self, hub: Hub) -> bool:
        """Whether the subscriber is a transformation whose results go to this hub."""
        if not (self.subscriber and self.subscriber.transforms):
            return False
        end = self.reply if self.subscriber.only_replies else self.subscriber
        return end is not None and end.broker == hub.plan_name


class HubReaderKind(Kind[T]):
    """The base of every kind that takes events from a hub, which is a broker or a channel.

    A subclass implements `parent`, `routing` and `references`. Its API group must be that of the hub.
    """

    parent_condition: str
    shows_reply = False
    """Whether the status names where replies go. A Trigger's always go back to its Broker."""

    @abstractmethod
    def parent(self, resource: T | Rejected) -> ObjectKey: ...

    @abstractmethod
    def routing(self, resource: T, hub: Hub, sinks: SinkResolver) -> Routing: ...

    def filters(self, resource: T) -> Filters:
        """Return the filters that an event must all match. With none, the trigger takes every event."""
        return ()

    def start(self, resource: T | Rejected, hub: Hub, scope: Scope) -> Start:
        """Return where the trigger begins if it is new to the store. In a cluster, that is its creation.

        `start-at` reaches back from there, but not beyond the hub's creation. Earlier events are those of a
        deleted hub of the same name, or of whoever had its stream or topic, and may be another team's.
        """
        asked = Start()
        with suppress(InvalidSetting):
            asked = start_at(resource.metadata)
        created = resource.metadata.creation_timestamp if scope.settings.cluster else None
        if created is None:
            return asked
        start = Start(created.timestamp())
        if not asked.reaches_back:
            return start
        parent = self.parent(resource)
        hub_created = scope.catalog.objects[scope.aliases.get(parent, parent)].metadata.creation_timestamp
        since = max(asked.as_of(created.timestamp()).time or 0, (hub_created or created).timestamp())
        return structs.replace(start, since=since)

    def default_order(self, hub: Hub) -> str:
        return "unordered"

    def kafka_group(self, resource: T | Rejected, hub: Hub, scope: Scope) -> KafkaName:
        """Choose the consumer group, for a hub on Kafka. Raises Unresolved."""
        return trigger_group(resource, hub.has_own_config, scope.settings.cluster)

    def plan_name(self, key: ObjectKey) -> str:
        """Return `namespace/name`. That is unique in a hub, as long as its triggers are of one kind."""
        return key.path

    def namespace_limit(self, resource: T | Rejected, scope: Scope) -> NamespaceLimit | None:
        return NamespaceLimit("triggers and subscriptions", 256) if self._hub(resource, scope) else None

    def exclusive_names(self, resource: T | Rejected, scope: Scope) -> list[ExclusiveName]:
        hub = self._hub(resource, scope)
        return self.kafka_group(resource, hub, scope).claims() if hub and hub.is_on_kafka else []

    def resolve(self, resource: T, scope: Scope) -> Resolved:
        key = resource.key
        parent = self.parent(resource)
        hub = self._hub(resource, scope)
        if hub is None:
            message = f"{parent} is missing from this namespace. Add it."
            if parent.group != key.group:
                message = f"{parent} is not in the API group {key.group}, so a {key.kind} cannot read it."
            return Resolved(
                Status(key, problems=(Problem(self.parent_condition, PARENT_NOT_FOUND, message),)),
                PlanParts(),
            )

        sinks = SinkResolver(key.namespace, scope)
        routing = self.routing(resource, hub, sinks)
        own_delivery = routing.delivery
        delivery = own_delivery if own_delivery and own_delivery.model_fields_set else hub.delivery
        dead_letter = sinks.resolve_dead_letter(dead_letter_sink(delivery))
        order = (resource.metadata.annotation(ORDER_ANNOTATION) or self.default_order(hub)).lower()

        problems = sinks.problems
        if hub.plan is None:
            problems.insert(0, Problem(self.parent_condition, PARENT_NOT_READY, f"{parent} is not Ready."))
        if order not in ("ordered", "unordered"):
            problems.append(
                Problem(DEPLOYED, INVALID_SPEC, f"{ORDER_ANNOTATION} must be ordered or unordered.")
            )
        annotations = TriggerAnnotations()
        try:
            annotations = trigger_annotations_of(resource.metadata)
        except InvalidSetting as error:
            problems.append(Problem(DEPLOYED, error.reason, str(error)))
        # The two together read as "ordered, by this key".
        is_ordered = order == "ordered" and not annotations.order_by
        replicas = scope.settings.cluster.broker_replicas if scope.settings.cluster else 1
        # Only Kafka gives each part of the log to one replica at a time.
        if (is_ordered or annotations.order_by) and replicas > 1 and hub.plan and not hub.is_on_kafka:
            asking = {ORDER_ANNOTATION: order == "ordered", ORDER_BY: annotations.order_by}
            to_remove = " and ".join(name for name, asks in asking.items() if asks)
            message = (
                f"{replicas} broker pods would share this trigger's events, and so break their order. "
                f"Set the chart's broker.replicas to 1, use Kafka, or remove {to_remove}."
            )
            problems.append(Problem(DEPLOYED, "NeedsOneReplica", message))
        signed = [
            each
            for each in (routing.subscriber, dead_letter)
            if each and each.login and each.login.signing_key
        ]
        if signed and delivery and delivery.format == "binary":
            message = "A signature needs structured mode. Remove delivery.format, or the target's signature."
            problems.append(Problem(DEPLOYED, INVALID_SPEC, message))
        notes = self.kafka_group(resource, hub, scope).notes() if hub.is_on_kafka else ()
        if routing.leads_results_to(hub) and not self.filters(resource):
            notes += (
                "Nothing filters out its own results, so each is transformed again, up to the hop limit.",
            )
        status = Status(
            key,
            sink_url=routing.subscriber.shown if routing.subscriber else None,
            reply_url=routing.reply.shown if routing.reply and self.shows_reply else None,
            dead_letter_url=dead_letter.shown if dead_letter else None,
            problems=tuple(problems),
            notes=notes,
        )
        trigger = self._paused(resource, hub, scope)
        if not any(map(stops_delivery, problems)):
            trigger = structs.replace(
                trigger,
                ready=True,
                subscriber=routing.subscriber,
                reply=routing.reply,
                filters_while_paused=False,
                delivery=planned_delivery(delivery, dead_letter),
                ordered=is_ordered,
                order_by=annotations.order_by,
                max_concurrency=annotations.max_concurrency,
                max_rate=annotations.max_rate,
            )
        return Resolved(
            status, PlanParts(trigger=None if self._lacks_a_start(resource, hub, scope) else trigger)
        )

    def paused(self, resource: T | Rejected, scope: Scope) -> PlanParts:
        hub = self._hub(resource, scope)
        if hub is None or self._lacks_a_start(resource, hub, scope):
            return PlanParts()
        return PlanParts(trigger=self._paused(resource, hub, scope))

    def _paused(self, resource: T | Rejected, hub: Hub, scope: Scope) -> TriggerPlan:
        """Return the trigger as it is while it cannot deliver. With its filters, it keeps only its events."""
        key = resource.key
        group = key.name
        if hub.is_on_kafka and hub.plan:
            group = self.kafka_group(resource, hub, scope).text
        elif hub.store_class and hub.plan:
            group = hub.store_class.group_name(hub.plan.store, key.name)
        trigger = TriggerPlan(self.plan_name(key), group, start=self.start(resource, hub, scope))
        # A mistake in the annotations leaves the default, which loses nothing.
        with suppress(InvalidSetting):
            trigger = structs.replace(
                trigger, drops_oldest=trigger_annotations_of(resource.metadata).drops_oldest
            )
        filters = (
            _last_filters(trigger, hub, scope) if isinstance(resource, Rejected) else self.filters(resource)
        )
        if filters is None:
            return trigger
        return structs.replace(trigger, filters=filters, filters_while_paused=True)

    def _lacks_a_start(self, resource: T | Rejected, hub: Hub, scope: Scope) -> bool:
        """Whether the trigger is surely new, and its `start-at` is wrong. It then stays out of the Plan.

        Paused, it would get its place in the log now, and the corrected annotation would do nothing.
        """
        try:
            start_at(resource.metadata)
        except InvalidSetting:
            known = scope.before.triggers.get(hub.plan_name)
            return known is not None and self.plan_name(resource.key) not in known
        return False

    def _hub(self, resource: T | Rejected, scope: Scope) -> Hub | None:
        """Find the resource's hub, which must be in its own namespace and API group."""
        key = resource.key
        parent = self.parent(resource)
        return scope.hub(parent) if (parent.group, parent.namespace) == (key.group, key.namespace) else None


class TriggerKind(HubReaderKind[Trigger]):
    model = Trigger
    served_with = ServedWith.BROKERS
    parent_condition = "BrokerReady"
    conditions = (parent_condition, _SUBSCRIBER_RESOLVED, DEAD_LETTER_SINK_RESOLVED)
    status_fields = (_SUBSCRIBER_URI, DEAD_LETTER_URI, AUTH, _MARK_FIELD)
    columns = MappingProxyType({"Broker": ".spec.broker", "Subscriber": ".status.subscriberUri"})
    categories = ("eventing",)

    def parent(self, resource: Trigger | Rejected) -> ObjectKey:
        name = resource.guess("broker") if isinstance(resource, Rejected) else resource.spec.broker
        return ObjectKey(
            group_of(KnativeBroker.API_VERSION),
            KnativeBroker.KIND,
            resource.metadata.namespace,
            str(name or "default"),
        )

    def is_ours(self, resource: Trigger | Rejected, scope: Scope) -> bool:
        """Whether this gateway runs the Trigger, which it does if it runs the Trigger's Broker.

        Beside Knative, a Trigger with no Broker may be waiting for one of Knative's. It is ours only if its
        status has our mark.
        """
        parent = self.parent(resource)
        policy = scope.settings.cluster
        if policy is None or parent in scope.hubs:
            return True
        if parent in scope.catalog.objects:
            return False
        return policy.standalone or _OUR_MARK in resource.status_annotations

    def references(self, resource: Trigger, scope: Scope) -> Iterable[ObjectKey]:
        spec = resource.spec
        return sink_keys(resource.metadata.namespace, spec.subscriber, dead_letter_sink(spec.delivery))

    def filters(self, resource: Trigger) -> Filters:
        spec = resource.spec
        if spec.filters:
            return tuple(each.plain() for each in spec.filters)
        return tuple(spec.filter.plain()) if spec.filter else ()

    def subscriber(self, resource: Trigger) -> Destination:
        return resource.spec.subscriber

    def routing(self, resource: Trigger, hub: Hub, sinks: SinkResolver) -> Routing:
        spec = resource.spec
        subscriber = sinks.resolve(spec.subscriber, _SUBSCRIBER_RESOLVED, passes_replies=True)
        return Routing(subscriber, hub.address, spec.delivery)


class SubscriptionKind(HubReaderKind[Subscription]):
    model = Subscription
    served_with = ServedWith.STANDALONE
    parent_condition = "ChannelReady"
    shows_reply = True
    conditions = (parent_condition, _SUBSCRIBER_RESOLVED, DEAD_LETTER_SINK_RESOLVED)
    status_fields = (_PHYSICAL_SUBSCRIPTION, AUTH)
    columns = MappingProxyType({"Channel": ".spec.channel.name"})
    categories = ("messaging",)

    def parent(self, resource: Subscription | Rejected) -> ObjectKey:
        key = resource.key
        if isinstance(resource, Rejected):
            kind, name = (str(resource.guess("channel", part)) for part in ("kind", "name"))
            return ObjectKey(key.group, kind, key.namespace, name)
        return resource.spec.channel.key(key.namespace)

    def default_order(self, hub: Hub) -> str:
        """Knative's KafkaChannel delivers each partition in order, and subscribers may rely on that."""
        return "ordered" if hub.is_on_kafka else "unordered"

    def kafka_group(self, resource: Subscription | Rejected, hub: Hub, scope: Scope) -> KafkaName:
        return subscription_group(resource, self.parent(resource).name)

    def references(self, resource: Subscription, scope: Scope) -> Iterable[ObjectKey]:
        spec = resource.spec
        return sink_keys(
            resource.metadata.namespace, spec.subscriber, spec.reply, dead_letter_sink(spec.delivery)
        )

    def subscriber(self, resource: Subscription) -> Destination | None:
        """With no subscriber, events go straight to `reply`."""
        return resource.spec.subscriber or resource.spec.reply

    def routing(self, resource: Subscription, hub: Hub, sinks: SinkResolver) -> Routing:
        spec = resource.spec
        reply = spec.reply if spec.subscriber else None
        subscriber = sinks.resolve(
            self.subscriber(resource), _SUBSCRIBER_RESOLVED, passes_replies=bool(reply)
        )
        return Routing(subscriber, sinks.resolve(reply, _SUBSCRIBER_RESOLVED), spec.delivery)


def _last_filters(trigger: TriggerPlan, hub: Hub, scope: Scope) -> Filters | None:
    """Return the trigger's filters in the last Plan, or None if that Plan did not know them."""
    broker = scope.before.brokers.get(hub.plan_name)
    for before in broker.triggers if broker else ():
        # A trigger with another start is a new object that reuses the name.
        if (before.name, before.start) == (trigger.name, trigger.start):
            return before.filters if before.ready or before.filters_while_paused else None
    return None


def stops_delivery(problem: Problem) -> bool:
    """Whether the problem pauses the trigger. Without its dead-letter sink, a trigger parks instead.

    A controller that has just started may not have looked for that sink yet. A pause for that moment ends by
    itself, whereas a parked event needs an operator.
    """
    return problem.condition != DEAD_LETTER_SINK_RESOLVED or problem.is_provisional


def planned_delivery(spec: DeliverySpec | None, dead_letter: Endpoint | None) -> Delivery:
    if spec is None or not spec.model_fields_set:
        return Delivery(outlasts_outages=True)
    return Delivery(
        retries=spec.retry or 0,
        policy=spec.backoff_policy or "exponential",
        delay=quantities.seconds(spec.backoff_delay or "PT0.2S"),
        timeout=quantities.seconds(spec.timeout) if spec.timeout else None,
        retry_after_max=quantities.seconds(spec.retry_after_max or "PT5M"),
        format=spec.format,
        dead_letter=dead_letter,
        outlasts_outages=spec.retry is None and spec.dead_letter_sink is None,
    )
