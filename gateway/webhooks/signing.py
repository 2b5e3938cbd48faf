"""The ways in which senders sign a webhook. Each is an HMAC of the body, with some text before it or none."""

import base64
import codecs
import hmac
import re
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Literal, NamedTuple

from gateway.plan.model import Part

Algorithm = Literal["sha1", "sha256", "sha512"]
Encoding = Literal["hex", "base64", "base64url"]

# Anyone who sees one signed request can test guesses at the key without limit.
SHORTEST_GOOD_KEY = 16

_ENCODERS: dict[Encoding, Callable[[bytes], bytes]] = {
    "hex": lambda digest: digest.hex().encode(),
    "base64": base64.b64encode,
    "base64url": lambda digest: base64.urlsafe_b64encode(digest).rstrip(b"="),
}


class SignedFields(NamedTuple):
    """What a signature covers besides the body, as the sender wrote it."""

    id: str = ""
    timestamp: str = ""
    """Unix seconds."""


_NO_FIELDS = SignedFields()


class Scheme(Part, frozen=True):
    """Where a signature is, how it is written, and what it covers. Header names are in lower case."""

    header: str
    algorithm: Algorithm = "sha256"
    encoding: Encoding = "hex"
    prefix: str = ""
    """The text before each signature in the header. Several are separated by spaces or commas."""
    before_body: str = ""
    """The text that is signed before the body. It may hold {id} and {timestamp}."""
    id_header: str = ""
    timestamp_header: str = ""
    timestamp_prefix: str = ""
    """The text before the timestamp, if that shares its header with the signatures."""
    has_base64_secret: bool = False
    """Whether the key is the secret's base64-decoded bytes. Otherwise it is the secret's text."""

    def key_from(self, secret: bytes) -> bytes:
        """Return the key in a stored secret. Raises ValueError, whose message never holds the secret."""
        if self.has_base64_secret:
            return _decoded_key(secret)
        # Editors and `echo` add these, and no vendor's form takes them.
        key = secret.removeprefix(codecs.BOM_UTF8).rstrip(b"\r\n")
        if not key:
            raise ValueError("is empty")
        return key

    def signed_fields_in(self, headers: Mapping[str, str]) -> SignedFields:
        """Return the request's id and timestamp. Raises ValueError if one is needed and missing."""
        if not self.timestamp_header:
            return _NO_FIELDS
        timestamps = _items_after(self.timestamp_prefix).findall(headers.get(self.timestamp_header, ""))
        if len(timestamps) != 1 or not re.fullmatch("[0-9]{1,19}", timestamps[0]):
            place = f"{self.timestamp_prefix} in " if self.timestamp_prefix else ""
            raise ValueError(f"A signed request needs {place}{self.timestamp_header}, in Unix seconds.")
        if self.id_header and not headers.get(self.id_header):
            raise ValueError(f"A signed request needs {self.id_header}.")
        return SignedFields(headers.get(self.id_header, ""), timestamps[0])

    def verifies(self, key: bytes, signed: SignedFields, headers: Mapping[str, str], body: bytes) -> bool:
        """Whether this key made one of the request's signatures."""
        expected = self._signature(key, signed, body).rstrip(b"=")
        for text in _items_after(self.prefix).findall(headers[self.header]):
            offered = text.encode(errors="surrogateescape").rstrip(b"=")
            if hmac.compare_digest(expected, offered.lower() if self.encoding == "hex" else offered):
                return True
        return False

    def sign(self, key: bytes, signed: SignedFields, body: bytes) -> dict[str, str]:
        """Return the headers that a sender would add to this body."""
        headers = {self.header: self.prefix + self._signature(key, signed, body).decode()}
        if self.timestamp_prefix:
            headers[self.header] = f"{self.timestamp_prefix}{signed.timestamp},{headers[self.header]}"
        elif self.timestamp_header:
            headers[self.timestamp_header] = signed.timestamp
        if self.id_header:
            headers[self.id_header] = signed.id
        return headers

    @property
    def recipe(self) -> str:
        """How a right signature is made, for a sender whose signature does not match."""
        signed = self.before_body.format(id="ID", timestamp="TIMESTAMP") + "BODY"
        key = "the secret's base64-decoded bytes" if self.has_base64_secret else "the secret's text"
        start = f"{self.prefix!r} and then " if self.prefix else ""
        return f"{start}the HMAC-{self.algorithm.upper()} of {signed} in {self.encoding}, keyed with {key}"

    def _signature(self, key: bytes, signed: SignedFields, body: bytes) -> bytes:
        signing = _keyed(key, self.algorithm).copy()
        if self.before_body:
            before = self.before_body.format(id=signed.id, timestamp=signed.timestamp)
            signing.update(before.encode(errors="surrogateescape"))
        signing.update(body)
        return _ENCODERS[self.encoding](signing.digest())


@lru_cache(maxsize=1024)
def _keyed(key: bytes, algorithm: str) -> hmac.HMAC:
    """Return an HMAC to copy. Setting one up takes longer than signing a small body."""
    return hmac.new(key, digestmod=algorithm)


@lru_cache(maxsize=1024)
def _items_after(prefix: str) -> re.Pattern[str]:
    """Return a pattern for the rest of each item that starts with the prefix, in a list in a header."""
    return re.compile(rf"(?<![^ \t,]){re.escape(prefix)}([^ \t,]+)")


def _decoded_key(secret: bytes) -> bytes:
    text = secret.strip().removeprefix(b"whsec_")
    try:
        key = base64.b64decode(text + b"=" * (-len(text) % 4), validate=True)
    except ValueError:
        key = b""
    if len(key) < SHORTEST_GOOD_KEY:
        raise ValueError(f"is not whsec_ and then at least {SHORTEST_GOOD_KEY} bytes in base64")
    return key
