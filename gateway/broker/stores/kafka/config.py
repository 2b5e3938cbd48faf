"""A Kafka store's part of a Plan."""

from msgspec import field

from gateway.plan.model import Part, StoreConfig


class KafkaConfig(Part, StoreConfig, frozen=True, tag="kafka"):
    client: dict[str, str]
    """Properties of librdkafka: the servers and the credentials."""
    topic: str
    is_external: bool = False
    partitions: int = -1
    replicas: int = -1
    """-1 leaves the choice to the store, which asks the cluster."""
    topic_config: dict[str, str] = field(default_factory=dict)
