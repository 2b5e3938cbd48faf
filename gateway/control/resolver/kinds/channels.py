"""Channel, InMemoryChannel and KafkaChannel: hubs that give every event to each Subscription.

For a Channel whose template is a KafkaChannel, Knative makes a *backing* KafkaChannel of the same name. Where
both exist they are one hub on Kafka here too: the Channel runs, and the KafkaChannel is its alias. Without a
backing KafkaChannel, the Channel is on the embedded store.
"""

from collections.abc import Iterator

from gateway.control.resolver.kinds.hubs import DEFAULT_CLASS, HubKind, runs_at_a_given_address
from gateway.control.resolver.kinds.kind import Resolved, ServedWith
from gateway.control.resolver.kinds.status_fields import ANNOTATIONS
from gateway.control.resolver.scope import Scope
from gateway.control.resolver.stores.kafka_channel import KafkaChannelStore
from gateway.control.resolver.stores.wanted import WantedStore
from gateway.control.resources.delivery import DeliverySpec
from gateway.control.resources.kinds.channel import Channel, InMemoryChannel, KafkaChannel
from gateway.control.resources.model import ObjectKey, Rejected
from gateway.stores.kafka.store_class import KafkaClass


class InMemoryChannelKind(HubKind[InMemoryChannel]):
    model = InMemoryChannel
    served_with = ServedWith.STANDALONE
    categories = ("messaging",)

    def class_name(self, resource: InMemoryChannel | Rejected) -> str:
        return "Memory"

    def delivery(self, resource: InMemoryChannel) -> DeliverySpec | None:
        return resource.spec.delivery


class KafkaChannelKind(HubKind[KafkaChannel]):
    model = KafkaChannel
    served_with = ServedWith.STANDALONE
    status_fields = (*HubKind.status_fields, ANNOTATIONS)
    categories = ("messaging",)

    def class_name(self, resource: KafkaChannel | Rejected) -> str:
        return KafkaClass.name

    def delivery(self, resource: KafkaChannel) -> DeliverySpec | None:
        return resource.spec.delivery

    def alias_of(self, resource: KafkaChannel | Rejected, scope: Scope) -> ObjectKey | None:
        key = resource.key._replace(kind=Channel.KIND)
        found = scope.catalog.objects.get(key)
        return key if isinstance(found, Channel | Rejected) and _asks_for_kafka(found) else None

    def is_ours(self, resource: KafkaChannel | Rejected, scope: Scope) -> bool:
        return super().is_ours(resource, scope) and not runs_at_a_given_address(resource.key, scope)

    def wanted_store(self, resource: KafkaChannel | Rejected, scope: Scope) -> WantedStore:
        return KafkaChannelStore(KafkaClass(), resource, config=None, channel=resource)


class ChannelKind(HubKind[Channel]):
    model = Channel
    served_with = ServedWith.STANDALONE
    categories = ("messaging",)

    def class_name(self, resource: Channel | Rejected) -> str:
        template = None if isinstance(resource, Rejected) else resource.spec.channel_template
        return "Memory" if template and template.kind == InMemoryChannel.KIND else DEFAULT_CLASS

    def delivery(self, resource: Channel) -> DeliverySpec | None:
        return resource.spec.delivery

    def wanted_store(self, resource: Channel | Rejected, scope: Scope) -> WantedStore:
        if backing := _backing_of(resource, scope):
            return KafkaChannelStore(KafkaClass(), resource, config=None, channel=backing)
        return super().wanted_store(resource, scope)

    def resolve(self, resource: Channel, scope: Scope) -> Resolved:
        if backing := _backing_of(resource, scope):
            scope.catalog.refuse_if_guarded(backing)
        return super().resolve(resource, scope)

    def _notes(self, resource: Channel, scope: Scope) -> Iterator[str]:
        backing = _backing_of(resource, scope)
        if _asks_for_kafka(resource) and not backing:
            yield "It is on the embedded store. To move it to Kafka, add a KafkaChannel of the same name."
        if isinstance(backing, KafkaChannel) and backing.spec.delivery not in (None, resource.spec.delivery):
            yield f"The delivery of {backing.key} is not applied. Set it on this Channel."
        yield from super()._notes(resource, scope)


def _asks_for_kafka(channel: Channel | Rejected) -> bool:
    if isinstance(channel, Rejected):
        return channel.guess("channelTemplate", "kind") == KafkaChannel.KIND
    template = channel.spec.channel_template
    return template is not None and template.kind == KafkaChannel.KIND


def _backing_of(channel: Channel | Rejected, scope: Scope) -> KafkaChannel | Rejected | None:
    found = scope.catalog.objects.get(channel.key._replace(kind=KafkaChannel.KIND))
    return found if _asks_for_kafka(channel) and isinstance(found, KafkaChannel | Rejected) else None
