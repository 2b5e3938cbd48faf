"""Watches whether a Redis can lose accepted events, and makes writes wait for its replicas.

Redis replicates after it has responded, so a failover would lose the latest writes. Hence a write counts only
once every live replica has it. A replica that stops confirming may just have been promoted, so writes wait
for a few seconds more. By then they have found the new primary, or they go on without that replica.
"""

import asyncio
import math
from collections.abc import Mapping
from time import monotonic
from typing import Any

from redis.exceptions import ResponseError

from gateway.broker.stores.errors import StoreUnavailable
from gateway.broker.stores.redis.client import PrimaryChanged, RedisClient, translated
from gateway.broker.stores.redis.config import RedisConfig

WAIT_MILLISECONDS = 250

_CHECK_SECONDS = 0.5
_CHECK_SECONDS_IF_FORBIDDEN = 30
_MISSING_REPLICA_SECONDS = 4
# A replica reports each second, and INFO gives the whole seconds since then.
_LIVE_REPLICA_LAG_SECONDS = 1
_LONGEST_WAIT_SECONDS = 10
_POLL_SECONDS = 0.2

Info = Mapping[str, Any]
"""The fields of Redis's INFO. Empty if the server does not let us read them."""


class Durability:
    """Its methods raise StoreError."""

    def __init__(self, client: RedisClient, config: RedisConfig) -> None:
        self.warnings: list[str] = []
        self.replicas = 0
        """How many have to confirm a write."""
        self.history: str | None = None
        """The primary's replication id. A promoted replica has a new one."""
        self._client = client
        self._config = config
        self._had_all_at = -math.inf
        self._check_at = -math.inf
        self._checked_generation = -1

    async def check(self) -> None:
        """Ask the server again, if the client has reconnected or the last response is old."""
        if self._checked_generation != self._client.primary.generation or monotonic() >= self._check_at:
            await self._refresh()

    async def outwait_missing_replica(self, history: str | None) -> None:
        """Return once a write that too few replicas confirmed is as safe as it can be.

        `history` is that of the server which took the write. Raises PrimaryChanged if it must be repeated.
        """
        give_up = monotonic() + _LONGEST_WAIT_SECONDS
        written = None
        while monotonic() < give_up:
            self._client.primary.reconnect()
            info = await self._refresh()
            if self.history != history:
                raise PrimaryChanged("Redis: the primary changed during a write")
            written = written or info.get("master_repl_offset", 0)
            if sum(replica["offset"] >= written for replica in _live_replicas(info)) >= self.replicas:
                return
            await asyncio.sleep(_POLL_SECONDS)
        raise StoreUnavailable(
            f"Redis: a replica is over {_LONGEST_WAIT_SECONDS} s behind. "
            "Repair or remove it, or set redis.wait-for-replicas to false"
        )

    async def _refresh(self) -> Info:
        generation = self._client.primary.generation
        with translated():
            info = await self._info()
            live = len(_live_replicas(info))
            wants_to_wait = self._config.waits_for_replicas and not self._config.is_cluster
            may_wait = wants_to_wait and (not live or await self._is_wait_permitted())
        self.warnings = _warnings_about(info)
        if wants_to_wait and not may_wait:
            self.warnings.append(
                "Redis refuses the command WAIT, so a failover can lose accepted events. "
                "Add +wait to the user's ACL, or set redis.wait-for-replicas to false."
            )
        now = monotonic()
        is_same_server = self.history == info.get("master_replid")
        if (
            live >= self.replicas
            or not (may_wait and is_same_server)
            or now - self._had_all_at > _MISSING_REPLICA_SECONDS
        ):
            self.replicas = live if may_wait else 0
            self._had_all_at = now
        self.history = info.get("master_replid")
        self._checked_generation = generation
        self._check_at = now + (_CHECK_SECONDS if info else _CHECK_SECONDS_IF_FORBIDDEN)
        return info

    async def _info(self) -> Info:
        redis = self._client.redis
        where = {}
        if self._config.is_cluster:
            await redis.initialize()
            where["target_nodes"] = redis.get_node_from_key(self._config.stream)
        try:
            info: Info = await redis.info(**where)
        except ResponseError:
            return {}
        return info

    async def _is_wait_permitted(self) -> bool:
        try:
            await self._client.redis.wait(0, 1)
        except ResponseError:
            return False
        return True


def _live_replicas(info: Info) -> list[Info]:
    listed = (info.get(f"slave{number}") for number in range(info.get("connected_slaves", 0)))
    return [
        replica
        for replica in listed
        if replica and replica["state"] == "online" and replica["lag"] <= _LIVE_REPLICA_LAG_SECONDS
    ]


def _warnings_about(info: Info) -> list[str]:
    warnings = []
    policy = str(info.get("maxmemory_policy"))
    # The other policies evict only keys that expire, and ours never do.
    if policy.startswith("allkeys") and info.get("maxmemory") != 0:
        warnings.append(
            f"Redis has maxmemory-policy {policy[:32]}, so it can evict the stream with all its events. "
            "Set maxmemory-policy noeviction."
        )
    if info.get("aof_enabled") == 0:
        warnings.append(
            "Redis has no append-only file, so a restart of Redis can lose accepted events. "
            "Set appendonly yes."
        )
    return warnings
