"""The user's own Kafka cluster, which the run can stop and start only with the user's commands."""

import subprocess
from collections.abc import Sequence

_LONGEST_COMMAND_SECONDS = 180


class RealCluster:
    def __init__(self, servers: str, stop_and_start: Sequence[str] | None) -> None:
        self.config = {
            "bootstrap.servers": servers,
            "default.topic.partitions": "6",
            # Kafka's default of 1 MiB would refuse the large events.
            "default.topic.config.max.message.bytes": str(4 * 2**20),
        }
        self.can_be_stopped = stop_and_start is not None
        self._stop, self._start = stop_and_start or ("", "")
        self._is_stopped = False

    def set_up(self, up: bool) -> None:
        """Run the user's command to start or to stop the cluster. Raises an error if the command fails."""
        self._is_stopped = not up
        command = ["sh", "-c", self._start if up else self._stop]
        subprocess.run(command, stdin=subprocess.DEVNULL, check=True, timeout=_LONGEST_COMMAND_SECONDS)

    def close(self) -> None:
        """Start the cluster again if the run ends during a fault."""
        if self._is_stopped:
            self.set_up(True)
