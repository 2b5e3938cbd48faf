"""Reads new entries from a store, within the memory budget."""

import asyncio
from collections.abc import Awaitable, Callable

from gateway.broker.stores.errors import StoreError
from gateway.broker.stores.store import NextEntryTooLarge
from gateway.budget import Account, Budget, Claim

READ_BYTES = 512 * 1024
PAUSE_AFTER_FAILURE_SECONDS = 0.25
_READS_AT_ONCE = 2


class Reads:
    """Lets a broker make two small reads at once. A larger one also needs room in the process's budget."""

    def __init__(self, large_reads: Budget) -> None:
        self._slots = asyncio.Semaphore(_READS_AT_ONCE)
        self._large_reads = Account(large_reads)

    async def run(self, read_and_hand_out: Callable[[int], Awaitable[None]]) -> None:
        """Call the function with the bytes that it may read, and with more if one entry needs that."""
        try:
            async with self._slots:
                size = READ_BYTES
                while True:
                    try:
                        with Claim(self._large_reads) as room:
                            if size > READ_BYTES:
                                await room.grow(size)
                            return await read_and_hand_out(size)
                    except NextEntryTooLarge as error:
                        size = max(error.size, size + READ_BYTES)
        except StoreError:
            # The monitor reports a store that is down.
            await asyncio.sleep(PAUSE_AFTER_FAILURE_SECONDS)
