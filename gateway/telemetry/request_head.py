"""Reads the parts of a request's head that may be recorded. The rest can hold credentials."""

import re
from collections.abc import Mapping
from random import getrandbits
from typing import Protocol

from gateway.events.header_text import text_of

_LONGEST_TEXT = 256
_REQUEST_ID = re.compile(r"[A-Za-z0-9._:=+/-]{1,128}")


class RequestHead(Protocol):
    """The parts of a parsed request that telemetry reads, and never keeps."""

    method: str
    target: str
    headers: dict[str, str]
    batch_ids: list[str] | None


def host_in(headers: Mapping[str, str]) -> str:
    """Return the host as the client wrote it, cut short."""
    return text_of(headers.get("host", ""))[:_LONGEST_TEXT]


def path_in(target: str) -> str:
    """Return the path as the client wrote it, cut short. The query is left out, since tokens travel there."""
    return target.partition("?")[0][:_LONGEST_TEXT]


def offered_request_id(headers: Mapping[str, str]) -> str | None:
    """Return the id that the producer or a proxy gave the request, if it is safe to repeat in a header."""
    offered = headers.get("x-request-id")
    return offered if offered and _REQUEST_ID.fullmatch(offered) else None


def request_id_for(head: RequestHead | None) -> str:
    """Return the id of a refused request. One that it came with is kept, so that other logs have it too."""
    return (head and offered_request_id(head.headers)) or f"{getrandbits(64):016x}"
