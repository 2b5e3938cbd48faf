"""Kafka records in the CloudEvents binding, as Knative's Kafka broker writes and reads them."""

from typing import Any, NamedTuple

from gateway.broker.stores import records
from gateway.events.context import CONTEXT_HEADERS


class KafkaRecord(NamedTuple):
    key: bytes | None
    headers: list[tuple[str, bytes]]
    value: bytes | None

    @property
    def size(self) -> int:
        """A little less than Kafka counts, which adds its framing."""
        headers = sum(len(name) + len(value) for name, value in self.headers)
        return len(self.key or b"") + headers + len(self.value or b"")


def to_kafka(record: bytes) -> KafkaRecord:
    headers, body = records.split(record)
    key = headers.get("ce-partitionkey")
    if "ce-id" not in headers:
        key = records.unpack(record)[0].attributes.get("partitionkey")
    fields = [
        (f"ce_{name[3:]}" if name[:3] == "ce-" else name, value.encode()) for name, value in headers.items()
    ]
    # The value is empty rather than null, which on a compacted topic would delete the key.
    return KafkaRecord(key.encode() if key else None, fields, body)


def from_kafka(message: Any) -> bytes:
    value = message.value() or b""
    try:
        fields = [(name, text or b"") for name, text in message.headers() or () if _is_ours(name)]
        headers = {name.lower().replace("ce_", "ce-", 1): text.decode() for name, text in fields}
    except (UnicodeDecodeError, SystemError):  # The client raises the latter for a name that is not UTF-8.
        return records.foreign(
            f"offset {message.offset()} of partition {message.partition()}\n".encode() + value
        )
    return records.join(headers, value)


def _is_ours(name: str) -> bool:
    name = name.lower()
    return name.startswith("ce_") or name == "content-type" or name in CONTEXT_HEADERS
