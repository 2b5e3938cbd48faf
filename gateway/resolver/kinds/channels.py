"""Channel, InMemoryChannel and KafkaChannel: hubs that give every event to each Subscription."""

from gateway.broker.stores.kafka.store_class import KafkaClass
from gateway.resolver.kafka_channel_store import KafkaChannelStore
from gateway.resolver.kind import ServedWith
from gateway.resolver.kinds.hubs import DEFAULT_CLASS, HubKind
from gateway.resolver.scope import Scope
from gateway.resolver.sinks import given_address
from gateway.resolver.status_fields import ANNOTATIONS
from gateway.resolver.stores import WantedStore
from gateway.resources.delivery import DeliverySpec
from gateway.resources.kinds.channel import Channel, InMemoryChannel, KafkaChannel
from gateway.resources.model import Rejected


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

    def is_ours(self, resource: KafkaChannel | Rejected, scope: Scope) -> bool:
        """In files, one with no Subscriptions also runs elsewhere if --resolve gives it an address."""
        key = resource.key
        runs_elsewhere = key not in scope.parents and given_address(key, scope.settings)
        return super().is_ours(resource, scope) and bool(scope.settings.cluster or not runs_elsewhere)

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
