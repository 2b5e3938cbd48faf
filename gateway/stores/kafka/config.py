"""A Kafka store's part of a Plan."""

from msgspec import field

from gateway.plan.model import Part, StoreConfig
from gateway.stores.data_dir import file_name_for

# Unless the operator says, only Kafka knows its limit, which can change at any time.
LARGEST_REQUEST_BYTES = 100 * 1024 * 1024


class KafkaConfig(Part, StoreConfig, frozen=True, tag="kafka"):
    client: dict[str, str]
    """Properties of librdkafka: the servers and the credentials."""
    topic: str
    is_external: bool = False
    partitions: int = -1
    replicas: int = -1
    """-1 leaves the choice to the store, which asks the cluster."""
    topic_config: dict[str, str] = field(default_factory=dict)
    max_request_bytes: int = LARGEST_REQUEST_BYTES

    @property
    def digest(self) -> str:
        """Stands for the servers and the topic in the name of a file."""
        return file_name_for(f"{self.client['bootstrap.servers']}\n{self.topic}")
