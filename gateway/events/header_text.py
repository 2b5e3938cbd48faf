"""Reads the text in an HTTP header's value, which is UTF-8 from most clients and Latin-1 from Node's.

A parsed value is the header's bytes decoded as UTF-8 with `surrogateescape`. Encoding it in the same way
gives those bytes back, but it may hold surrogates, which no other encoder takes.
"""


def text_of(value: str) -> str:
    """Return the text of a parsed header value: its bytes read as UTF-8, or else all of them as Latin-1."""
    if value.isascii():
        return value
    raw = value.encode(errors="surrogateescape")
    try:
        return raw.decode()
    except UnicodeDecodeError:
        return raw.decode("latin-1")
