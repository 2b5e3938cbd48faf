"""Watches whether a Redis can lose accepted events, and makes writes wait for its replicas.

Redis replicates after it has responded, so a failover would lose the latest writes. Hence a write counts only
once every live replica has it. A replica that stops confirming may just have been promoted, so writes wait
for a few seconds more. If they have not found a new primary by then, that replica is asked. Unless it says
that it was promoted, they go on without it.
"""

import asyncio
import math
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, contextmanager
from time import monotonic
from typing import Any

from redis.exceptions import AskError, MovedError, ResponseError

from gateway.bounds.clock import Clock
from gateway.stores.errors import StoreUnavailable
from gateway.stores.redis.client import TIMEOUT_SECONDS, PrimaryChanged, RedisClient, translated
from gateway.stores.redis.clock_steps import ServerClock
from gateway.stores.redis.config import RedisConfig
from gateway.stores.redis.failover.primary import only_on_server
from gateway.stores.redis.failover.sentinels import Address

Info = Mapping[str, Any]
"""The fields of Redis's INFO. Empty if the server does not let us read them."""

LONGEST_WAIT_SECONDS = 10
"""How long a write waits for a replica that is live but behind."""

# A replica reports each second, and INFO gives the whole seconds since then.
_LIVE_REPLICA_LAG_SECONDS = 1
_WAIT_MILLISECONDS = 250
_CHECK_SECONDS = 0.5
_CHECK_SECONDS_IF_FORBIDDEN = 30
_MISSING_REPLICA_SECONDS = 4
_POLL_SECONDS = 0.2
# For this long the old primary is refused. Any response that it had yet to send has timed out by then.
_REPLACED_PRIMARY_SECONDS = 2 * TIMEOUT_SECONDS
# Time for the address to move. The refusal has to end, since the replica may have been detached for good.
_PROMOTED_REPLICA_SECONDS = 60
_MOST_REPLICAS_ASKED = 8
# Time for a managed service to replace a failed node.
_ALONE_SECONDS = 30 * 60
_EVICTS = "Redis's maxmemory-policy can evict the stream with all its events. Set maxmemory-policy noeviction"
_FORGETS = (
    "Redis has no append-only file and no replica, so its restart would lose accepted events. "
    "Add a replica or set appendonly yes"
)


class ReplicaBehind(StoreUnavailable):
    """The primary took a write, but a live replica did not confirm it in time. `replies` is its result."""

    def __init__(self, replies: Sequence[Any]) -> None:
        super().__init__(replies)
        self.replies = replies

    def __str__(self) -> str:
        return (
            f"Redis: a replica is over {LONGEST_WAIT_SECONDS} s behind. "
            "Repair or remove it, or set redis.wait-for-replicas to false"
        )


