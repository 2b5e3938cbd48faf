"""OAuth2 access tokens for the requests to a sink, by client credentials (RFC 6749, section 4.4).

`TokenRequests` asks the issuer for a token, and `OAuth2Tokens` decides when to ask.
"""

import asyncio
import math
import re
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import quote_plus, urlencode

import msgspec

from gateway.errors import Reason
from gateway.http.sinks.errors import FetchFailed, NoResponse
from gateway.http.sinks.sink import SinkResponse
from gateway.plan.model import Endpoint, OAuth2Client
from gateway.values.urls import basic_credentials

PostForm = Callable[[Endpoint, dict[str, str], bytes], Awaitable[SinkResponse]]
"""Posts headers and a body to a URL. It raises FetchFailed if there is no response in time."""

_FORM_HEADERS = {"content-type": "application/x-www-form-urlencoded", "accept": "application/json"}
_TOKEN = re.compile("[!-~]{1,16384}")
# A token with no stated lifetime, or a longer one, is renewed after this long.
_LONGEST_SECONDS = 3600
# Only these are repeated in a message, since an issuer's own text may quote the secret.
_STANDARD_ERRORS = (
    "invalid_client",
    "invalid_grant",
    "invalid_request",
    "invalid_scope",
    "unauthorized_client",
    "unsupported_grant_type",
)
# The parts of a token's lifetime after which it is renewed, and after which it is no longer sent.
_RENEWED_AFTER = 0.5
_SENT_UNTIL = 0.9
_PAUSE_SECONDS = 1


class Grant(NamedTuple):
    token: str
    seconds: float


class _Granted(msgspec.Struct):
    access_token: str
    expires_in: float | str | None = None
    """Some issuers write it as a string."""


class _Denied(msgspec.Struct):
    error: str


class TokenRequests:
    """Fetches one client's tokens.

    Some issuers want the id and the secret as Basic credentials, and others in the form. Basic is tried
    first, and then the way that last worked.
    """

    def __init__(self, client: OAuth2Client, post_form: PostForm) -> None:
        self._client = client
        self._post_form = post_form
        self._uses_basic = True

    async def fetch(self) -> Grant:
        """Return a new token. Raises FetchFailed."""
        response = await self._ask(self._uses_basic)
        if response.status in (400, 401, 403):
            other = await self._ask(not self._uses_basic)
            if other.status == 200:
                self._uses_basic = not self._uses_basic
            # An issuer that finds no client in one form says more about the other.
            if other.status == 200 or (_error_in(response) == "invalid_client" and _error_in(other)):
                response = other
        if response.status != 200:
            raise FetchFailed(f"it answered {response.status} {_error_in(response)}".rstrip())
        return _grant_in(response)

    async def _ask(self, as_basic: bool) -> SinkResponse:
        client = self._client
        headers = dict(_FORM_HEADERS)
        fields: list[tuple[str, str | bytes]] = [("grant_type", "client_credentials"), *client.parameters]
        if as_basic:
            login = f"{quote_plus(client.client_id)}:{quote_plus(client.client_secret)}"
            headers["authorization"] = basic_credentials(login.encode())
        else:
            fields += [("client_id", client.client_id), ("client_secret", client.client_secret)]
        return await self._post_form(client.token_endpoint, headers, urlencode(fields).encode())


def _grant_in(response: SinkResponse) -> Grant:
    if not response.is_whole:
        raise FetchFailed("its response is too large, or broke off")
    with suppress(msgspec.DecodeError, RecursionError, ValueError):
        granted = msgspec.json.decode(response.body, type=_Granted)
        if _TOKEN.fullmatch(granted.access_token):
            seconds = float(granted.expires_in or 0)
            return Grant(
                granted.access_token, seconds if 0 < seconds < _LONGEST_SECONDS else _LONGEST_SECONDS
            )
    raise FetchFailed("its response is no JSON object with an access_token in ASCII")


def _error_in(response: SinkResponse) -> str:
    with suppress(msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        error = msgspec.json.decode(response.body, type=_Denied).error
        return error if error in _STANDARD_ERRORS else ""
    return ""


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
