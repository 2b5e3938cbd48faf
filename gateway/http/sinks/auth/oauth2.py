"""Keeps an OAuth2 access token ready for the requests to a sink."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable

from gateway.errors import Reason
from gateway.http.sinks.auth.token_requests import Grant
from gateway.http.sinks.errors import FetchFailed, NoResponse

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
        sleep: Callable[[float], Awaitable[None]] = asyncio.sleep,
    ) -> None:
        """Start with no token. `issuer` names the token URL in messages."""
        self._fetch = fetch
        self._issuer = issuer
        self._max_waiting = max_waiting
        self._waiting = 0
        self._clock = clock
        self._sleep = sleep
        self._grant = Grant("", 0)
        self._renew_at = self._expires = self._paused_until = self._next_forced_at = -math.inf
        self._failure = ""
        self._fetching: asyncio.Task[None] | None = None

    async def current(self) -> Grant:
        """Return a token that has not expired. Raises NoResponse."""
        now = self._clock()
        if now >= self._renew_at:
            self._start_fetch(after_seconds=0)
        return self._grant if now < self._expires else await self._fetched()

    async def instead_of(self, refused: Grant) -> Grant:
        """Return a token in place of one that the sink has refused. Raises NoResponse.

        A sink that refuses every token must not cost a fetch for each event, so such fetches are a second
        apart. Other requests keep the old token meanwhile, since the 401 may have been about one event.
        """
        if refused is not self._grant:
            return await self.current()
        if not self._fetching:
            now = self._clock()
            starts_at = max(now, self._next_forced_at)
            if self._start_fetch(after_seconds=starts_at - now):
                self._next_forced_at = starts_at + _PAUSE_SECONDS
        return await self._fetched()

    def close(self) -> None:
        """End a renewal that nobody waits for. Requests in flight still get their token."""
        if self._fetching and not self._waiting:
            self._fetching.cancel()
            self._fetching = None

    def _start_fetch(self, after_seconds: float) -> bool:
        """Start a fetch, unless one is running or the last has just failed. Return whether it started."""
        if self._fetching or self._clock() < self._paused_until:
            return False
        self._fetching = asyncio.create_task(self._renew(after_seconds), name="fetch an access token")
        return True

    async def _fetched(self) -> Grant:
        """Return the result of the running fetch, or else of the last one. Raises NoResponse."""
        if self._fetching:
            # A stalled issuer keeps its producers' connections busy, so it gets only a share of them.
            if self._waiting >= self._max_waiting:
                raise NoResponse(Reason.OVERLOADED, f"too many requests wait for a token from {self._issuer}")
            self._waiting += 1
            try:
                await asyncio.shield(self._fetching)
            finally:
                self._waiting -= 1
        if self._failure:
            raise NoResponse(Reason.CREDENTIAL_UNAVAILABLE, f"no token from {self._issuer}: {self._failure}")
        return self._grant

    async def _renew(self, after_seconds: float) -> None:
        try:
            if after_seconds:
                await self._sleep(after_seconds)
            asked_at = self._clock()
            self._grant = await self._fetch()
        except FetchFailed as error:
            self._failure = str(error)
            self._paused_until = self._clock() + _PAUSE_SECONDS
        else:
            self._failure = ""
            self._renew_at = asked_at + self._grant.seconds * _RENEWED_AFTER
            self._expires = asked_at + self._grant.seconds * _SENT_UNTIL
        finally:
            if self._fetching is asyncio.current_task():
                self._fetching = None
