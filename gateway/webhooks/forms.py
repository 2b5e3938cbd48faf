"""Reads bodies that are HTML forms, as GitHub, Slack and others send them."""

import re
from collections.abc import Iterator, Mapping
from urllib.parse import parse_qsl, unquote_to_bytes

import msgspec

from gateway.events import media_types

_FORM = "application/x-www-form-urlencoded"
_LARGEST_FORM_WITH_FIELDS = 64 * 1024
_STARTS_AS_JSON = re.compile(rb"(?:\xef\xbb\xbf)?\s*[{\[]")
_PAYLOAD = b"payload="
# A piece ends before a %, so that no escape is cut in two.
_PIECE = re.compile(rb"(?s).{1,16384}[^%]*")


def is_form(headers: Mapping[str, str], body: bytes) -> bool:
    """Whether the body is a form.

    The content type alone does not decide. `curl -d` gives it to JSON too. And no signature covers it, so
    with another content type, text inside a signed JSON body could pose as a form's field.
    """
    return media_types.essence(headers.get("content-type", "")) == _FORM and not _STARTS_AS_JSON.match(body)


def payload_in(form: bytes) -> Iterator[bytes] | None:
    """Return the field `payload` in decoded pieces, or None if the form has no such field.

    Decoding 25 MB at once would take a second, and twenty times that much memory.
    """
    start = 0 if form.startswith(_PAYLOAD) else form.find(b"&" + _PAYLOAD) + 1
    if not form.startswith(_PAYLOAD, start):
        return None
    end = form.find(b"&", start)
    pieces = _PIECE.finditer(form, start + len(_PAYLOAD), len(form) if end == -1 else end)
    return (unquote_to_bytes(piece[0].replace(b"+", b" ")) for piece in pieces)


def fields_as_json(form: bytes) -> bytes:
    """Return a small form as a JSON object, so that JSON Pointers can lead to its fields."""
    text = form.decode(errors="replace") if len(form) <= _LARGEST_FORM_WITH_FIELDS else ""
    return msgspec.json.encode(dict(parse_qsl(text)))
