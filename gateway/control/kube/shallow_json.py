"""Reads JSON of any depth, so that one deeply nested object cannot stop a watch."""

import re
from typing import Any

import msgspec

_MAX_DEPTH = 200
_TOKEN = re.compile(rb'"(?:[^"\\]++|\\.)*+"|[\[\]{}]')


def decode(text: bytes) -> Any:
    """Decode the text. A value that lies too deep becomes null; no valid resource nests that far."""
    try:
        return msgspec.json.decode(text)
    except RecursionError:
        pieces, kept_from, depth = [], 0, 0
    for token in _TOKEN.finditer(text):
        if token[0] in (b"[", b"{"):
            depth += 1
            if depth == _MAX_DEPTH:
                pieces += [text[kept_from : token.start()], b"null"]
        elif token[0] in (b"]", b"}"):
            if depth == _MAX_DEPTH:
                kept_from = token.end()
            depth -= 1
    return msgspec.json.decode(b"".join([*pieces, text[kept_from:]]))
