"""`eventExtensionAttributes`: parts of a request as extensions, under TriggerMesh's names."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from typing import Literal
from urllib.parse import quote, unquote

from gateway.events.attributes import FORBIDDEN_CHARACTER
from gateway.events.errors import InvalidEvent
from gateway.events.header_text import text_of
from gateway.webhooks.secret_names import holds_a_secret_url, is_secret
from gateway.webhooks.webhook import Webhook

RequestPart = Literal["method", "path", "host", "queries", "headers"]

HEADER_PREFIX = "h"
_QUERY_PREFIX = "q"
_LONGEST_NAME = 20
# An envelope has up to 256 members, and the event must still fit with its other attributes.
_MOST_EXTENSIONS = 200
# These become other attributes.
_HEADERS_LEFT_OUT = ("host", "ce-id", "ce-subject")


def extensions_from(
    parts: Collection[str], webhook: Webhook, secret_headers: Collection[str]
) -> dict[str, str]:
    """Return the extensions for these parts of a request, with no credential among them.

    Of two names that become the same, the first keeps it. Raises InvalidEvent if there are too many.
    """
    path = unquote(webhook.path, errors="surrogateescape")
    whole = {"method": webhook.method, "path": path, "host": webhook.headers.get("host", "")}
    found = [(name, value) for name, value in whole.items() if name in parts]
    if "queries" in parts:
        found += _from_query(webhook.query)
    if "headers" in parts:
        found += _from_headers(webhook.headers, secret_headers)
    extensions: dict[str, str] = {}
    for name, value in found:
        extensions.setdefault(name, FORBIDDEN_CHARACTER.sub(lambda match: quote(match[0]), text_of(value)))
    if len(extensions) > _MOST_EXTENSIONS:
        raise InvalidEvent(
            f"The query and the headers would give over {_MOST_EXTENSIONS} attributes. Send data in the body."
        )
    return extensions


def _from_query(query: list[tuple[str, str]]) -> Iterator[tuple[str, str]]:
    values_by_name = defaultdict(list)
    for name, value in query:
        if not (is_secret(name) or holds_a_secret_url(value)):
            values_by_name[name].append(value)
    for name, values in values_by_name.items():
        for index, value in enumerate(values):
            yield _attribute_name(f"{_QUERY_PREFIX}{name}{index if len(values) > 1 else ''}"), value


def _from_headers(headers: Mapping[str, str], secret_headers: Collection[str]) -> Iterator[tuple[str, str]]:
    for name, value in headers.items():
        is_credential = name in secret_headers or is_secret(name) or holds_a_secret_url(value)
        if not (is_credential or name in _HEADERS_LEFT_OUT):
            yield _attribute_name(HEADER_PREFIX + name), value


def _attribute_name(text: str) -> str:
    name = re.sub("[^a-z0-9]", "", text.lower())[:_LONGEST_NAME]
    # TriggerMesh's name for the header `Ost`, which must not pose as the request's host.
    return "data0" if name == "host" else name