class Durability:
    """Makes the writes that must not be lost, and tracks who must confirm them. Raises StoreError."""

    def __init__(self, client: RedisClient, config: RedisConfig, key: str, clock: Clock) -> None:
        """In a Cluster, it watches the primary that has this key, and every write must be to the key."""
        self.warnings: list[str] = []
        self.refusal: str | None = None
        """Why the server must get no new events, and the fix."""
        self.memory_used = 0.0
        """The used share of `maxmemory` at the last check, or 0 if there is no known limit."""
        self.server_clock = ServerClock()
        self._now = clock.steady
        self._alone_since: float | None = None
        self._required_replicas = 0
        self._replication_id: str | None = None
        """The primary's `master_replid`. A promoted replica has a new one."""
        self._run_id: str | None = None
        self._client = client
        self._config = config
        self._key = key
        self._replaced_id: str | None = None
        self._refuse_replaced_until = -math.inf
        self._missing_since: float | None = None
        self._replicas: set[Address] = set()
        """Where the replicas were when none was missing."""
        self._asking_replicas = asyncio.Lock()
        self._check_at = -math.inf
        self._checked_generation = -1
        self._checked_node: Any = None

    @property
    def server(self) -> str:
        """A name for the server that changes with a failover or restart; without INFO, with any reconnect."""
        return self._replication_id or str(self._checked_generation)

    @property
    def is_current(self) -> bool:
        """False if the client has reconnected, or has found the key on another node, since the last check."""
        is_same_node = self._checked_node == self._client.node_of(self._key)
        return is_same_node and self._checked_generation == self._client.primary.generation

    async def check_if_due(self, *, checks_replicas: bool = True) -> None:
        """Read INFO if the server may have changed. With `checks_replicas`, also if the last is old."""
        if not self.is_current or (checks_replicas and self._now() >= self._check_at):
            await (self._refresh() if checks_replicas else self._check_server())

    @asynccontextmanager
    async def one_server(self, *, checks_replicas: bool = True) -> AsyncIterator[str]:
        """Check the server if that is due, and give its name. On any other, commands raise PrimaryChanged."""
        await self.check_if_due(checks_replicas=checks_replicas)
        with translated(), only_on_server(self._run_id):
            yield self.server

    async def write(self, commands: Iterable[tuple[Any, ...]]) -> list[Any]:
        """Run the commands, and return their replies once the primary and its replicas have their effects.

        Raises PrimaryChanged if they must be repeated.
        """
        async with self.one_server():
            replicas, replication_id = self._required_replicas, self._replication_id
            writes = list(commands)
            wait = [("WAIT", replicas, _WAIT_MILLISECONDS)] if replicas else []
            try:
                replies = await self._client.run([*writes, *wait], self._checked_node)
            except MovedError:
                self._check_at = -math.inf
                raise PrimaryChanged("Redis: another node of the Cluster has the stream now") from None
            except AskError:
                # The key is migrating. MIGRATE itself waits for no replica, so WAIT would promise nothing.
                return await self._client.run(writes)
        is_confirmed = not replicas or replies.pop() >= replicas
        if not (is_confirmed or await self._wait_for_replicas_or_failover(replication_id)):
            raise ReplicaBehind(replies)
        return replies

    async def _wait_for_replicas_or_failover(self, replication_id: str | None) -> bool:
        """Wait until a write that too few replicas confirmed is as safe as it can be. False is a time-out.

        The id is that of the server which took the write. Raises PrimaryChanged if it must be repeated.
        """
        give_up = self._now() + LONGEST_WAIT_SECONDS
        written = None
        while self._now() < give_up:
            info = await self._refresh()
            if self._replication_id != replication_id:
                raise PrimaryChanged("Redis: the primary changed during a write")
            written = written or info.get("master_repl_offset", 0)
            if sum(each["offset"] >= written for each in _live_replicas(info)) >= self._required_replicas:
                return True
            await asyncio.sleep(_POLL_SECONDS)
        return False

    async def _refresh(self) -> Info:
        if self._missing_since is not None:
            # If the missing replica was promoted, only a new connection can find it.
            self._client.primary.reconnect()
        return await self._check_server()

    async def _check_server(self) -> Info:
        generation = self._client.primary.generation
        with translated():
            node = await self._find_node()
            where = {"target_nodes": node} if node else {}
            info = await self._info(where)
            online = len(_online_replicas(info))
            wants_to_wait = self._config.waits_for_replicas
            may_wait = wants_to_wait and (not online or await self._is_wait_permitted(where))
        now = self._now()
        if self._missing_since and now - self._missing_since >= _MISSING_REPLICA_SECONDS:
            await self._ask_the_missing_replicas(info)
        self._refuse_a_replaced_primary(info)
        self.memory_used = _share_of_memory_used(info)
        self.refusal = self._why_not_durable(info)
        self.warnings = [self.refusal] if self.refusal else []
        # Without INFO, only the Sentinels show that there are replicas.
        if wants_to_wait and (not may_wait or (self._config.sentinel and not info)):
            self.warnings.append(
                "Redis refuses the command INFO or WAIT, so a failover can lose accepted events. "
                "Add +info +wait to the user's ACL, or set redis.wait-for-replicas to false."
            )
        if self._client.primary.lacks_sentinels:
            self.warnings.append(
                "No Sentinel names a primary, so the gateway cannot follow a failover. Check the Sentinels."
            )
        if self._replication_id != info.get("master_replid"):
            self._adopt_server(info)
        if not may_wait:
            self._required_replicas = 0
        self._require(len(_live_replicas(info)) if may_wait else 0, now)
        if self._missing_since is None:
            self._replicas = _addresses_of_live_replicas(info)
        # ElastiCache Serverless gives 0 for every server, which the client reads as a number.
        self._run_id = run_id if isinstance(run_id := info.get("run_id"), str) else None
        self._checked_generation, self._checked_node = generation, node
        self._check_at = self._now() + (_CHECK_SECONDS if info else _CHECK_SECONDS_IF_FORBIDDEN)
        return info

    def _why_not_durable(self, info: Info) -> str | None:
        is_alone = _has_only_its_memory(info)
        self._alone_since = (self._alone_since or self._now()) if is_alone else None
        is_brief = _had_replicas_lately(info) and self._now() - (self._alone_since or 0) < _ALONE_SECONDS
        cause = _EVICTS if _can_evict_the_stream(info) else _FORGETS if is_alone and not is_brief else None
        if cause is None or self._config.accepts_data_loss:
            return None
        return f"{cause}, or set redis.accept-data-loss to true. Until then, the broker takes no events."

    async def _ask_the_missing_replicas(self, info: Info) -> None:
        """Take this server for replaced if one of them was promoted. Each is asked only once."""
        async with self._asking_replicas:
            if (ours := info.get("master_replid")) and ours == self._replication_id:
                missing = sorted(self._replicas - _addresses_of_live_replicas(info))[:_MOST_REPLICAS_ASKED]
                for reply in await asyncio.gather(*map(self._client.replication_of, missing)):
                    if (reply.get("role"), reply.get("master_replid2")) == ("master", ours):
                        self._replaced_id = ours
                        self._refuse_replaced_until = self._now() + _PROMOTED_REPLICA_SECONDS
                self._replicas = set()

    def _refuse_a_replaced_primary(self, info: Info) -> None:
        """Raise PrimaryChanged if this INFO is the old primary's: it came late, or by a stale address.

        A promoted replica has its old primary's id in `master_replid2`. If the new primary stays away, the
        old one is accepted again.
        """
        is_replaced = self._replaced_id and info.get("master_replid") == self._replaced_id
        if is_replaced and self._now() < self._refuse_replaced_until:
            self._client.primary.reconnect()
            raise PrimaryChanged("Redis: the address still leads to a primary that has been replaced")
        self._replaced_id = info.get("master_replid2")
        self._refuse_replaced_until = self._now() + _REPLACED_PRIMARY_SECONDS

    def _adopt_server(self, info: Info) -> None:
        self._replication_id = info.get("master_replid")
        # A replica whose report is late gets the same few seconds as at any other time.
        self._required_replicas = len(_online_replicas(info))
        self._missing_since = None

    def _require(self, live: int, now: float) -> None:
        """Require more replicas at once, and fewer only when one has been missing for some seconds."""
        if live < self._required_replicas:
            self._missing_since = self._missing_since or now
            if now - self._missing_since < _MISSING_REPLICA_SECONDS:
                return
        self._required_replicas = live
        self._missing_since = None

    async def _find_node(self) -> Any:
        """Return the Cluster's primary for the key, or None if this is no Cluster."""
        if not self._config.is_cluster:
            return None
        # The client corrects its map of the slots only when a command with a key is redirected.
        with _unless_forbidden():
            await self._client.redis.xlen(self._key)
        return self._client.redis.get_node_from_key(self._key)

    async def _info(self, where: dict[str, Any]) -> Info:
        with _unless_forbidden():
            asked_at, info = monotonic(), dict(await self._client.redis.info(**where))
            self.server_clock.read(info, asked_at)
            return info
        return {}

    async def _is_wait_permitted(self, where: dict[str, Any]) -> bool:
        with _unless_forbidden():
            await self._client.redis.wait(0, 1, **where)
            return True
        return False


