"""Knative's Broker and Trigger."""

from pydantic import Field

from gateway.control.resources.delivery import DeliverySpec
from gateway.control.resources.destination import Destination, Reference
from gateway.control.resources.filters import AttributesFilter, Filter
from gateway.control.resources.model import ServedObject
from gateway.values.fields import Model, Text

CLASS_ANNOTATION = "eventing.knative.dev/broker.class"


class BrokerSpec(Model):
    config: Reference | None = None
    """The ConfigMap with the settings of a Redis or Kafka store."""
    delivery: DeliverySpec | None = None
    """For each Trigger that has none of its own."""


class KnativeBroker(ServedObject):
    API_VERSION = "eventing.knative.dev/v1"
    OLDER_VERSIONS = ("v1beta1", "v1alpha1")
    KIND = "Broker"
    PLURAL = "brokers"

    spec: BrokerSpec = Field(default_factory=BrokerSpec)
    """Stores events, and delivers each to the Triggers that match it."""


class TriggerSpec(Model):
    broker: Text = "default"
    """The Broker in this namespace to take events from."""
    filter: AttributesFilter | None = None
    """Which events to deliver. Without any filter, all of them."""
    filters: list[Filter] | None = None
    """Filters that must all match. They take the place of `filter`."""
    subscriber: Destination
    """Where events are delivered. An event in its response goes back to the Broker."""
    delivery: DeliverySpec | None = None
    """Takes the place of the Broker's."""


class Trigger(ServedObject):
    API_VERSION = KnativeBroker.API_VERSION
    OLDER_VERSIONS = KnativeBroker.OLDER_VERSIONS
    KIND = "Trigger"
    PLURAL = "triggers"

    spec: TriggerSpec
    """Delivers a Broker's events that match its filters."""
