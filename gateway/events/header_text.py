"""Reads the text in an HTTP header's value, which is UTF-8 from most clients and Latin-1 from Node's.

A parsed value is the header's bytes decoded as UTF-8 with `surrogateescape`. Encoding it in the same way
gives those bytes back, but it may hold surrogates, which no other encoder takes.
"""

import re
from collections.abc import Mapping
from urllib.parse import quote, unquote

from gateway.events.attributes import FORBIDDEN_CHARACTER

# The binding encodes the space, the double quote, the percent sign, and all that is not printable ASCII.
NEVER_ENCODED = "".join(chr(code) for code in range(0x21, 0x7F) if chr(code) not in '"%')
_ESCAPE = re.compile("%[0-9a-fA-F]{2}")
_URI_HEADERS = ("ce-source", "ce-dataschema")
_URI = re.compile(r"(?:[!#$&-~]|%[0-9a-fA-F]{2})*")

as_line = ": ".join


def text_of(value: str) -> str:
    """Return the text of a parsed header value: its bytes read as UTF-8, or else all of them as Latin-1."""
    if value.isascii():
        return value
    raw = value.encode(errors="surrogateescape")
    try:
        return raw.decode()
    except UnicodeDecodeError:
        return raw.decode("latin-1")


def in_latin1(text: str) -> str:
    """Return the parsed value that has this text in Latin-1, or `text` if none would read back as it."""
    value = text.encode("latin-1", errors="replace").decode(errors="surrogateescape")
    return value if text_of(value) == text else text


def texts_of(headers: Mapping[str, str]) -> tuple[dict[str, str], list[str]]:
    """Return the text of each parsed value, and the names of the headers that are in Latin-1."""
    texts = {name: text_of(value) for name, value in headers.items()}
    return texts, [name for name, text in texts.items() if text != headers[name]]


def lines_of(headers: Mapping[str, str]) -> str:
    """Return parsed values as header lines. Each line has the line end before it, and none after it."""
    return "\r\n" + "\r\n".join(map(as_line, headers.items())) if headers else ""


def plain_attributes(attributes: Mapping[str, str]) -> dict[str, str]:
    """Return the text that each attribute of an event in binary mode stands for."""
    return {
        name: value if "%" not in value or name == "datacontenttype" else plain_text(f"ce-{name}", value)
        for name, value in attributes.items()
    }


def plain_text(header: str, value: str) -> str:
    """Return the text that the value of an HTTP header such as `ce-subject` stands for.

    Some SDKs percent-encode a header as the HTTP binding asks, and others do not. So a value counts as
    encoded only if an encoder would have written just that: `K%C3%B6ln` does, and `/a%2Fb` and `80%` do not.
    """
    if "%" not in value or not header.startswith("ce-"):
        return value
    decoded = unquote(value)
    # Hex digits in lower case are as clearly an escape.
    is_encoded = quote(decoded, safe=NEVER_ENCODED) == _ESCAPE.sub(lambda found: found[0].upper(), value)
    # In `/a%20b`, the escape belongs to the URI. An encoder would have written `/a%2520b`.
    is_valid = _URI.fullmatch(decoded) if header in _URI_HEADERS else not FORBIDDEN_CHARACTER.search(decoded)
    return decoded if is_encoded and is_valid else value
