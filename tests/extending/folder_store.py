"""An example store class: `Folder` is the SQLite store, in a folder that the Broker's ConfigMap names."""

from pathlib import Path

from gateway.plan.model import Part, StoreConfig
from gateway.stores.sqlite.store import SqliteStore
from gateway.stores.store import OnLoss, Store
from gateway.stores.store_class import StoreClass, StoreEnvironment, StoreRequest
from gateway.stores.store_name import NameSort, StoreName


class FolderConfig(Part, StoreConfig, frozen=True, tag="folder"):
    path: str


class FolderClass(StoreClass[FolderConfig]):
    name = "Folder"
    config_type = FolderConfig
    is_durable = True
    is_shared = False
    needs_config_map = True

    def configure(self, request: StoreRequest) -> FolderConfig:
        path = request.config_map.text("path")
        if path is None or request.in_cluster:
            raise request.config_map.fault("path is required, and is allowed only in files")
        return FolderConfig(path)

    def exclusive_names(self, config: FolderConfig, in_cluster: bool) -> list[StoreName]:
        return [StoreName(NameSort(key="folder", noun="folder"), config.path)]

    def open(
        self, config: FolderConfig, broker: str, environment: StoreEnvironment, on_loss: OnLoss
    ) -> Store:
        return SqliteStore(lambda: Path(config.path), on_loss)
