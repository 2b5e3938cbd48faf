"""Checks slow password hashes in a thread, off the event loop."""

import asyncio
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from weakref import WeakValueDictionary

from gateway.bounds.bounded_dict import BoundedDict
from gateway.bounds.budget import Budget
from gateway.errors import Reason, Refusal

Check = Callable[[], str | None]

_QUEUE_LENGTH = 256
_MAX_WAIT_SECONDS = 10


class HashPool:
    """Queues slow password checks for one thread, and caches their results.

    Each credential is hashed once. Sources take turns, and so do the clients of a source, so a flood of
    guesses cannot keep others from logging in.
    """

    def __init__(self) -> None:
        self.queue = Budget(_QUEUE_LENGTH, smallest_share=2)
        # One thread: a flood of guesses then costs at most one core, and one argon2 buffer.
        self._executor = ThreadPoolExecutor(1, thread_name_prefix="hash")
        self._running: dict[bytes, asyncio.Task[None]] = {}
        self._queued_by_client: Counter[tuple[str, str]] = Counter()
        self._turns: WeakValueDictionary[object, asyncio.Lock] = WeakValueDictionary()
        # Two caches, so that wrong passwords cannot push out right ones.
        self._right: BoundedDict[bytes, str] = BoundedDict(10_000)
        self._wrong: BoundedDict[bytes, None] = BoundedDict(10_000)

    async def check(self, credential: bytes, check: Check, source: str, client: str) -> str | None:
        """Return the result of `check`, cached under the digest `credential`. Raises Refusal if too busy."""
        if not (self._is_decided(credential) or credential in self._running):
            # One client never takes all that its source can have, so others can still log in.
            places = self.queue.account_of(source)
            has_room = self._queued_by_client[source, client] < (places.used + places.room) * 3 // 4
            if not (has_room and places.try_to_take(1)):
                raise _busy()
            self._queued_by_client[source, client] += 1
            self._running[credential] = asyncio.create_task(self._run(credential, check, source, client))
        if credential in self._running:
            await asyncio.shield(self._running[credential])
        if not self._is_decided(credential):
            raise _busy()
        return self._right.get(credential)

    def close(self) -> None:
        for task in self._running.values():
            task.cancel()
        self._executor.shutdown(wait=False, cancel_futures=True)

    def _is_decided(self, credential: bytes) -> bool:
        return credential in self._right or credential in self._wrong

    async def _run(self, credential: bytes, check: Check, source: str, client: str) -> None:
        # The locks are first come, first served, so clients take turns in a source, and sources in the pool.
        clients_turn = self._turns.setdefault((source, client), asyncio.Lock())
        sources_turn = self._turns.setdefault(source, asyncio.Lock())
        try:
            async with asyncio.timeout(_MAX_WAIT_SECONDS), clients_turn, sources_turn:
                verifier = await asyncio.get_running_loop().run_in_executor(self._executor, check)
        except TimeoutError:
            return
        finally:
            del self._running[credential]
            self.queue.account_of(source).give_back(1)
            self._queued_by_client -= Counter([(source, client)])
        if verifier is None:
            self._wrong.put(credential, None)
        else:
            self._right.put(credential, verifier)


def _busy() -> Refusal:
    return Refusal(Reason.OVERLOADED, "Too many passwords are waiting to be checked. Send again later.")
