"""Keeps an OAuth2 access token ready for the requests to a sink."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable

from gateway.errors import Reason
from gateway.sinks.auth.token_requests import Grant
from gateway.sinks.errors import FetchFailed, NoResponse

# The parts of a token's lifetime after which it is renewed, and after which it is no longer sent.
_RENEWED_AFTER = 0.5
_SENT_UNTIL = 0.9
_PAUSE_SECONDS = 1


class OAuth2Tokens:
    """Hands out one client's current token.

    Only one fetch runs at a time, and all requests that need its token wait for it. A token that is half
    used is renewed in the background, so an issuer's short outage holds nothing up. After a failure the
    issuer is left alone for a second, and requests with no token fail at once.
    """

    def __init__(
        self,
        fetch: Callable[[], Awaitable[Grant]],
        issuer: str,
        max_waiting: int,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        """`issuer` names the token URL in messages."""
        self._fetch = fetch
        self._issuer = issuer
        self._places_to_wait = max_waiting
        self._clock = clock
        self._grant = Grant("", 0)
        self._renew_at = self._expires = self._paused_until = self._refused_at = -math.inf
        self._failure = ""
        self._fetching: asyncio.Task[None] | None = None

    async def current(self) -> Grant:
        """Return a token that has not expired. Raises NoResponse."""
        now = self._clock()
        if now >= self._renew_at and now >= self._paused_until and not self._fetching:
            self._fetching = asyncio.create_task(self._renew(), name="fetch an access token")
        if now < self._expires:
            return self._grant
        if self._fetching:
            await self._wait_for(self._fetching)
        if self._failure:
            raise NoResponse(Reason.SINK_UNREACHABLE, f"no token from {self._issuer}: {self._failure}")
        return self._grant

    async def instead_of(self, refused: Grant) -> Grant:
        """Return a token in place of one that the sink has refused. Raises NoResponse.

        A sink that refuses every token must not cost a fetch for each event. So within a second of the last
        such renewal, the refused token itself is returned.
        """
        now = self._clock()
        if refused is self._grant and now >= self._refused_at + _PAUSE_SECONDS:
            self._refused_at = now
            self._renew_at = self._expires = -math.inf
        return await self.current()

    async def _wait_for(self, fetching: asyncio.Task[None]) -> None:
        # A stalled issuer keeps its producers' connections busy, so it gets only a share of them.
        if not self._places_to_wait:
            raise NoResponse(Reason.OVERLOADED, f"too many requests wait for a token from {self._issuer}")
        self._places_to_wait -= 1
        try:
            await asyncio.shield(fetching)
        finally:
            self._places_to_wait += 1

    async def _renew(self) -> None:
        asked_at = self._clock()
        try:
            self._grant = await self._fetch()
        except FetchFailed as error:
            self._failure = str(error)
            self._paused_until = self._clock() + _PAUSE_SECONDS
        else:
            self._failure = ""
            self._renew_at = asked_at + self._grant.seconds * _RENEWED_AFTER
            self._expires = asked_at + self._grant.seconds * _SENT_UNTIL
        finally:
            self._fetching = None
