"""The class Redis. The keys of its ConfigMap are the flags of `redis-broker`."""

from collections.abc import Callable

from gateway.stores.redis.config import RedisConfig, SentinelConfig, Tls
from gateway.stores.start_notes import StartNotes
from gateway.stores.store import OnLoss, Store
from gateway.stores.store_class import StoreClass, StoreEnvironment, StoreRequest
from gateway.stores.store_name import STREAM, StoreName
from gateway.values import quantities
from gateway.values.text_settings import TextSettings, host_and_port

KEYS = {
    "redis.address": "host:port. The default is port 6379 of this machine.",
    "redis.cluster-addresses": "Nodes of a Redis Cluster, with commas between them.",
    "redis.sentinel-addresses": "Sentinels, with commas between them. The default port is 26379.",
    "redis.sentinel-master": "The name under which they monitor the primary.",
    "redis.sentinel-username": "The Sentinels' ACL user.",
    "redis.sentinel-password": "The Sentinels' password.",
    "redis.username": "The ACL user.",
    "redis.password": "Its password.",
    "redis.database": "The number of the database.",
    "redis.tls-enabled": "Use TLS, and verify it against the system's authorities.",
    "redis.tls-skip-verify": "Do not verify the server's certificate.",
    "redis.tls-ca-certificate": "PEM text of the authority to trust instead.",
    "redis.tls-certificate": "PEM text of a client certificate.",
    "redis.tls-key": "PEM text of its key.",
    "redis.stream": "The key of the stream.",
    "redis.group": "The prefix of the consumer groups.",
    "redis.stream-max-len": "Trim finished entries beyond this length. 0 never trims.",
    "redis.processing-timeout": "When the work of a dead replica is taken over.",
    "redis.wait-for-replicas": "Accept an event only once Redis's replicas have it. The default is true.",
    "redis.accept-data-loss": "Take events even if Redis can evict them, or keeps them only in its memory.",
    "redis.tracking-id-enabled": "Add the entry's id to each event as triggermeshbackendid.",
}
SWITCHES = (
    "redis.tls-enabled",
    "redis.tls-skip-verify",
    "redis.wait-for-replicas",
    "redis.accept-data-loss",
    "redis.tracking-id-enabled",
)
_DEFAULT_PORTS = {"redis.address": 6379, "redis.cluster-addresses": 6379, "redis.sentinel-addresses": 26379}
# TriggerMesh's default, which its controller also writes beside a Cluster's addresses.
_ANY_ADDRESS = "0.0.0.0:6379"
_MOST_SENTINELS = 16
# The setting that each key of the auth Secret gives. The keys follow Knative's Secret for Kafka.
_FROM_SECRET = {
    "user": "redis.username",
    "username": "redis.username",
    "password": "redis.password",
    "sentinel.user": "redis.sentinel-username",
    "sentinel.password": "redis.sentinel-password",
    "ca.crt": "redis.tls-ca-certificate",
    "user.crt": "redis.tls-certificate",
    "user.key": "redis.tls-key",
}


class RedisClass(StoreClass[RedisConfig]):
    name = "Redis"
    config_type = RedisConfig
    is_durable = True
    is_shared = True
    needs_config_map = True

    def configure(self, request: StoreRequest) -> RedisConfig:
        values = dict(request.config_map.values)
        for secret_key, key in _FROM_SECRET.items():
            if request.secret and (value := request.secret.text(secret_key)):
                values[key] = value
        settings = TextSettings(values, request.config_map.origin)
        prefix = f"{request.namespace}."
        config = redis_config(settings, prefix + request.name, request.full_host)
        is_allowed = (request.namespace, config.stream) in request.allowed_streams
        if request.in_cluster and not (config.stream.startswith(prefix) or is_allowed):
            raise settings.fault(
                f"redis.stream must start with '{prefix}', so that namespaces stay apart. To keep another "
                f"name, ask the operator to add {request.namespace}/STREAM to broker.allowRedisStreams"
            )
        return config

    def open(self, config: RedisConfig, broker: str, environment: StoreEnvironment, on_loss: OnLoss) -> Store:
        from gateway.stores.redis.store import RedisStore

        notes = StartNotes(environment.data_dir.start_notes_of(broker), config.stream)
        return RedisStore(config, environment.instance_name, environment.denied_networks, notes, on_loss)

    def location(self, config: RedisConfig) -> dict[str, object]:
        return {
            name: getattr(config, name) for name in ("stream", "group_prefix", "database", "keep_entries")
        }

    def group_name(self, config: RedisConfig, trigger: str) -> str:
        return config.group_of(trigger)

    def exclusive_names(self, config: RedisConfig, in_cluster: bool) -> list[StoreName]:
        # In a cluster one server has many names, so different addresses prove nothing.
        host, port = min(config.addresses)
        master = f"/{config.sentinel.master_name}" if config.sentinel else ""
        server = None if in_cluster else f"{host}:{port}{master}/{config.database}"
        return [StoreName(STREAM, stream, server) for stream in (config.stream, config.parked_stream)]


