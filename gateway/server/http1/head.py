"""Parses the request line and headers. Whatever a proxy might frame differently is refused."""

import re
from urllib.parse import unquote, urlsplit

from gateway.errors import Reason, Refusal, quoted
from gateway.server.http1.other_protocols import refuse_other_protocols
from gateway.server.messages import Request

_TOKEN = r"[!#$%&'*+.^_`|~0-9A-Za-z-]+"
_REQUEST_LINE = re.compile(rf"({_TOKEN}) ([!-~]+) HTTP/1\.([01])(?=\r\n)")
_FIELD = re.compile(rf"{_TOKEN}:[^\x00-\x08\x0a-\x1f\x7f]*")
_HEAD = re.compile(rf"{_REQUEST_LINE.pattern}(?:\r\n{_FIELD.pattern})*+\r\n")
_SINGLE_VALUED = frozenset({"authorization", "content-length", "content-type", "host", "transfer-encoding"})


def parse_head(head: bytes | bytearray) -> Request:
    """Return the request, or raise Refusal. `head` ends with the line end of its last header."""
    text = head.decode(errors="surrogateescape")
    match = _HEAD.fullmatch(text)
    if match is None:
        refuse_other_protocols(head)
        raise _explain(text)
    method, target, minor_version = match.groups()

    headers: dict[str, str] = {}
    conflicting: set[str] | tuple[()] = ()
    for line in text.split("\r\n")[1:-1]:
        name, _, value = line.partition(":")
        name, value = name.lower(), value.strip(" \t")
        if name in headers and headers[name] != value:
            if name in _SINGLE_VALUED:
                raise _malformed(f"The header {quoted(name)} appears twice with different values.")
            conflicting = conflicting or set()
            conflicting.add(name)
            value = f"{headers[name]}, {value}"
        headers[name] = value

    if target[0] != "/" and target != "*":
        target, headers["host"] = _from_absolute_form(target)
    keep_alive = minor_version == "1" and "close" not in headers.get("connection", "").lower()
    return Request(method, target, headers, conflicting, keep_alive, _body_length(headers))


def path_of(request: Request) -> str:
    """Return the request's path, percent-decoded once and without the query."""
    path = request.target.partition("?")[0]
    return unquote(path) if "%" in path else path


def host_of(request: Request) -> str:
    return request.headers.get("host", "").partition(":")[0].rstrip(".").lower()


def _body_length(headers: dict[str, str]) -> int | None:
    """Return the announced length, or None for a chunked body."""
    if "transfer-encoding" in headers:
        if headers["transfer-encoding"].lower() != "chunked" or "content-length" in headers:
            raise _malformed("Send either Content-Length or Transfer-Encoding: chunked.")
        return None
    length = headers.get("content-length", "0")
    if not (length.isascii() and length.isdigit() and len(length) < 20):
        raise _malformed("Content-Length must be a number of bytes.")
    return int(length)


def _from_absolute_form(target: str) -> tuple[str, str]:
    try:
        url = urlsplit(target)
    except ValueError:
        url = None
    if url is None or not url.netloc:
        raise _malformed("The request's target must be a path or a URL.")
    return f"{url.path or '/'}?{url.query}", url.netloc.rpartition("@")[2]


def _explain(text: str) -> Refusal:
    """Find out what is wrong with a head that does not match the grammar."""
    if not _REQUEST_LINE.match(text):
        return _malformed(
            "The request line is not HTTP/1.1. Percent-encode spaces and non-ASCII in the path."
        )
    line = next(line for line in text.split("\r\n")[1:] if not _FIELD.fullmatch(line))
    name, colon, _ = line.partition(":")
    if colon and re.fullmatch(_TOKEN, name):
        return _malformed(f"The header {quoted(name)} holds a control character. Remove it.")
    # Anything else could be the tail of a credential that was wrapped, so it is not repeated.
    culprit = f"The header {quoted(name)}" if colon and name.lower().startswith("ce-") else "A header"
    return _malformed(f"{culprit} has an illegal name. Each line is an ASCII name, a colon and a value.")


def _malformed(detail: str) -> Refusal:
    return Refusal(Reason.MALFORMED_REQUEST, detail)
