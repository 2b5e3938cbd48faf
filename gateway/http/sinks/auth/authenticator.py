"""Sends a request with a sink's credentials, and keeps them out of the sink's error."""

import time
from collections.abc import Awaitable, Callable

from gateway.errors import Reason
from gateway.http.sinks.auth.echoes import may_repeat_a_credential
from gateway.http.sinks.auth.oauth2 import OAuth2Tokens
from gateway.http.sinks.auth.signing import in_structured_mode, signature_headers
from gateway.http.sinks.connection import SinkResponse
from gateway.http.sinks.errors import NoResponse
from gateway.plan.model import SinkLogin

Post = Callable[[dict[str, str], bytes], Awaitable[SinkResponse]]


class SinkAuthenticator:
    """One sink's credentials under one Plan. `tokens` is for OAuth2, and `query` is the URL's."""

    def __init__(
        self,
        login: SinkLogin,
        tokens: OAuth2Tokens | None,
        query: str = "",
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._login = login
        self._tokens = tokens
        self._query = query
        self._clock = clock

    async def exchange(self, headers: dict[str, str], body: bytes, post: Post) -> SinkResponse:
        """Post the request with the credentials. After a 401, try once more with a new access token.

        Raises NoResponse. If the credentials cannot be had, nothing is sent.
        """
        login = self._login
        if login.expires is not None and self._clock() >= login.expires:
            cause = f"the token of {login.name} has expired, because the controller has not renewed it"
            raise NoResponse(Reason.CREDENTIAL_UNAVAILABLE, cause)
        if login.signing_key:
            headers, body = in_structured_mode(headers, body)
        if self._tokens is None:
            return await self._post_with(login.value, headers, body, post)
        grant = await self._tokens.current()
        response = await self._post_with(f"Bearer {grant.token}", headers, body, post)
        if response.status == 401:
            renewed = await self._tokens.instead_of(grant)
            response = await self._post_with(f"Bearer {renewed.token}", headers, body, post)
        return response

    async def _post_with(
        self, value: str | None, headers: dict[str, str], body: bytes, post: Post
    ) -> SinkResponse:
        login = self._login
        if login.signing_key:
            headers = headers | signature_headers(login.signing_key, body, self._clock())
        response = await post(headers | {login.header: value} if value else headers, body)
        if response.status >= 300 and may_repeat_a_credential(response, value, self._query):
            response.body = bytearray()
        return response
