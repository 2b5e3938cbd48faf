"""Keeps each turn of the event loop short while clients pile up work."""

import asyncio


class LoopPacer:
    """Lets a few waiting tasks continue in each turn of the event loop, in order of arrival.

    An ordinary request needs several turns, and one turn accepts only a few connections, so long turns slow
    everyone down. Work that clients can pile up, such as refusals, therefore waits here. It still gets all
    the time that is spare.
    """

    def __init__(self, each_turn: int) -> None:
        self._places = asyncio.Semaphore(each_turn)

    async def wait(self) -> None:
        async with self._places:
            await asyncio.sleep(0)
