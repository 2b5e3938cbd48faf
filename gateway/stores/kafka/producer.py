"""One librdkafka producer, used from the event loop."""

import asyncio
from collections.abc import Callable, Sequence
from functools import partial
from time import monotonic
from typing import Any, NamedTuple

from confluent_kafka import KafkaError, Producer

from gateway.bounds.turns import Turn
from gateway.stores.errors import StoreFull
from gateway.stores.kafka.client import TIMEOUT_SECONDS, destroy, properties
from gateway.stores.kafka.config import KafkaConfig
from gateway.stores.kafka.errors import CLIENT_ERRORS, error_in, translated
from gateway.stores.kafka.records import KafkaRecord

_POLL_SECONDS = 0.002

OnStored = Callable[[int, int], None]
"""Told the partition and the offset of each record that Kafka has taken."""


class FailedRecord(NamedTuple):
    number: int
    """Its index among the records that were sent together."""
    error: Any


class KafkaProducer:
    def __init__(self, config: KafkaConfig, **settings: Any) -> None:
        self.created_at = monotonic()
        self.is_broken = False
        """Whether it has had a fatal error, after which every record fails."""
        common = {
            "acks": "all",
            # The Java client's, so that a key has the same partition as under Knative.
            "partitioner": "murmur2_random",
            "message_timeout_ms": TIMEOUT_SECONDS * 1000,
            "message_max_bytes": config.max_request_bytes,
            "queue_buffering_max_kbytes": 256 * 1024,
        }
        with translated():
            self._client: list[Any] = [Producer(properties(config.client, **common, **settings))]
        self._polling: asyncio.Task[None] | None = None
        self._unanswered = 0
        self._senders = 0
        self._is_retired = False

    async def send(
        self, topic: str, records: Sequence[KafkaRecord], on_stored: OnStored | None
    ) -> FailedRecord | None:
        """Wait for Kafka's response to each record, and return the first that failed. Raises StoreFull."""
        failures: list[FailedRecord] = []
        all_answered = asyncio.Event()
        left = 0

        def on_delivery(number: int, error: Any, message: Any) -> None:
            nonlocal left
            left -= 1
            self._unanswered -= 1
            if error:
                failures.append(FailedRecord(number, error))
            # Kafka may give no offset for a record that it already had from an earlier try.
            elif on_stored and (offset := message.offset()) is not None:
                on_stored(message.partition(), offset)
            if not left:
                all_answered.set()

        self._senders += 1
        turn = Turn()
        try:
            for number, record in enumerate(records):
                if error := self._produce(topic, record, partial(on_delivery, number)):
                    failures.append(FailedRecord(number, error))
                    break
                left += 1
                if turn.is_over():
                    await turn.next()
            if left:
                all_answered.clear()
                await all_answered.wait()
        finally:
            self._senders -= 1
            self._end_if_retired()
        return min(failures, key=lambda failure: failure.number, default=None)

    def retire(self) -> None:
        """End the producer once the records that it has are answered."""
        self._is_retired = True
        self._end_if_retired()

    async def close(self) -> None:
        """Fail the records that wait, and end the producer."""
        self._client[0].purge()
        self.retire()
        if self._polling:
            await self._polling

    def _produce(self, topic: str, record: KafkaRecord, on_delivery: Any) -> Any:
        """Hand a record to the client. Return a KafkaError if the client refuses it."""
        try:
            self._client[0].produce(
                topic, record.value, record.key, headers=record.headers, on_delivery=on_delivery
            )
        except BufferError:
            raise StoreFull("Kafka's client holds all that it can") from None
        except CLIENT_ERRORS as exception:
            error = error_in(exception)
            self.is_broken |= error.code() == KafkaError._FATAL
            return error
        self._unanswered += 1
        self._polling = self._polling or asyncio.create_task(self._poll(), name="poll Kafka")
        return None

    async def _poll(self) -> None:
        while self._unanswered:
            await asyncio.sleep(_POLL_SECONDS)
            try:
                self._client[0].poll(0)
            except CLIENT_ERRORS:
                self.is_broken = True
                self._client[0].purge()
        self._polling = None
        self._end_if_retired()

    def _end_if_retired(self) -> None:
        if self._is_retired and self._client and not (self._senders or self._polling):
            only_reference, self._client = self._client, []
            destroy(only_reference)
