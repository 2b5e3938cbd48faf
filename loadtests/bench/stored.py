"""A broker on a given store, for the benchmarks that run on several."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from loadtests.bench import servers
from loadtests.bench.servers import Server
from tests.rigs import manifests
from tests.rigs.manifests import Manifest
from tests.rigs.programs import free_port
from tests.rigs.stores import redis_server

STORES = ("Embedded", "Redis")


@dataclass(frozen=True)
class Store:
    """An empty store. A gateway that starts on it finds what an earlier gateway left there."""

    name: str
    folder: Path
    redis: Server | None = None

    @contextmanager
    def gateway(self, triggers: Sequence[Manifest], *flags: str, max_size: str = "1GiB") -> Iterator[Server]:
        """Run a gateway whose source at /events feeds a broker with these triggers."""
        config = {"redis.address": f"127.0.0.1:{self.redis.port}"} if self.redis else {}
        broker = manifests.broker("b", self.name, config | {"cloudevents-gateway/max-size": max_size})
        source = servers.source("events", {"ref": manifests.reference_to(broker[0])})
        all_flags = [f"--data-dir={self.folder}/data", "--drain-timeout=1s", *flags]
        with servers.gateway(self.folder, [*source, *broker, *triggers], all_flags) as gateway:
            yield gateway


@contextmanager
def empty_store(work: Path, name: str) -> Iterator[Store]:
    """Make a store of this class, and delete its data afterwards."""
    with TemporaryDirectory(dir=work) as temporary:
        folder = Path(temporary)
        if name != "Redis":
            yield Store(name, folder)
            return
        port = free_port()
        with redis_server(folder / "redis", port, prefix=servers.on_core(servers.LOAD_CORE)) as process:
            yield Store(name, folder, Server(port, process))


def trigger(name: str, subscriber: str | Manifest, event_type: str | None = None) -> Manifest:
    """Return a trigger of that broker, with an exact filter if an event type is given."""
    if event_type is None:
        return manifests.trigger(name, "b", subscriber)
    return manifests.trigger(name, "b", subscriber, filters=[{"exact": {"type": event_type}}])
