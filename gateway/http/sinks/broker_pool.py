"""The edge's connections to the broker pods, which hold a request while one pod replaces another."""

import asyncio
from contextlib import suppress
from time import monotonic

from gateway.errors import Reason
from gateway.http.sinks.connection import Room, SinkResponse
from gateway.http.sinks.errors import NoResponse
from gateway.http.sinks.pool import Pool

# A Service with no endpoints may drop a connection in silence, and only a new one finds the next pod.
CONNECT_SECONDS = 1
# GitHub gives up after ten, and never sends again.
_HOLD_SECONDS = 8
_PROBE_SECONDS = 0.1


class BrokerPool(Pool):
    """Sends a request again once the broker takes connections. However many wait, one task tries.

    That includes a request whose connection broke, so the broker may get its event twice.
    """

    _probe: asyncio.Task[None] | None = None

    async def post(
        self, head: bytes, body: bytes, timeout: float, keep: int, room: Room | None = None
    ) -> SinkResponse:
        give_up_at = monotonic() + min(_HOLD_SECONDS, timeout)
        while True:
            if self._probe:
                await asyncio.wait([self._probe], timeout=give_up_at - monotonic())
                if monotonic() >= give_up_at:
                    raise NoResponse(Reason.SINK_UNREACHABLE, f"{self.authority}: no broker pod answers")
            try:
                return await super().post(head, body, timeout, keep, room)
            except NoResponse as error:
                if error.reason is not Reason.SINK_UNREACHABLE or monotonic() >= give_up_at:
                    raise
            self._probe = self._probe or asyncio.create_task(self._wait_for_a_pod(), name="find a broker pod")

    async def _wait_for_a_pod(self) -> None:
        give_up_at = monotonic() + _HOLD_SECONDS
        while monotonic() < give_up_at:
            await asyncio.sleep(_PROBE_SECONDS)
            with suppress(OSError):
                self._keep_or_close(await self._connect(give_up_at))
                break
        self._probe = None
