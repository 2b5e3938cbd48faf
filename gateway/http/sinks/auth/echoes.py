"""Finds out whether a sink's error repeats a credential, which a dead letter would then pass on to others."""

import base64
import re
from contextlib import suppress
from urllib.parse import parse_qsl

from gateway.http.sinks.connection import SinkResponse

# An error is kept only in part, and may escape punctuation. So the start of each run of letters and digits
# in a secret is looked for.
_TELLTALE = re.compile(rb"([0-9A-Za-z]{6,8})[0-9A-Za-z]*")


def may_repeat_a_credential(response: SinkResponse, header_value: str | None, query: str) -> bool:
    """Whether an error's body may hold a credential of its request, which had this header and this query.

    A query can hold a key under any name, so each of its values counts.
    """
    if header_value and response.status in (401, 403):
        return True
    telltales = [each for _, value in parse_qsl(query) for each in _TELLTALE.findall(value.encode())]
    for secret in _secrets_in(header_value) if header_value else ():
        telltales += _TELLTALE.findall(secret) or [secret]
    return any(each in response.body for each in telltales if each)


def _secrets_in(header_value: str) -> list[bytes]:
    secret = header_value.removeprefix("Bearer ")
    if header_value.startswith("Basic "):
        secret = header_value.removeprefix("Basic ")
        with suppress(ValueError):
            return [secret.encode(), base64.b64decode(secret).partition(b":")[2]]
    return [secret.encode()]
