"""What all of the store's librdkafka clients share: their settings and callbacks, and a way to wait for them.

librdkafka does its I/O on threads of its own, so the event loop polls it without blocking. A call that has to
block gets a thread, so that a Kafka which does not respond holds up nothing else.
"""

import asyncio
import logging
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

import msgspec
from confluent_kafka import KafkaError, KafkaException

from gateway.stores.errors import StoreUnavailable

T = TypeVar("T")

TIMEOUT_SECONDS = 10
UNREADABLE_BROKERS = "Kafka: its list of brokers cannot be read"


class LastError:
    """An `error_cb` that keeps the latest cause."""

    text = ""

    def __call__(self, error: Any) -> None:
        if error.code() != KafkaError._ALL_BROKERS_DOWN:
            # The timings would make each repeat of one fault look like a new fault.
            self.text = error.str().partition(" (after ")[0]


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
            raise StoreUnavailable(UNREADABLE_BROKERS) from None
        return frozenset(broker.nodename.rpartition(":")[0] for broker in brokers if broker.nodeid >= 0)


def properties(client: dict[str, str], **more: Any) -> dict[str, Any]:
    common = {
        "client.id": "cloudevents-gateway",
        "allow.auto.create.topics": False,
        "reconnect.backoff.max.ms": 2000,
        "socket.keepalive.enable": True,
        "socket.nagle.disable": True,
        # Its own lines would not be JSON, and it repeats them for every attempt to connect.
        "logger": logging.getLogger("librdkafka"),
        "log_level": 2,
    }
    return {**common, **client, **{name.replace("_", "."): value for name, value in more.items()}}


def on_thread(blocking: Callable[[], T]) -> asyncio.Future[T]:
    """Run a call on a new thread. Unlike an executor's, the thread cannot hold up the process's exit."""
    result: Future[T] = Future()
    result.set_running_or_notify_cancel()

    def run() -> None:
        try:
            result.set_result(blocking())
        except KafkaError as error:  # type: ignore[misc]
            # The client raises a fatal error as this, though it is no exception class.
            result.set_exception(KafkaException(error))
        except Exception as error:
            result.set_exception(error)

    threading.Thread(target=run, name="kafka", daemon=True).start()
    return asyncio.wrap_future(result)


def destroy(only_reference: list[Any]) -> None:
    """End a producer or an admin client, which goes on dialling until its last reference is gone.

    Dropping that reference waits for the client's threads, so it happens on another thread.
    """
    threading.Thread(target=only_reference.clear, name="kafka", daemon=True).start()
