"""Reads a Redis server's replicas, and the settings that put events at risk, from its INFO."""

from collections.abc import Mapping
from typing import Any

# A replica reports each second, and INFO gives the whole seconds since then.
_LIVE_REPLICA_LAG_SECONDS = 1

Info = Mapping[str, Any]
"""The fields of Redis's INFO. Empty if the server does not let us read them."""


def online_replicas(info: Info) -> list[Info]:
    listed = (info.get(f"slave{number}") for number in range(info.get("connected_slaves", 0)))
    return [replica for replica in listed if replica and replica["state"] == "online"]


def live_replicas(info: Info) -> list[Info]:
    return [replica for replica in online_replicas(info) if replica["lag"] <= _LIVE_REPLICA_LAG_SECONDS]


def warnings_about(info: Info) -> list[str]:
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
