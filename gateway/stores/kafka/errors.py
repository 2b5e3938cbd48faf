"""Turns Kafka's errors into the store's, with the fix where an operator has to act."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from confluent_kafka import KafkaError, KafkaException

from gateway.stores.errors import NotPermitted, StoreError, StoreUnavailable

# A fatal error comes from `poll` as a KafkaError itself, or as a SystemError in older versions of the client.
CLIENT_ERRORS: Any = (KafkaException, KafkaError, SystemError)

DENIED = (KafkaError.GROUP_AUTHORIZATION_FAILED, KafkaError.TOPIC_AUTHORIZATION_FAILED)
_ANOTHER_CONSUMER = (KafkaError.INCONSISTENT_GROUP_PROTOCOL, KafkaError.UNKNOWN_MEMBER_ID)


class GroupInUse(StoreUnavailable):
    """The group has a member with which we cannot share it."""


def client_is_closed() -> StoreUnavailable:
    return StoreUnavailable("Kafka: the client is closed")


def error_in(exception: BaseException) -> Any:
    """Return the KafkaError in one of the CLIENT_ERRORS."""
    if isinstance(exception, KafkaException):
        return exception.args[0]
    return exception if isinstance(exception, KafkaError) else KafkaError(KafkaError._FATAL)


def store_error(error: Any, right: str, topic: str, group: str = "") -> StoreError:
    """Describe a KafkaError. `right` is the one on the topic that the request needed."""
    code = error.code()
    if code in (KafkaError.TOPIC_AUTHORIZATION_FAILED, KafkaError.CLUSTER_AUTHORIZATION_FAILED):
        return NotPermitted(f"Kafka denies {right} on the topic {topic}. Add that ACL for the gateway's user")
    if code == KafkaError.GROUP_AUTHORIZATION_FAILED:
        return NotPermitted(f"Kafka denies Read on the group {group}. Add that ACL for the gateway's user")
    if code in _ANOTHER_CONSUMER:
        return GroupInUse(
            f"Kafka has another program's consumer in the group {group}, such as Knative's dispatcher. "
            "Stop that consumer"
        )
    subject = f"the group {group}: " if group else f"the topic {topic}: " if topic else ""
    return StoreUnavailable(f"Kafka: {subject}{error.str()}")


@contextmanager
def translated(right: str = "Describe", topic: str = "", group: str = "") -> Iterator[None]:
    """Turn the client's errors inside the block into StoreError."""
    try:
        yield
    except CLIENT_ERRORS as exception:
        raise store_error(error_in(exception), right, topic, group) from None
