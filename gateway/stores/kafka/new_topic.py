"""Chooses the settings of a new topic where the operator has not. Kafka's own defaults can lose events."""

from collections.abc import Mapping
from typing import NamedTuple

_SAFE_REPLICAS = 3
# With three replicas, an acknowledged event is then on two servers, and one server can still be away.
_SAFE_REPLICAS_IN_SYNC = 2


class TopicSpec(NamedTuple):
    partitions: int
    replicas: int
    """Like `partitions`, -1 for Kafka's default."""
    settings: Mapping[str, str]

    def with_safe_defaults(self, servers: int, of_the_cluster: Mapping[str, str]) -> "TopicSpec":
        """Fill in what is left open. `of_the_cluster` has a server's settings, if the user may read them."""
        replicas = self.replicas
        usual_replicas = int(of_the_cluster.get("default.replication.factor", 1))
        if replicas < 0 and min(servers, _SAFE_REPLICAS) > usual_replicas:
            replicas = min(servers, _SAFE_REPLICAS)
        # Retention goes by the records' times, so a gateway whose clock is behind must not set them.
        settings = {"message.timestamp.type": "LogAppendTime"}
        has_enough = (replicas if replicas > 0 else usual_replicas) >= _SAFE_REPLICAS
        if has_enough and int(of_the_cluster.get("min.insync.replicas", 1)) < _SAFE_REPLICAS_IN_SYNC:
            settings["min.insync.replicas"] = str(_SAFE_REPLICAS_IN_SYNC)
        if "compact" in of_the_cluster.get("log.cleanup.policy", ""):
            settings["cleanup.policy"] = "delete"
        if of_the_cluster.get("unclean.leader.election.enable") == "true":
            settings["unclean.leader.election.enable"] = "false"
        return TopicSpec(self.partitions, replicas, {**settings, **self.settings})
