"""Reads a Redis server's replicas, its clock, and the settings that put events at risk, from its INFO."""

import math
from collections.abc import Mapping
from time import monotonic
from typing import Any

# A replica reports each second, and INFO gives the whole seconds since then.
_LIVE_REPLICA_LAG_SECONDS = 1
_SMALLEST_STEP_SECONDS = 2

Info = Mapping[str, Any]
"""The fields of Redis's INFO. Empty if the server does not let us read them."""


def online_replicas(info: Info) -> list[Info]:
    listed = (info.get(f"slave{number}") for number in range(info.get("connected_slaves", 0)))
    return [replica for replica in listed if replica and replica["state"] == "online"]


def live_replicas(info: Info) -> list[Info]:
    return [replica for replica in online_replicas(info) if replica["lag"] <= _LIVE_REPLICA_LAG_SECONDS]


def addresses_of_live_replicas(info: Info) -> set[tuple[str, int]]:
    return {(str(each["ip"]), each["port"]) for each in live_replicas(info) if "ip" in each}


def had_replicas_lately(info: Info) -> bool:
    """Redis keeps its backlog for an hour, by default, after its promotion or its last replica's leaving."""
    return info.get("repl_backlog_active") == 1


def has_only_its_memory(info: Info) -> bool:
    return info.get("aof_enabled") == 0 and not online_replicas(info)


def share_of_memory_used(info: Info) -> float:
    """Return the used part of `maxmemory`, or 0 if there is no known limit."""
    used = info.get("used_memory", 0) - info.get("mem_not_counted_for_evict", 0)
    return float(used / info["maxmemory"]) if info.get("maxmemory") else 0


def can_evict_the_stream(info: Info) -> bool:
    # The other policies evict only keys that expire, and ours never do.
    return str(info.get("maxmemory_policy")).startswith("allkeys") and info.get("maxmemory") != 0


class ServerClock:
    """Compares the time in each INFO with the time that has passed here."""

    def __init__(self) -> None:
        self.stepped_back = 0.0
        """The seconds of all steps back so far."""
        self._least_lead = -math.inf

    def read(self, info: Info, asked_at: float) -> None:
        """`asked_at` is from `monotonic`. Redis read its clock between then and now."""
        if "server_time_usec" in info:
            time = info["server_time_usec"] / 1e6
            if self._least_lead - (time - asked_at) >= _SMALLEST_STEP_SECONDS:
                self.stepped_back += self._least_lead - (time - asked_at)
            self._least_lead = time - monotonic()
