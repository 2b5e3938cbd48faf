"""Reads and writes the W3C headers traceparent and tracestate.

When an event is stored, the time goes into a member of its tracestate. Every store keeps that header, so a
delivery can tell how long the event waited, in whichever process it runs.
"""

import re
from random import getrandbits
from typing import NamedTuple

_TRACEPARENT = re.compile(r"(?!ff)[0-9a-f]{2}-([0-9a-f]{32})-([0-9a-f]{16})-([0-9a-f]{2})(?:-.*)?")
_STORED_AT = "cloudevents-gateway="
_MOST_MEMBERS = 32


class SpanId(NamedTuple):
    trace: int
    span: int
    is_sampled: bool = True

    @property
    def traceparent(self) -> str:
        return f"00-{self.trace:032x}-{self.span:016x}-{self.is_sampled:02x}"


def parse_traceparent(text: str) -> SpanId | None:
    """Return the span that the header names, or None if the header is not valid."""
    if match := _TRACEPARENT.fullmatch(text):
        trace, span, flags = (int(part, 16) for part in match.groups())
        if trace and span:
            return SpanId(trace, span, bool(flags & 1))
    return None


def says_not_sampled(traceparent: str) -> bool:
    """Whether this is the usual header of a trace that is not recorded. It is far quicker than parsing."""
    return len(traceparent) == 55 and traceparent.endswith(("-00", "-02"))


def unsampled_traceparent() -> str:
    """Return the header of a new trace that is not recorded. It keeps later hops from deciding anew."""
    digits = getrandbits(192).to_bytes(24).hex()
    return f"00-{digits[:32]}-{digits[32:]}-00"


def split_tracestate(text: str) -> tuple[list[str], int | None]:
    """Return the members that others wrote, and the Unix nanoseconds at which the event was stored."""
    members = [member.strip() for member in text.split(",") if member.strip()]
    ours = next((each.removeprefix(_STORED_AT) for each in members if each.startswith(_STORED_AT)), "")
    others = [each for each in members if not each.startswith(_STORED_AT)]
    return others, int(ours) if ours.isdecimal() and len(ours) < 20 else None


def join_tracestate(members: list[str], stored_at: int | None) -> str:
    ours = [] if stored_at is None else [f"{_STORED_AT}{stored_at}"]
    return ",".join([*ours, *members][:_MOST_MEMBERS])
