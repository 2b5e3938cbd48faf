"""Asks Redis Sentinels where the primary is."""

import asyncio
from collections.abc import Sequence
from time import monotonic
from typing import Any, NamedTuple

from redis.exceptions import ConnectionError as RedisConnectionError
from redis.exceptions import RedisError

# Short, so that a Sentinel that hangs delays no connection for long.
_WAIT_FOR_THE_OTHERS_SECONDS = 0.2
_WAIT_FOR_THE_FIRST_SECONDS = 3
# Sentinels that can reach each other agree on a failover within two seconds.
_EPOCH_MEMORY_SECONDS = 5

Address = tuple[str, int]


class _Answer(NamedTuple):
    epoch: int
    """Grows with each failover."""
    address: Address


class Sentinels:
    """Asks all Sentinels at once, and believes those that know of the latest failover, or most of those.

    The client's own Sentinel class believes the first that responds, which may be cut off from the others.
    """

    def __init__(self, clients: Sequence[Any], master_name: str) -> None:
        self._clients = clients
        self._master_name = master_name
        self._latest: _Answer | None = None
        self._latest_heard_at = 0.0

    async def find_primary(self) -> Address:
        """Return the primary's address. Raises RedisError if no Sentinel names one."""
        answers: list[_Answer] = []
        problem = "no response in time"

        async def ask(client: Any, patience: asyncio.Timeout) -> None:
            nonlocal problem
            try:
                answers.append(await self._ask(client))
            except (RedisError, OSError) as error:
                problem = str(error).rpartition(" caused error: ")[2]
            except (AttributeError, LookupError, TypeError, ValueError):
                problem = "the response is not a Sentinel's"
            else:
                if len(answers) == 1 and not patience.expired():
                    patience.reschedule(asyncio.get_running_loop().time() + _WAIT_FOR_THE_OTHERS_SECONDS)

        try:
            async with asyncio.timeout(_WAIT_FOR_THE_FIRST_SECONDS) as patience:
                await asyncio.gather(*(ask(client, patience) for client in self._clients))
        except TimeoutError:
            pass
        if not answers:
            raise RedisConnectionError(f"no Sentinel names a primary for {self._master_name}: {problem}")
        return self._choose(answers).address

    async def close(self) -> None:
        for client in self._clients:
            await client.aclose()

    def _choose(self, answers: Sequence[_Answer]) -> _Answer:
        """Never go back to an earlier failover, unless the Sentinels have been set up anew."""
        best = max(answers, key=lambda each: (each.epoch, answers.count(each), each == self._latest))
        were_rebuilt = (
            len(answers) > len(self._clients) / 2
            and monotonic() - self._latest_heard_at > _EPOCH_MEMORY_SECONDS
        )
        if self._latest is None or best.epoch >= self._latest.epoch or were_rebuilt:
            self._latest = best
            self._latest_heard_at = monotonic()
        return self._latest

    async def _ask(self, client: Any) -> _Answer:
        pipeline = client.pipeline(transaction=False)
        # During a failover, only the second of these names the new primary already.
        pipeline.execute_command("SENTINEL", "MASTER", self._master_name)
        pipeline.execute_command("SENTINEL", "GET-MASTER-ADDR-BY-NAME", self._master_name)
        fields, (host, port) = await pipeline.execute()
        epoch = fields[fields.index(b"config-epoch") + 1]
        return _Answer(int(epoch), (host.decode(), int(port)))
