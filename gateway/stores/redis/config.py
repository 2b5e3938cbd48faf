"""A Redis store's part of a Plan."""

from gateway.plan.model import Part, StoreConfig


class Tls(Part, frozen=True):
    ca: str | None = None
    certificate: str | None = None
    key: str | None = None
    verify: bool = True


class SentinelConfig(Part, frozen=True):
    master_name: str
    username: str | None = None
    password: str | None = None


class RedisConfig(Part, StoreConfig, frozen=True, tag="redis"):
    addresses: tuple[tuple[str, int], ...]
    """Of one server, of a Cluster's nodes, or of the Sentinels."""
    stream: str
    group_prefix: str = "default"
    is_cluster: bool = False
    username: str | None = None
    password: str | None = None
    database: int = 0
    tls: Tls | None = None
    processing_timeout: float = 180
    keep_entries: int | None = None
    """Finished entries stay while the stream is no longer than this, and for good with 0."""
    tracking_id: bool = False
    sentinel: SentinelConfig | None = None
    waits_for_replicas: bool = True
    accepts_data_loss: bool = False

    @property
    def parked_stream(self) -> str:
        return f"{self.stream}.parked"

    def group_of(self, trigger: str) -> str:
        """Name a trigger's consumer group."""
        return f"{self.group_prefix}.{trigger}"
