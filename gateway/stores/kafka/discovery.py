"""Learning which brokers a Kafka cluster advertises, without connecting to any of them.

A request such as `list_topics` will not do, because librdkafka may send it to a broker that it has just
learned of. So this client makes no request. It fetches the list of brokers by itself once it has reached a
bootstrap server, shows them in its statistics, and is destroyed before it may dial again.
"""

from time import monotonic
from typing import Any

import msgspec
from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient

from gateway.stores.errors import StoreUnavailable
from gateway.stores.kafka.client import TIMEOUT_SECONDS, LastError, properties
from gateway.stores.kafka.config import KafkaConfig
from gateway.stores.kafka.errors import translated

_POLL_MILLISECONDS = 10
# librdkafka waits half of this, and at most a second, before it picks another broker to dial.
_BACKOFF_MILLISECONDS = 2000
_NO_ANSWER = "no bootstrap server answered in time. Check the address, and whether it needs TLS or a login"
_UNREADABLE = "Kafka: its list of brokers cannot be read"


class _Broker(msgspec.Struct):
    nodeid: int
    """Negative for a bootstrap server."""
    nodename: str
    """HOST:PORT, with no brackets added to an IPv6 address."""


class _Statistics(msgspec.Struct):
    brokers: dict[str, _Broker]


class KnownBrokers:
    """A `stats_cb` that tells which brokers its client has learned of."""

    _report = '{"brokers": {}}'

    def __call__(self, report: str) -> None:
        self._report = report

    def hosts(self) -> frozenset[str]:
        """Return the hosts in the latest report. Raises StoreUnavailable."""
        try:
            brokers = msgspec.json.decode(self._report, type=_Statistics).brokers.values()
        except msgspec.DecodeError:
            raise StoreUnavailable(_UNREADABLE) from None
        return frozenset(broker.nodename.rpartition(":")[0] for broker in brokers if broker.nodeid >= 0)


def advertised_hosts(config: KafkaConfig) -> frozenset[str]:
    """Return the hosts of the cluster's brokers. It blocks, and raises StoreError."""
    last_error = LastError()
    known = KnownBrokers()
    settings = properties(
        config.client, statistics_interval_ms=_POLL_MILLISECONDS, reconnect_backoff_ms=_BACKOFF_MILLISECONDS
    )
    settings["stats_cb"] = known
    settings["error_cb"] = last_error
    with translated():
        client: Any = AdminClient(settings)
    give_up = monotonic() + TIMEOUT_SECONDS / 2
    try:
        while monotonic() < give_up:
            client.poll(_POLL_MILLISECONDS / 1000)
            if hosts := known.hosts():
                return hosts
    except (KafkaException, UnicodeDecodeError, SystemError):
        raise StoreUnavailable(_UNREADABLE) from None
    finally:
        # An exception's traceback would keep the client alive.
        del client
    raise StoreUnavailable(f"Kafka: {last_error.text or _NO_ANSWER}")
