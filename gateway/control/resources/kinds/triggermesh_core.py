"""triggermesh-core's RedisBroker, MemoryBroker and Trigger.

The models have the keys of the original CRDs and add no setting, so those CRDs prune nothing that matters.
A broker's values are checked when it is resolved. So one that runs elsewhere always loads, as an address.
"""

from functools import cached_property
from typing import Self, get_args

from pydantic import Field, model_validator

from gateway.control.resources.delivery import BackoffPolicy, DeliverySpec, Retries
from gateway.control.resources.destination import Destination
from gateway.control.resources.faults import InvalidManifest, validated
from gateway.control.resources.filters import Filter
from gateway.control.resources.model import ServedObject, group_of
from gateway.control.resources.triggermesh_rules import Bounds, delivery_spec
from gateway.values.fields import Duration, Model, SecretKey, Text

CORE_API_VERSION = "eventing.triggermesh.io/v1alpha1"
DEFAULT_STREAM_MAX_LEN = 1000

_POLICIES: dict[str | None, BackoffPolicy] = {policy: policy for policy in get_args(BackoffPolicy)}


class Observability(Model):
    value_from_config_map: str
    """Not applied: the gateway's pods have their own settings for logs and metrics."""


class BrokerPod(Model):
    port: int | None = None
    """Not applied: all brokers share one port."""
    observability: Observability | None = None
    """Not applied."""


class CoreBrokerSpec(Model):
    broker: BrokerPod | None = None
    """Settings of TriggerMesh's pod for the broker."""


class MemorySettings(Model):
    buffer_size: int | None = None
    """How many unfinished events are held. The default is 10000."""


class MemoryBrokerSpec(CoreBrokerSpec):
    memory: MemorySettings | None = None
    """Settings of the store."""


class MemoryBroker(ServedObject):
    API_VERSION = CORE_API_VERSION
    KIND = "MemoryBroker"
    PLURAL = "memorybrokers"

    spec: MemoryBrokerSpec = Field(default_factory=MemoryBrokerSpec)
    """Holds events in memory, and delivers each to the Triggers that match it."""


class FromSecret(Model):
    secret_key_ref: SecretKey
    """Where the value is kept."""


class RedisConnection(Model):
    url: str | None = None
    """host:port of one server. A bare name is a Service in this namespace."""
    cluster_urls: list[str] | None = Field(None, alias="clusterURLs")
    """host:port of a Redis Cluster's nodes, in place of url."""
    username: FromSecret | None = None
    """The ACL user."""
    password: FromSecret | None = None
    """Its password."""
    tls_enabled: bool | None = None
    """Whether to use TLS. The default is true if a certificate is given."""
    tls_skip_verify: bool | None = None
    """Do not verify the server's certificate. It has no effect beside tlsCACertificate."""
    tls_ca_certificate: FromSecret | None = Field(None, alias="tlsCACertificate")
    """PEM text of the authority to trust, in place of the system's."""
    tls_certificate: FromSecret | None = None
    """PEM text of a client certificate."""
    tls_key: FromSecret | None = None
    """PEM text of its key."""

    @property
    def has_certificates(self) -> bool:
        return any((self.tls_ca_certificate, self.tls_certificate, self.tls_key))


class RedisSettings(Model):
    connection: RedisConnection | None = None
    """The Redis server. Without it, events are kept in the embedded store."""
    stream: str | None = None
    """The key of the stream. The default is NAMESPACE.NAME."""
    stream_max_len: int | None = None
    """Finished entries are trimmed beyond this length. The default is 1000, and 0 never trims."""
    enable_tracking_id: bool | None = Field(None, alias="enableTrackingID")
    """Add the entry's id to each event as triggermeshbackendid."""


class RedisBrokerSpec(CoreBrokerSpec):
    redis: RedisSettings | None = None
    """Settings of the store."""


class RedisBroker(ServedObject):
    API_VERSION = CORE_API_VERSION
    KIND = "RedisBroker"
    PLURAL = "redisbrokers"

    spec: RedisBrokerSpec = Field(default_factory=RedisBrokerSpec)
    """Stores events in a Redis stream, and delivers each to the Triggers that match it."""


class GroupReference(Model):
    api_version: str | None = None
    """API version of the object."""
    group: str | None = None
    """API group of the object, in place of apiVersion."""
    kind: Text
    """Kind of the object."""
    name: Text
    """Name of the object."""
    namespace: str | None = None
    """Namespace of the object. The default is the Trigger's."""

    @property
    def api_group(self) -> str:
        return group_of(self.api_version) if self.api_version else self.group or ""


class CoreDestination(Model):
    ref: GroupReference | None = None
    """A Service, or any object that has a status.address."""
    uri: str | None = None
    """An http or https URL. Beside ref, a relative URI that is resolved against the object's address."""

    @model_validator(mode="after")
    def _is_a_destination(self) -> Self:
        try:
            _ = self.destination
        except InvalidManifest as error:
            raise ValueError(str(error)) from None
        return self

    @cached_property
    def destination(self) -> Destination:
        """The same as Knative's Destination. The version is arbitrary, since it is no part of a key."""
        ref = self.ref and {
            "apiVersion": f"{self.ref.api_group}/v1".lstrip("/"),
            **self.ref.model_dump(include={"kind", "name", "namespace"}),
        }
        return validated(Destination, {"ref": ref, "uri": self.uri})


class CoreDelivery(Model):
    retry: Retries | None = None
    """Attempts after the first. If unset, 0 with a deadLetterSink, and otherwise retries go on for a day."""
    backoff_policy: str | None = None
    """How the wait grows: constant, linear or exponential."""
    backoff_delay: Duration | None = None
    """The first wait. The default is PT0.2S."""
    dead_letter_sink: CoreDestination | None = None
    """Where an event goes after its last attempt. Without it, the event is parked."""

    @property
    def has_unknown_policy(self) -> bool:
        return bool(self.backoff_policy) and self.backoff_policy not in _POLICIES

    @cached_property
    def spec(self) -> DeliverySpec:
        dead_letter = self.dead_letter_sink.destination if self.dead_letter_sink else None
        return delivery_spec(self.retry, _POLICIES.get(self.backoff_policy), self.backoff_delay, dead_letter)


class CoreTriggerSpec(Model):
    broker: GroupReference
    """The RedisBroker or MemoryBroker in this namespace to take events from."""
    filters: list[Filter] | None = None
    """Filters that must all match. Without any, every event is delivered."""
    target: CoreDestination
    """Where events are delivered. An event in its response goes back to the broker."""
    delivery: CoreDelivery | None = None
    """How failures are retried."""
    bounds: Bounds | None = None
    """Which part of a RedisBroker's events to deliver."""


class CoreTrigger(ServedObject):
    API_VERSION = CORE_API_VERSION
    KIND = "Trigger"
    PLURAL = "triggers"

    spec: CoreTriggerSpec
    """Delivers the events of a RedisBroker or a MemoryBroker that match its filters."""
