"""The rules for the names of a store's topics, which the resolver shares."""

import re

PARKED_SUFFIX = ".parked"
# Kafka allows 249 characters, and the topic of parked events needs seven of them.
VALID_NAME = re.compile(r"[-.\w]{1,242}", re.ASCII)


def topic_claims(topic: str) -> list[str]:
    """Name the two topics that a store on this topic uses."""
    return [f"the topic {topic}", f"the topic {topic}{PARKED_SUFFIX}"]
