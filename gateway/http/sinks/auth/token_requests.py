"""Asks an OAuth2 issuer for an access token, with client credentials (RFC 6749, section 4.4)."""

import re
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import quote_plus, urlencode

import msgspec

from gateway.http.sinks.connection import SinkResponse
from gateway.http.sinks.errors import FetchFailed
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
