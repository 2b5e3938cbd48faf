"""The rules for the names of a store's topics, which the resolver shares."""

import re

from gateway.stores.store_name import TOPIC, StoreName

PARKED_SUFFIX = ".parked"
# Kafka allows 249 characters, and the topic of parked events needs seven of them.
VALID_NAME = re.compile(r"[-.\w]{1,242}", re.ASCII)


def topic_names(topic: str) -> list[StoreName]:
    """Name the two topics that a store on this topic uses."""
    return [StoreName(TOPIC, topic), StoreName(TOPIC, topic + PARKED_SUFFIX)]
