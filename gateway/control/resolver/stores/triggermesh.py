"""The stores of RedisBroker and MemoryBroker, whose settings are in their spec and not in a ConfigMap."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from msgspec import structs

from gateway.control.resolver.annotations import PREFIX
from gateway.control.resolver.catalog import key_of_secret
from gateway.control.resolver.scope import Scope
from gateway.control.resolver.status import INVALID_SPEC, Unresolved
from gateway.control.resolver.stores.wanted import WantedStore
from gateway.control.resources.kinds.triggermesh_core import (
    DEFAULT_STREAM_MAX_LEN,
    RedisConnection,
    RedisSettings,
)
from gateway.control.resources.model import ObjectKey
from gateway.edge.auth.passwords import without_line_ending
from gateway.plan.model import Capacity, StoreConfig
from gateway.values import quantities
from gateway.values.fields import SecretKey
from gateway.values.text_settings import InvalidSetting, TextSettings

# For each setting of the class Redis, its key under spec.redis.
_SPEC_KEYS = {
    "redis.address": "connection.url",
    "redis.cluster-addresses": "connection.clusterURLs",
    "redis.tls-skip-verify": "connection.tlsSkipVerify",
    "redis.stream": "stream",
    "redis.stream-max-len": "streamMaxLen",
}
_ORIGIN = "spec.redis"
# The spec is TriggerMesh's, and has no key for this.
_ACCEPT_DATA_LOSS = f"{PREFIX}redis.accept-data-loss"


@dataclass(frozen=True)
class MemoryBrokerStore(WantedStore):
    buffer_size: int | None

    @property
    def default_capacity(self) -> Capacity:
        default = self.store_class.default_capacity
        if self.buffer_size is not None and self.buffer_size < 1:
            raise InvalidSetting("spec.memory.bufferSize must be at least 1.")
        return structs.replace(default, max_events=self.buffer_size or default.max_events)


@dataclass(frozen=True)
class RedisBrokerStore(WantedStore):
    """Translates the spec into the settings of the class Redis, which then checks them as it does its own."""

    redis: RedisSettings | None
    """None for an invalid RedisBroker."""

    own_annotations = (_ACCEPT_DATA_LOSS,)

    def references(self, scope: Scope) -> Iterator[ObjectKey]:
        for wanted in _secret_keys(self._settings()[1]).values():
            yield key_of_secret(self.metadata.namespace, wanted.name)

    def _configure(self, scope: Scope, with_secret: bool) -> StoreConfig:
        namespace = self.metadata.namespace
        redis, connection = self._settings()
        values = _plain_values(redis, connection)
        accepts_data_loss = self.annotations.parsed(_ACCEPT_DATA_LOSS, quantities.switch, False)
        values["redis.accept-data-loss"] = str(accepts_data_loss)
        for key, wanted in _secret_keys(connection).items() if with_secret else ():
            values[key] = scope.catalog.read_secret(wanted, namespace, _as_text)
        try:
            return self._configure_from(TextSettings(values, _ORIGIN), namespace, None, scope)
        except InvalidSetting as error:
            message = re.sub(r"\bredis\.[-a-z]+", lambda key: _SPEC_KEYS.get(key[0], key[0]), str(error))
            raise InvalidSetting(message) from None

    def _settings(self) -> tuple[RedisSettings, RedisConnection]:
        if self.redis is None or self.redis.connection is None:
            raise Unresolved(INVALID_SPEC, f"{_ORIGIN} cannot be read.")
        return self.redis, self.redis.connection


def _plain_values(redis: RedisSettings, connection: RedisConnection) -> dict[str, str]:
    """Return the settings that come from no Secret. Raises InvalidSetting."""
    addresses = ",".join(connection.cluster_urls or ())
    if bool(connection.url) == bool(addresses) or "," in (connection.url or ""):
        raise InvalidSetting(f"{_ORIGIN}.connection needs either one host:port in url, or clusterURLs.")
    uses_tls = connection.has_certificates if connection.tls_enabled is None else connection.tls_enabled
    most = DEFAULT_STREAM_MAX_LEN if redis.stream_max_len is None else redis.stream_max_len
    return {
        "redis.address": connection.url or "",
        "redis.cluster-addresses": addresses,
        "redis.tls-enabled": str(uses_tls),
        "redis.tls-skip-verify": str(bool(connection.tls_skip_verify and not connection.tls_ca_certificate)),
        "redis.stream": redis.stream or "",
        "redis.stream-max-len": str(most),
        "redis.tracking-id-enabled": str(bool(redis.enable_tracking_id)),
    }


def _secret_keys(connection: RedisConnection) -> dict[str, SecretKey]:
    written = {
        "redis.username": connection.username,
        "redis.password": connection.password,
        "redis.tls-ca-certificate": connection.tls_ca_certificate,
        "redis.tls-certificate": connection.tls_certificate,
        "redis.tls-key": connection.tls_key,
    }
    return {key: each.secret_key_ref for key, each in written.items() if each}


def _as_text(stored: bytes) -> str:
    return without_line_ending(stored).decode(errors="replace")
