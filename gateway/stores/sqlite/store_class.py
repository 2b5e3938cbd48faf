"""The classes Embedded and Memory, which are one SQLite store on disk or in memory."""

from functools import partial

from gateway.plan.model import Capacity, Part, StoreConfig
from gateway.stores.sqlite.store import SqliteStore
from gateway.stores.sqlite.thread import FILE_NAME
from gateway.stores.store import OnLoss, Store
from gateway.stores.store_class import StoreClass, StoreEnvironment, StoreRequest
from gateway.values.quantities import MIB


class SqliteConfig(Part, StoreConfig, frozen=True, tag="sqlite"):
    in_memory: bool = False


class _SqliteClass(StoreClass[SqliteConfig]):
    config_type = SqliteConfig
    is_shared = False
    needs_config_map = False

    def configure(self, request: StoreRequest) -> SqliteConfig:
        return SqliteConfig(in_memory=not self.is_durable)

    def runs(self, config: StoreConfig) -> bool:
        return config == SqliteConfig(in_memory=not self.is_durable)

    def open(
        self, config: SqliteConfig, broker: str, environment: StoreEnvironment, on_loss: OnLoss
    ) -> Store:
        if config.in_memory:
            return SqliteStore(None, on_loss)
        data_dir = environment.data_dir
        folder = partial(data_dir.folder_of, broker)
        return SqliteStore(folder, on_loss, disk=data_dir.disk, mark=data_dir.mark_of(broker))


class EmbeddedClass(_SqliteClass):
    name = "Embedded"
    knative_names = ("MTChannelBasedBroker",)
    is_durable = True
    uses_data_dir = True
    # People learn that they need a replay only after the fault.
    default_capacity = Capacity(retention=24 * 3600)
    most_bytes_in_cluster = 1024 * MIB

    def in_data_dir(self, environment: StoreEnvironment) -> dict[str, SqliteConfig]:
        return dict.fromkeys(environment.data_dir.brokers_with(FILE_NAME), SqliteConfig())

    def delete(self, broker: str, environment: StoreEnvironment) -> None:
        # The log goes first: beside a new database, SQLite could take it for that one's.
        environment.data_dir.delete(broker, [f"{FILE_NAME}-wal", f"{FILE_NAME}-shm", FILE_NAME])


class MemoryClass(_SqliteClass):
    name = "Memory"
    is_durable = False
    default_capacity = Capacity(max_bytes=64 * MIB, max_events=10_000, wait_for_room=5)
    most_bytes_in_cluster = 16 * MIB
