"""Resolves the store of a KafkaChannel, from its spec and from the ConfigMap that all of them share."""

from dataclasses import dataclass

from gateway.control.resolver.names.kafka import KafkaName, channel_topic
from gateway.control.resolver.scope import Scope
from gateway.control.resolver.status import INVALID_SPEC, Unresolved
from gateway.control.resolver.stores.wanted import AUTH_SECRET_KEY, WantedStore
from gateway.control.resources.kinds.channel import KafkaChannel
from gateway.control.resources.model import ObjectKey, Rejected
from gateway.stores.kafka.store_class import MAX_REQUEST_KEY
from gateway.values import quantities
from gateway.values.text_settings import TextSettings

CHANNEL_CONFIG_MAP = ("knative-eventing", "kafka-channel-config")

_AUTH_NAMESPACE_KEY = "auth.secret.ref.namespace"


@dataclass(frozen=True)
class KafkaChannelStore(WantedStore):
    """Puts a KafkaChannel's settings in the form that a Kafka Broker's have."""

    channel: KafkaChannel | Rejected
    """The hub itself, or the KafkaChannel that backs it."""

    auth_keys = (AUTH_SECRET_KEY, _AUTH_NAMESPACE_KEY)

    @property
    def shared_config_map(self) -> tuple[str, str]:
        return CHANNEL_CONFIG_MAP

    def topic(self, scope: Scope) -> KafkaName:
        return channel_topic(self.channel, scope.settings.cluster)

    def _config_map(self, key: ObjectKey, scope: Scope) -> TextSettings:
        if isinstance(self.channel, Rejected):
            raise Unresolved(INVALID_SPEC, f"{self.channel.key} is invalid. Fix that first.")
        shared = super()._config_map(key, scope)
        spec = self.channel.spec
        shared_keys = ("bootstrap.servers", MAX_REQUEST_KEY, *self.auth_keys)
        values = {name: shared.values.get(name, "") for name in shared_keys}
        values |= {
            "default.topic.partitions": str(spec.num_partitions),
            "default.topic.replication.factor": str(spec.replication_factor or ""),
            "default.topic.config.retention.ms": str(
                round(quantities.seconds(spec.retention_duration) * 1000)
            ),
        }
        return TextSettings(values, shared.origin)

    def _secret_key(self, config_map: ObjectKey, settings: TextSettings) -> ObjectKey | None:
        """Name the Secret. It may be in another namespace, since only the operator writes this ConfigMap."""
        key = super()._secret_key(config_map, settings)
        return key and key._replace(namespace=settings.text(_AUTH_NAMESPACE_KEY) or key.namespace)

    def _secret(self, key: ObjectKey, scope: Scope) -> TextSettings:
        secret = super()._secret(key, scope)
        return secret if secret.text("protocol") else _from_older_form(secret)


def _from_older_form(secret: TextSettings) -> TextSettings:
    """Translate the Secret of Knative's earlier KafkaChannel, whose protocol follows from its other keys."""
    user = secret.text("user") or secret.text("username")
    password = secret.text("password")
    has_tls = secret.parsed("tls.enabled", quantities.switch, False) or secret.text("ca.crt")
    if user or password:
        protocol = "SASL_SSL" if has_tls else "SASL_PLAINTEXT"
    elif has_tls:
        protocol = "SSL"
    else:
        # Connecting in clear would hide a misspelt `protocol`.
        raise secret.fault("there is no protocol, and no login or TLS. For neither, set protocol: PLAINTEXT")
    mechanism = secret.text("saslType") or secret.text("sasltype") or secret.text("sasl.mechanism")
    translated = {
        "protocol": protocol,
        "user": user or "",
        "sasl.mechanism": mechanism or "",
        "user.skip": str(not (secret.text("user.crt") or secret.text("user.key"))),
    }
    return TextSettings({**secret.values, **translated}, secret.origin)
