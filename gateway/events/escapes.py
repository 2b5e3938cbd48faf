"""Reads an HTTP header that may be percent-encoded, for Kafka's headers or a signed envelope.

Some SDKs encode a header as the HTTP binding asks, and others send the value as it is. So a value counts as
encoded only if an encoder would have written exactly that: `K%C3%B6ln` does, and `/a%2Fb` and `80%` do not.
"""

import re
from urllib.parse import quote, unquote

from gateway.events.attributes import FORBIDDEN_CHARACTER

# The binding encodes the space, the double quote, the percent sign, and all that is not printable ASCII.
NEVER_ENCODED = "".join(chr(code) for code in range(0x21, 0x7F) if chr(code) not in '"%')
_ESCAPE = re.compile("%[0-9a-fA-F]{2}")
_URI_HEADERS = ("ce-source", "ce-dataschema")
_URI = re.compile(r"(?:[!#$&-~]|%[0-9a-fA-F]{2})*")


def plain_text(header: str, value: str) -> str:
    """Return the text that the value of an HTTP header such as `ce-subject` stands for."""
    if "%" not in value or not header.startswith("ce-"):
        return value
    decoded = unquote(value)
    # Hex digits in lower case are as clearly an escape.
    is_encoded = quote(decoded, safe=NEVER_ENCODED) == _ESCAPE.sub(lambda found: found[0].upper(), value)
    # In `/a%20b`, the escape belongs to the URI. An encoder would have written `/a%2520b`.
    is_valid = _URI.fullmatch(decoded) if header in _URI_HEADERS else not FORBIDDEN_CHARACTER.search(decoded)
    return decoded if is_encoded and is_valid else value
