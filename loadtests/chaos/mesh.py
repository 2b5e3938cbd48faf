"""The processes under test: an edge, in front of an instance with brokers on SQLite, Redis and Kafka."""

import json
import secrets
import subprocess
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path
from typing import Any

from loadtests.chaos.events import SMALL_BROKERS, STORES
from loadtests.chaos.triggers import TRIGGERS, Role, Trigger
from tests.rigs import manifests
from tests.rigs.programs import GATEWAY, free_port, running
from tests.rigs.stepping_clock import WITH_A_STEPPING_CLOCK

USER = "shop"
# Kafka's topics and groups are named after the namespace, so no run meets those of an earlier one.
NAMESPACE = f"chaos-{secrets.token_hex(4)}"
_SMALL_CAP = {"cloudevents-gateway/max-size": "64KiB"}
_UNTIL_DELIVERED = {"retry": 1000, "backoffPolicy": "constant", "backoffDelay": "PT0.5S", "timeout": "PT1S"}
# A key's events wait for each retry, so these come sooner.
_SOON_AGAIN = _UNTIL_DELIVERED | {"retry": 10_000, "backoffDelay": "PT0.05S"}

Process = subprocess.Popen[bytes]


class Mesh(ExitStack):
    def __init__(
        self,
        work: Path,
        subscriber_url: str,
        store_configs: Mapping[str, Mapping[str, str]],
        *,
        acknowledge_early: bool,
        ignore_keys: bool,
    ) -> None:
        """`store_configs` has, for each store, the data of its brokers' ConfigMap."""
        super().__init__()
        self.port, self.admin_port, self.broker_port = (free_port() for _ in range(3))
        self._store_configs = store_configs
        self._ignore_keys = ignore_keys
        self.password, self.retries = "first", 6
        self.processes: dict[str, Process] = {}
        self._work, self._subscriber_url = work, subscriber_url
        edge = (*GATEWAY, "serve", "-f", work / "edge.yaml", "--port", self.port, "--admin-port", free_port())
        broker = (
            *WITH_A_STEPPING_CLOCK,
            "loadtests.chaos.hasty_gateway" if acknowledge_early else "gateway",
            *("serve", "-f", work / "broker.yaml", "--data-dir", work / "data", "--port", free_port()),
            *("--internal-port", self.broker_port, "--admin-port", self.admin_port),
        )
        self._starters: dict[str, Callable[[], AbstractContextManager[Process]]] = {
            "broker": lambda: running(broker, self.broker_port, work / "broker.log"),
            "edge": lambda: running(edge, self.port, work / "edge.log"),
        }

    def start_all(self) -> None:
        self.write_manifests()
        for name in self._starters:
            self.start(name)

    def start(self, name: str) -> None:
        self.processes[name] = self.enter_context(self._starters[name]())

    def address_of(self, broker: str) -> str:
        return f"http://127.0.0.1:{self.broker_port}/{NAMESPACE}/{broker}"

    def write_manifests(self) -> None:
        sources, brokers = [], []
        for store in STORES:
            sources += manifests.source(
                store, self.address_of(store), {USER: self.password}, path=f"/{store}"
            )
            brokers += manifests.broker(store, store.title(), self._store_configs[store])
        for name in SMALL_BROKERS:
            store = name.removeprefix("small-")
            brokers += manifests.broker(name, store.title(), {**_SMALL_CAP, **self._store_configs[store]})
        brokers += map(self._manifest_of, TRIGGERS.values())
        for manifest in brokers:
            manifest["metadata"]["namespace"] = NAMESPACE
        manifests.write(self._work / "edge.yaml", sources)
        manifests.write(self._work / "broker.yaml", brokers)

    def _manifest_of(self, trigger: Trigger) -> manifests.Manifest:
        url = f"{self._subscriber_url}/{trigger.name}"
        spec: dict[str, Any] = {"filters": trigger.filters}
        if trigger.role is Role.MAIN:
            spec["delivery"] = {
                "retry": self.retries,
                "backoffDelay": "PT0.1S",
                "timeout": "PT1S",
                "deadLetterSink": {"uri": f"{url}/dead"},
            }
        elif trigger.role is Role.KEYED:
            spec["delivery"] = _SOON_AGAIN
        elif trigger.role not in (Role.OUTAGE, Role.MIXED):
            spec["delivery"] = _UNTIL_DELIVERED
        manifest = manifests.trigger(trigger.name, trigger.broker, url, **spec)
        if trigger.role is Role.KEYED and not self._ignore_keys:
            manifest["metadata"]["annotations"] = {"cloudevents-gateway/order-by": "partitionkey"}
        return manifest

    def parked(self) -> list[tuple[str, int]]:
        """Return the trigger's name and the number of each parked event."""
        return self._events_from("list")

    def drop_backlog(self, trigger: str) -> set[int]:
        """Drop what waits for the trigger, and return the numbers."""
        return {
            number for _, number in self._events_from("drop", f"--trigger={NAMESPACE}/{trigger}", "--backlog")
        }

    def _events_from(self, *arguments: str) -> list[tuple[str, int]]:
        command = [*GATEWAY, "parked", *arguments, "-o", "json", f"--admin-port={self.admin_port}"]
        # A drop fails while an event is being sent, and is then repeated.
        ended = subprocess.run(command, capture_output=True, check=arguments[0] == "list", timeout=120)
        lines = ended.stdout.splitlines()
        return [
            (each["trigger"].removeprefix(f"{NAMESPACE}/"), int(each["id"]))
            for each in map(json.loads, lines)
        ]
