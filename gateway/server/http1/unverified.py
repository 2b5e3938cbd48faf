"""The memory for signed bodies, from their first byte until their signature is verified.

Anyone can send such a body and then stall, and some real senders never retry a refusal. So a body that finds
no room stops older ones, as many as it takes, and is refused only if that does not help:

- Small bodies have a share of their own, and stop the oldest at once. A real one arrives in milliseconds, so
  only a flood can catch it.
- A large body first waits for the older ones to finish. The oldest may go past the share, or half-read bodies
  could wait for each other. Older ones are stopped when none has been verified for five seconds, or when too
  many are waiting.
"""

import asyncio
from collections.abc import Awaitable, Callable
from time import monotonic

from gateway.errors import Reason, Refusal
from gateway.server.admission.budget import Budget
from gateway.server.limits import KIB
from gateway.server.messages import Request

_SMALL_BYTES = 256 * KIB
_SMALL = "small signed bodies"
_LARGE = "large signed bodies"
# 25 MB takes this long at 5 MB a second. It leaves a waiting delivery half of GitHub's ten seconds.
_PATIENCE_SECONDS = 5
# GitHub and GitLab give up after ten.
_LONGEST_WAIT_SECONDS = 8
_POLL_SECONDS = 0.01
# Each waiting connection also holds input that is in no budget.
_MOST_WAITING = 64


class UnverifiedBodies:
    """Charges signed bodies to the budget. Each `hold` must end in `hand_over` or `release`."""

    def __init__(
        self,
        budget: Budget,
        largest_body: int,
        clock: Callable[[], float] = monotonic,
        sleep: Callable[[float], Awaitable[None]] = asyncio.sleep,
    ) -> None:
        self._clock = clock
        self._sleep = sleep
        self._budget = budget
        self._largest_body = largest_body
        self._small_share = max(budget.capacity // 16, _SMALL_BYTES)
        self._arriving: dict[str, dict[int, Request]] = {_SMALL: {}, _LARGE: {}}
        """The requests that may be stopped, oldest first."""
        self._large_verified_at = 0.0
        self._waiting = 0

    async def hold(self, request: Request, size: int) -> None:
        """Raise this request's charge to `size` bytes. Raises Refusal if no room can be made."""
        owner = _owner_of(request)
        arriving = self._arriving[owner]
        arriving[id(request)] = request
        if self._take(request, owner, size):
            return
        began = self._clock()
        while not self._take(request, owner, size):
            oldest = next(iter(arriving.values()))
            is_stuck = self._clock() > max(began, self._large_verified_at) + _PATIENCE_SECONDS
            if oldest is not request and (is_stuck or not self._may_wait(owner)):
                self.release(oldest)
                oldest.stream.protocol.stop()
            else:
                await self._wait_a_moment(owner, began)

    async def hand_over(self, request: Request, source: str) -> None:
        """Charge a verified body to its source instead. Raises Refusal if that has no room in time.

        Only a large body waits for that room.
        """
        owner = _owner_of(request)
        self._arriving[owner].pop(id(request), None)
        began = self._clock()
        if owner is _LARGE:
            self._large_verified_at = began
        while not self._budget.move(owner, source, request.held_bytes):
            await self._wait_a_moment(owner, began)

    def release(self, request: Request) -> None:
        owner = _owner_of(request)
        self._arriving[owner].pop(id(request), None)
        self._budget.give_back(owner, request.held_bytes)
        request.held_bytes = 0

    def _take(self, request: Request, owner: str, size: int) -> bool:
        share = self._budget.share
        if owner is _SMALL:
            share = min(share, self._small_share)
        elif next(iter(self._arriving[owner])) == id(request):
            share += self._largest_body
        if self._budget.take(owner, size - request.held_bytes, share):
            request.held_bytes = size
        return request.held_bytes == size

    def _may_wait(self, owner: str) -> bool:
        return owner is _LARGE and self._waiting < _MOST_WAITING

    async def _wait_a_moment(self, owner: str, began: float) -> None:
        if not self._may_wait(owner) or self._clock() > began + _LONGEST_WAIT_SECONDS:
            raise no_room()
        self._waiting += 1
        try:
            await self._sleep(_POLL_SECONDS)
        finally:
            self._waiting -= 1


def no_room() -> Refusal:
    detail = "The gateway holds all the bodies that it can. Send again later."
    return Refusal(Reason.OVERLOADED, detail, cause="this part of --body-budget is used up")


def _owner_of(request: Request) -> str:
    return _SMALL if request.length is not None and request.length <= _SMALL_BYTES else _LARGE