def redis_config(
    settings: TextSettings, default_stream: str, full_host: Callable[[str], str] = str
) -> RedisConfig:
    """Read the settings of a Redis store from a ConfigMap or from flags. Raises InvalidSetting."""
    settings.refuse_unknown("redis", KEYS)
    address_key = _address_key(settings)
    is_cluster = address_key == "redis.cluster-addresses"
    addresses = settings.parsed(
        address_key,
        lambda text: [host_and_port(each, _DEFAULT_PORTS[address_key]) for each in text.split(",")],
        [host_and_port(_ANY_ADDRESS, 6379)],
    )
    if len(addresses) > 1 and address_key == "redis.address":
        raise settings.fault("several addresses go in redis.cluster-addresses or redis.sentinel-addresses")
    if len(addresses) > _MOST_SENTINELS and not is_cluster:
        raise settings.fault(f"redis.sentinel-addresses takes at most {_MOST_SENTINELS} addresses")
    database = settings.parsed("redis.database", quantities.count, 0)
    if database and is_cluster:
        raise settings.fault("a cluster has only database 0")
    keep_entries: int | None = settings.parsed("redis.stream-max-len", quantities.count, None)
    return RedisConfig(
        addresses=tuple(
            ("127.0.0.1" if host == "0.0.0.0" else full_host(host), port) for host, port in addresses
        ),
        stream=settings.text("redis.stream") or default_stream,
        group_prefix=settings.text("redis.group") or "default",
        is_cluster=is_cluster,
        username=settings.text("redis.username"),
        password=settings.text("redis.password"),
        database=database,
        tls=_tls(settings),
        processing_timeout=settings.parsed("redis.processing-timeout", quantities.positive_seconds, 180.0),
        keep_entries=keep_entries,
        tracking_id=settings.parsed("redis.tracking-id-enabled", quantities.switch, False),
        sentinel=_sentinel(settings),
        waits_for_replicas=settings.parsed("redis.wait-for-replicas", quantities.switch, True),
        accepts_data_loss=settings.parsed("redis.accept-data-loss", quantities.switch, False),
    )


def _address_key(settings: TextSettings) -> str:
    """Return the one key that says where Redis is."""
    given = [key for key in _DEFAULT_PORTS if settings.text(key)]
    if settings.text("redis.address") == _ANY_ADDRESS:
        given.remove("redis.address")
    if len(given) > 1:
        raise settings.fault(f"{given[0]} and {given[1]} exclude each other")
    return given[0] if given else "redis.address"


def _sentinel(settings: TextSettings) -> SentinelConfig | None:
    master_name = settings.parsed("redis.sentinel-master", str.strip, "")
    if bool(master_name) != bool(settings.text("redis.sentinel-addresses")):
        raise settings.fault("redis.sentinel-addresses and redis.sentinel-master need each other")
    if not master_name:
        return None
    return SentinelConfig(
        master_name, settings.text("redis.sentinel-username"), settings.text("redis.sentinel-password")
    )


def _tls(settings: TextSettings) -> Tls | None:
    ca, certificate, key = (
        settings.text(f"redis.tls-{part}") for part in ("ca-certificate", "certificate", "key")
    )
    verify = not settings.parsed("redis.tls-skip-verify", quantities.switch, False)
    if any(pem and "-----BEGIN" not in pem for pem in (ca, certificate, key)):
        raise settings.fault("certificates and keys must be PEM text, not the paths of files")
    if bool(certificate) != bool(key) or (ca and not verify):
        raise settings.fault("a client certificate needs its key, and a CA excludes redis.tls-skip-verify")
    if settings.values.get("redis.tls-enabled") == "":
        raise settings.fault("redis.tls-enabled is empty; write true or false")
    # Certificates that were given and then not used would leave the password in clear.
    enabled = settings.parsed("redis.tls-enabled", quantities.switch, bool(ca or certificate))
    return Tls(ca, certificate, key, verify) if enabled else None