@contextmanager
def _unless_forbidden() -> Iterator[None]:
    """Leave the block if the server or the user lacks its command."""
    try:
        yield
    except ResponseError as error:
        # A server that is busy with a script refuses every command for that moment.
        if str(error).startswith("BUSY"):
            raise


def _online_replicas(info: Info) -> list[Info]:
    listed = (info.get(f"slave{number}") for number in range(info.get("connected_slaves", 0)))
    return [replica for replica in listed if replica and replica["state"] == "online"]


def _live_replicas(info: Info) -> list[Info]:
    return [replica for replica in _online_replicas(info) if replica["lag"] <= _LIVE_REPLICA_LAG_SECONDS]


def _addresses_of_live_replicas(info: Info) -> set[Address]:
    return {(str(each["ip"]), each["port"]) for each in _live_replicas(info) if "ip" in each}


def _had_replicas_lately(info: Info) -> bool:
    """Redis keeps its backlog for an hour, by default, after its promotion or its last replica's leaving."""
    return info.get("repl_backlog_active") == 1


def _has_only_its_memory(info: Info) -> bool:
    return info.get("aof_enabled") == 0 and not _online_replicas(info)


def _share_of_memory_used(info: Info) -> float:
    used = info.get("used_memory", 0) - info.get("mem_not_counted_for_evict", 0)
    return float(used / info["maxmemory"]) if info.get("maxmemory") else 0


def _can_evict_the_stream(info: Info) -> bool:
    # The other policies evict only keys that expire, and ours never do.
    return str(info.get("maxmemory_policy")).startswith("allkeys") and info.get("maxmemory") != 0
