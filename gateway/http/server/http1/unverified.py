"""The memory for signed bodies while they arrive, when their signature cannot be verified yet.

Anyone can send such a body and then stall, and some real senders never retry a refusal. So these bodies have
accounts of their own, and one that finds no room makes others give way:

- A small body stops the oldest small ones at once. A real one arrives in milliseconds, so only a flood can
  catch it.
- A large body waits, and meanwhile those that have stalled are stopped. A body within its source's share is
  stopped only for another of that source.
"""

import asyncio
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

from gateway.bounds.budget import Account, Budget, Claim
from gateway.bounds.clock import SYSTEM_CLOCK, Clock, Timer
from gateway.errors import Reason, Refusal
from gateway.http.server.messages import Request
from gateway.values.quantities import KIB, MIB

_SMALL_BYTES = 256 * KIB
# A body has stalled once a MiB takes it longer than this. GitHub's largest needs five times that pace.
_SECONDS_FOR_A_MIB = 2
# GitHub and GitLab give up after ten.
_LONGEST_WAIT_SECONDS = 8
# Each waiting connection also holds input that is in no budget.
_MOST_WAITING = 64


@dataclass(eq=False)
class _Arriving:
    request: Request
    claim: Claim
    stall_timer: Timer | None = None
    has_stalled: bool = False


class UnverifiedBodies:
    """Finds room for signed bodies. Each `begin` needs an `end`, after which the body is never stopped."""

    def __init__(self, small: Budget, large: Budget, clock: Clock = SYSTEM_CLOCK) -> None:
        self._small_account = Account(small)
        self._large_budget = large
        self._clock = clock
        # By the request's id, oldest first. A large body is in one of the last two.
        self._small: dict[int, _Arriving] = {}
        self._reading: dict[int, _Arriving] = {}
        self._waiting: dict[int, _Arriving] = {}

    def begin(self, request: Request, source: str) -> Claim:
        """Return the claim for this request's body."""
        if is_small(request):
            body = self._small[id(request)] = _Arriving(request, Claim(self._small_account))
        else:
            account = self._large_budget.account_of((source, "unverified"))
            body = self._reading[id(request)] = _Arriving(request, Claim(account))
            self._expect_the_next_mib(body)
        return body.claim

    def end(self, request: Request) -> None:
        for bodies in (self._small, self._reading, self._waiting):
            if (body := bodies.pop(id(request), None)) and body.stall_timer:
                body.stall_timer.cancel()

    async def grow(self, request: Request, size: int) -> None:
        """Add to this request's claim. Raises Refusal if no room can be made."""
        if body := self._small.get(id(request)):
            while not body.claim.try_to_grow(size):
                oldest = next(each for each in self._small.values() if each is not body)
                self._stop(oldest)
            return
        body = self._reading[id(request)]
        account = body.claim.account
        whole_mibs, was_over_its_share = body.claim.size // MIB, account.is_over_its_share
        has_room = body.claim.try_to_grow(size)
        if not has_room:
            await self._wait_for_room(body, size)
        if not has_room or body.claim.size // MIB > whole_mibs:
            self._expect_the_next_mib(body)
        if account.is_over_its_share and not was_over_its_share:
            # Not at once: a body can be stopped only while its task is suspended, and this one is running.
            asyncio.get_running_loop().call_soon(self._stop_stalled, self._reading.values())

    async def _wait_for_room(self, body: _Arriving, size: int) -> None:
        if len(self._waiting) >= _MOST_WAITING:
            crowds = Counter(each.claim.account for each in self._waiting.values())
            self._stop(max(self._waiting.values(), key=lambda each: crowds[each.claim.account]))
        key = id(body.request)
        self._waiting[key] = self._reading.pop(key)
        self._stop_stalled(self._reading.values())
        try:
            async with self._clock.timeout(_LONGEST_WAIT_SECONDS):
                await body.claim.grow(size)
        except TimeoutError:
            raise no_room() from None
        self._reading[key] = self._waiting.pop(key)

    def _expect_the_next_mib(self, body: _Arriving) -> None:
        if body.stall_timer:
            body.stall_timer.cancel()
        body.has_stalled = False
        body.stall_timer = self._clock.call_later(_SECONDS_FOR_A_MIB, partial(self._note_stall, body))

    def _note_stall(self, body: _Arriving) -> None:
        # One that waits for room is not to blame, and gets its time anew.
        if id(body.request) in self._reading:
            body.has_stalled = True
            self._stop_stalled([body])

    def _stop_stalled(self, bodies: Iterable[_Arriving]) -> None:
        """Stop those that have stalled, and whose room a waiting one may have."""
        if in_need := {each.claim.account for each in self._waiting.values()}:
            for body in list(bodies):
                account = body.claim.account
                if body.has_stalled and (account in in_need or account.is_over_its_share):
                    self._stop(body)

    def _stop(self, body: _Arriving) -> None:
        self.end(body.request)
        body.claim.release()
        body.request.stream.protocol.stop()


def is_small(request: Request) -> bool:
    return request.length is not None and request.length <= _SMALL_BYTES


def no_room() -> Refusal:
    detail = "The gateway holds all the bodies that it can. Send again later."
    return Refusal(Reason.OVERLOADED, detail, cause="this source's part of --body-budget is used up")
