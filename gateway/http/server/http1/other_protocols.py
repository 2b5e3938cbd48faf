"""Recognises the protocols that reach an HTTP/1.1 port by mistake, so that the refusal can name the fix."""

from gateway.errors import Reason, Refusal
from gateway.http.server.proxy_protocol.header import V2_SIGNATURE

_HTTP2 = "This is HTTP/2, which the gateway does not speak. Use HTTP/1.1."
_PROXY = (
    "This is a PROXY protocol header, where a request should begin. Turn it off at the load balancer, or run "
    "the gateway with --proxy-protocol, which takes one at the start of each connection to the public port."
)
_UNKNOWN = "This is not HTTP/1.1. If it is TLS, use http:// on this port."

_DETAIL_BY_OPENING = {
    b"PRI * HTTP/2.0": _HTTP2,
    b"PROXY TCP4 ": _PROXY,
    b"PROXY TCP6 ": _PROXY,
    b"PROXY UNKNOWN": _PROXY,
    # Line ends before a request have been dropped by now.
    V2_SIGNATURE.lstrip(b"\r\n"): _PROXY,
}


def refuse_other_protocols(start: bytes | bytearray) -> None:
    """Raise Refusal if a request's first bytes belong to another protocol. Too few to tell are let pass."""
    for opening, detail in _DETAIL_BY_OPENING.items():
        if start.startswith(opening):
            raise Refusal(Reason.MALFORMED_REQUEST, detail)
    if not start[:1].isalpha() and not any(opening.startswith(start) for opening in _DETAIL_BY_OPENING):
        raise Refusal(Reason.MALFORMED_REQUEST, _UNKNOWN)
