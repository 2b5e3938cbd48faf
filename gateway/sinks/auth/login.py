"""Sends a request with a sink's credentials, and keeps them out of the sink's error."""

import base64
import time
from collections.abc import Awaitable, Callable

from gateway.errors import Reason
from gateway.plan.model import SinkLogin
from gateway.sinks.auth.oauth2 import OAuth2Tokens
from gateway.sinks.auth.signing import in_structured_mode, signature_headers
from gateway.sinks.connection import SinkResponse
from gateway.sinks.errors import NoResponse

Post = Callable[[dict[str, str], bytes], Awaitable[SinkResponse]]

# An error is kept only in part, which may end inside a credential. So its start is looked for.
_START_OF_A_SECRET = 8


class Login:
    """One sink's credentials under one Plan. `tokens` is given if they use OAuth2."""

    def __init__(
        self, plan: SinkLogin, tokens: OAuth2Tokens | None, clock: Callable[[], float] = time.time
    ) -> None:
        self._plan = plan
        self._tokens = tokens
        self._clock = clock

    async def exchange(self, headers: dict[str, str], body: bytes, post: Post) -> SinkResponse:
        """Post the request with the credentials. After a 401, try once more with a new access token.

        Raises NoResponse. If the credentials cannot be had, nothing is sent.
        """
        plan = self._plan
        if plan.expires is not None and self._clock() >= plan.expires:
            cause = f"the token of {plan.name} has expired, because the controller has not renewed it"
            raise NoResponse(Reason.CREDENTIAL_UNAVAILABLE, cause)
        if plan.signing_key:
            headers, body = in_structured_mode(headers, body)
        if self._tokens is None:
            return await self._post_with(plan.value, headers, body, post)
        grant = await self._tokens.current()
        response = await self._post_with(f"Bearer {grant.token}", headers, body, post)
        if response.status == 401:
            renewed = await self._tokens.instead_of(grant)
            response = await self._post_with(f"Bearer {renewed.token}", headers, body, post)
        return response

    async def _post_with(
        self, value: str | None, headers: dict[str, str], body: bytes, post: Post
    ) -> SinkResponse:
        plan = self._plan
        if plan.signing_key:
            headers = headers | signature_headers(plan.signing_key, body, self._clock())
        response = await post(headers | {plan.header: value} if value else headers, body)
        if response.status >= 300 and _may_repeat_a_credential(response, value or ""):
            # The body would go into a dead letter, where others could read it.
            response.body = bytearray()
        return response


def _may_repeat_a_credential(response: SinkResponse, value: str) -> bool:
    scheme, _, secret = value.rpartition(" ")
    secrets = [secret.encode()]
    if scheme == "Basic":
        secrets.append(base64.b64decode(secret).partition(b":")[2])
    is_about_credentials = response.status in (401, 403)
    return is_about_credentials or any(
        each and each[:_START_OF_A_SECRET] in response.body for each in secrets
    )
