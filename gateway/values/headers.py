"""Names of HTTP headers, and origins, as a manifest gives them."""

import re
from typing import Annotated

from pydantic import AfterValidator

from gateway.events.context import CONTEXT_HEADERS

_NAME = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]{1,128}")
_OF_HTTP_ITSELF = ("connection", "content-encoding", "content-length", "expect", "host", "transfer-encoding")
_ORIGIN = re.compile(
    r"(?P<start>(?P<scheme>[a-z][-+.a-z0-9]*)://(?:[-_.a-z0-9]+|\[[:0-9a-f]+\]))(?P<port>:[0-9]{1,5}|)/?"
)
_DEFAULT_PORTS = {"http": ":80", "https": ":443"}


def _lower_name(text: str) -> str:
    if not _NAME.fullmatch(text):
        raise ValueError("must be a header's name alone, such as X-Api-Key")
    return text.lower()


def _check_not_forwarded(name: str) -> str:
    if name.startswith("ce-") or name in (*CONTEXT_HEADERS, "content-type"):
        raise ValueError("is a header that the sink gets, so it cannot carry a credential")
    if name in _OF_HTTP_ITSELF:
        raise ValueError("is a header of HTTP itself, so it cannot carry a credential")
    return name


HeaderName = Annotated[str, AfterValidator(_lower_name)]
CredentialHeader = Annotated[HeaderName, AfterValidator(_check_not_forwarded)]


def normalised_origin(origin: str) -> str:
    """Return an origin in the one form that a browser matches. Raises ValueError for anything else."""
    if origin in ("*", ""):
        return origin
    match = _ORIGIN.fullmatch(origin.lower())
    if match is None:
        raise ValueError("must be * or one origin in ASCII, such as https://shop.example.com, with no path")
    return match["start"] + ("" if match["port"] == _DEFAULT_PORTS.get(match["scheme"]) else match["port"])
