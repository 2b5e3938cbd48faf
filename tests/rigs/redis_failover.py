"""Real redis-server processes that can fail over, and two ways for a client to find the primary."""

import subprocess
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import redis

from tests.rigs.programs import free_port, program, running
from tests.rigs.proxy import Proxy
from tests.rigs.stores import redis_server

MASTER_NAME = "events"


class RedisPair(ExitStack):
    """A primary and its replica. `ports` has the primary's first."""

    def __init__(self, folder: Path, *flags: object) -> None:
        super().__init__()
        self.ports = [free_port(), free_port()]
        self.processes: dict[int, subprocess.Popen[bytes]] = {}
        self._folder = folder
        self._flags = ("--repl-diskless-sync-delay", 0, "--appendonly", "no", *flags)

    @property
    def primary(self) -> subprocess.Popen[bytes]:
        return self.processes[self.ports[0]]

    @property
    def replica(self) -> subprocess.Popen[bytes]:
        return self.processes[self.ports[1]]

    def start_both(self) -> None:
        for port in self.ports:
            self.start(port)
        self.wait_for_the_replica()

    def start(self, port: int) -> None:
        role = () if port == self.ports[0] else ("--replicaof", "127.0.0.1", self.ports[0])
        server = redis_server(self._folder / str(port), port, *self._flags, *role)
        self.processes[port] = self.enter_context(server)

    def wait_for_the_replica(self) -> None:
        _wait_until(lambda: _ask(self.ports[0], "INFO").get("slave0", {}).get("state") == "online")

    def wait_until_either_may_die(self) -> None:
        """Return once the replica has all that the primary has now, and each could restart from its disk."""
        self.wait_for_the_replica()
        written = _ask(self.ports[0], "INFO")["master_repl_offset"]
        _wait_until(lambda: _ask(self.ports[0], "INFO").get("slave0", {}).get("offset", -1) >= written)
        # After a full copy, a replica has no append-only file until it has written a new one.
        _wait_until(lambda: not any(map(_is_rewriting_its_file, self.ports)))

    def promote_the_replica(self) -> None:
        self.ports.reverse()
        _ask(self.ports[0], "REPLICAOF", "NO", "ONE")

    def demote_the_old_primary(self) -> None:
        _ask(self.ports[1], "REPLICAOF", "127.0.0.1", self.ports[0])


class Sentinel(ExitStack):
    """One Sentinel that monitors a pair, and takes a server for dead after `down_after` seconds."""

    def __init__(self, folder: Path, pair: RedisPair, down_after: float, lines: Sequence[str] = ()) -> None:
        super().__init__()
        self.port = free_port()
        self._pair = pair
        self._file = folder / "sentinel.conf"
        self._lines = [
            f"sentinel down-after-milliseconds {MASTER_NAME} {int(down_after * 1000)}",
            f"sentinel failover-timeout {MASTER_NAME} 3000",
            *lines,
        ]

    def start(self) -> None:
        monitor = f"sentinel monitor {MASTER_NAME} 127.0.0.1 {self._pair.ports[0]} 1"
        self._file.write_text("\n".join([f"port {self.port}", "bind 127.0.0.1", monitor, *self._lines]))
        command = [program("redis-server"), self._file, "--sentinel"]
        self.process = self.enter_context(running(command, self.port, self._file.with_suffix(".log")))
        self.wait_for_the_replica()

    def wait_for_the_replica(self) -> None:
        """Return once the Sentinel could promote the replica."""

        def is_ready(fields: list[bytes]) -> bool:
            state = _fields(fields)
            return (state[b"flags"], state[b"master-link-status"]) == (b"slave", b"ok")

        _wait_until(lambda: any(map(is_ready, _ask(self.port, "SENTINEL", "REPLICAS", MASTER_NAME))))

    def order_a_failover(self) -> None:
        _ask(self.port, "SENTINEL", "FAILOVER", MASTER_NAME)

    def wait_for_the_failover(self) -> None:
        _wait_until(lambda: self._primary_port() == self._pair.ports[1])
        self._pair.ports.reverse()

    def wait_until_settled(self) -> None:
        """Wait for a live primary with no failover under way, and put its port first in the pair's."""
        _wait_until(
            lambda: _fields(_ask(self.port, "SENTINEL", "MASTER", MASTER_NAME))[b"flags"] == b"master"
        )
        if self._primary_port() != self._pair.ports[0]:
            self._pair.ports.reverse()

    def _primary_port(self) -> int:
        return int(_ask(self.port, "SENTINEL", "GET-MASTER-ADDR-BY-NAME", MASTER_NAME)[1])


class OneAddress(Proxy):
    """Leads each new connection to the pair's primary and leaves open ones alone, as a changed name does.

    While `stays_at` has a port, it leads there instead.
    """

    def __init__(self, pair: RedisPair) -> None:
        self.stays_at: int | None = None
        self._pair = pair
        super().__init__()

    def server_port(self) -> int:
        return self.stays_at or self._pair.ports[0]


def _is_rewriting_its_file(port: int) -> bool:
    info = _ask(port, "INFO")
    return bool(info["aof_rewrite_in_progress"] or info["aof_rewrite_scheduled"])


def _fields(names_and_values: list[bytes]) -> dict[bytes, bytes]:
    return dict(zip(names_and_values[::2], names_and_values[1::2], strict=True))


def _ask(port: int, *command: object) -> Any:
    with redis.Redis(port=port, protocol=2) as client:
        return client.execute_command(*command)


def _wait_until(condition: Callable[[], bool]) -> None:
    give_up = time.monotonic() + 60
    while not condition():
        if time.monotonic() > give_up:
            raise TimeoutError("Redis did not get into the expected state")
        time.sleep(0.02)
