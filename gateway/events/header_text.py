"""Reads the text in an HTTP header's value, which is UTF-8 from most clients and Latin-1 from Node's.

A parsed value is the header's bytes decoded as UTF-8 with `surrogateescape`. Encoding it in the same way
gives those bytes back, but it may hold surrogates, which no other encoder takes.
"""

from collections.abc import Mapping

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
