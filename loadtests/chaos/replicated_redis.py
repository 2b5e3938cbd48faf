"""The run's Redis: a primary and a replica behind a Sentinel, and the ways to break them."""

import signal
import time
from contextlib import ExitStack
from pathlib import Path

from tests.rigs.redis_failover import MASTER_NAME, RedisPair, Sentinel

# Long enough that a short freeze or a restart normally causes no failover.
_DOWN_AFTER_SECONDS = 2.5
# Longer than the gateway waits for a missing replica, so staying with the old primary would lose events.
_TWO_PRIMARIES_SECONDS = 5
# The gateway counts the replicas twice a second.
_GATEWAY_NOTICES_SECONDS = 1


class ReplicatedRedis(ExitStack):
    """Each fault returns only when the pair is whole again.

    Without the replica, the gateway accepts events that only the primary has. A second fault could lose them.
    """

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self._pair = self.enter_context(RedisPair(folder, "--appendonly", "yes", "--appendfsync", "always"))
        self._sentinel = self.enter_context(Sentinel(folder, self._pair, _DOWN_AFTER_SECONDS))
        self.config = {
            "redis.sentinel-addresses": f"127.0.0.1:{self._sentinel.port}",
            "redis.sentinel-master": MASTER_NAME,
            "redis.processing-timeout": "3s",
        }

    def start(self) -> None:
        self._pair.start_both()
        self._sentinel.start()
        self._pair.wait_until_either_may_die()

    def wait_until_it_can_fail_over(self) -> None:
        """Wait until Sentinel knows that the replica is back, which may take it 10 s."""
        self._sentinel.wait_for_the_replica()

    def kill_and_restart(self) -> None:
        self._kill_the_primary()
        self._pair.start(self._pair.ports[0])
        self._wait_until_whole()

    def freeze(self, seconds: float) -> None:
        self._pair.primary.send_signal(signal.SIGSTOP)
        time.sleep(seconds)
        self._pair.primary.send_signal(signal.SIGCONT)
        self._wait_until_whole()

    def kill_and_fail_over(self) -> None:
        self._kill_the_primary()
        self._sentinel.wait_for_the_failover()
        self._pair.start(self._pair.ports[1])
        self._wait_until_whole()

    def fail_over_as_planned(self) -> None:
        """Order a failover. The old primary takes writes for a while longer, which its demotion discards."""
        self._sentinel.order_a_failover()
        self._sentinel.wait_for_the_failover()
        time.sleep(_TWO_PRIMARIES_SECONDS)
        # Sentinel would do the same, but only after 10 s.
        self._pair.demote_the_old_primary()
        self._wait_until_whole()

    def _kill_the_primary(self) -> None:
        self._pair.primary.kill()
        self._pair.primary.wait(60)

    def _wait_until_whole(self) -> None:
        # On a busy machine, Sentinel may also fail over during a freeze or a restart.
        self._sentinel.wait_until_settled()
        self._pair.wait_for_the_replica()
        time.sleep(_GATEWAY_NOTICES_SECONDS)
        self._pair.wait_until_either_may_die()
