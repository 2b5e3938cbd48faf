"""Knative's Channel, InMemoryChannel, KafkaChannel and Subscription."""

from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from gateway.control.resources.delivery import DeliverySpec
from gateway.control.resources.destination import Destination, Reference
from gateway.control.resources.model import ServedObject
from gateway.values.fields import Duration, Model, Text


class ChannelTemplate(Model):
    api_version: Text
    """API version of the backing channel."""
    kind: Text
    """InMemoryChannel keeps events in memory, and KafkaChannel uses the KafkaChannel with this Channel's
    name, if there is one. Otherwise they are on the embedded store."""
    spec: Any = None
    """Not applied."""


class InMemoryChannelSpec(Model):
    delivery: DeliverySpec | None = None
    """For each Subscription that has none of its own."""
    subscribers: Any = None
    """Not applied: Knative's controller writes it, and here Subscriptions are read directly."""


class ChannelSpec(InMemoryChannelSpec):
    channel_template: ChannelTemplate | None = None
    """Without it, the channel is durable."""


class KafkaChannelSpec(InMemoryChannelSpec):
    num_partitions: Annotated[int, Field(ge=1, le=10_000)] = 1
    """The partitions of the topic, when it is made. The default is 1."""
    replication_factor: Annotated[int, Field(ge=1, le=10_000)] | None = None
    """The replicas of each partition, when the topic is made. The default is 3, or one for each server."""
    retention_duration: Duration = "PT168H"
    """How long Kafka keeps an event, delivered or not, set when the topic is made. The default is PT168H."""


class InMemoryChannel(ServedObject):
    API_VERSION = "messaging.knative.dev/v1"
    OLDER_VERSIONS = ("v1beta1", "v1alpha1")
    KIND = "InMemoryChannel"
    PLURAL = "inmemorychannels"

    spec: InMemoryChannelSpec = Field(default_factory=InMemoryChannelSpec)
    """Delivers each event to every Subscription, from memory."""


class Channel(InMemoryChannel):
    KIND = "Channel"
    PLURAL = "channels"

    spec: ChannelSpec = Field(default_factory=ChannelSpec)
    """Stores events, and delivers each to every Subscription."""


class KafkaChannel(ServedObject):
    API_VERSION = "messaging.knative.dev/v1beta1"
    # Knative's v1 has the same fields. But it stores v1beta1, and only that can be read without its webhook.
    OLDER_VERSIONS = ("v1", "v1alpha1")
    KIND = "KafkaChannel"
    PLURAL = "kafkachannels"

    spec: KafkaChannelSpec = Field(default_factory=KafkaChannelSpec)
    """Stores events in a Kafka topic, and delivers each to every Subscription."""


class SubscriptionSpec(Model):
    channel: Reference
    """The channel in this namespace to take events from."""
    subscriber: Destination | None = None
    """Where events are delivered. Without it, they go to `reply`."""
    reply: Destination | None = None
    """Where an event in the subscriber's response goes. Without it, that event is dropped."""
    delivery: DeliverySpec | None = None
    """Takes the place of the channel's."""

    @model_validator(mode="after")
    def _leads_somewhere(self) -> Self:
        if not (self.subscriber or self.reply):
            raise ValueError("needs a subscriber")
        return self


class Subscription(ServedObject):
    API_VERSION = Channel.API_VERSION
    OLDER_VERSIONS = Channel.OLDER_VERSIONS
    KIND = "Subscription"
    PLURAL = "subscriptions"

    spec: SubscriptionSpec
    """Delivers all of a channel's events."""
