"""A span while it runs. It is a plain record, which is encoded once it has ended."""

from collections.abc import Callable, Mapping
from enum import Enum, auto
from random import getrandbits
from time import time_ns

from msgspec import Struct, field

from gateway.telemetry.tracing.headers import SpanId, join_tracestate

Attributes = dict[str, str | int]


class SpanKind(Enum):
    INTERNAL = auto()
    SERVER = auto()
    CLIENT = auto()
    PRODUCER = auto()
    CONSUMER = auto()


def new_id(trace: int | None = None) -> SpanId:
    """Return the id of a new span in this trace, or in a new one."""
    return SpanId(trace or getrandbits(128) or 1, getrandbits(64) or 1)


class Span(Struct, kw_only=True):
    id: SpanId
    parent: SpanId | None
    export: Callable[["Span"], None]
    tracestate: list[str] = field(default_factory=list)
    """The members that are passed on to the next hop."""
    waiting_since: int | None = None
    """For a delivery, when its event was stored."""
    name: str = ""
    kind: SpanKind = SpanKind.INTERNAL
    attributes: Attributes = field(default_factory=dict)
    links: list[SpanId] = field(default_factory=list)
    started: int = field(default_factory=time_ns)
    ended: int = 0
    error: str | None = None
    """What went wrong, in words."""
    complete: Callable[["Span"], None] | None = None
    """Fills in the rest just before the export, when many spans are handled in a row."""

    def child(self, name: str, kind: SpanKind, attributes: Attributes) -> "Span":
        return Span(
            id=new_id(self.id.trace),
            parent=self.id,
            export=self.export,
            tracestate=self.tracestate,
            name=name,
            kind=kind,
            attributes=attributes,
        )

    def carried_in(self, headers: Mapping[str, str]) -> dict[str, str]:
        """Return these headers with this span as the parent. A producer's span stores the event."""
        stored_at = self.started if self.kind is SpanKind.PRODUCER else None
        carried = {**headers, "traceparent": self.id.traceparent}
        carried.pop("tracestate", None)
        if state := join_tracestate(self.tracestate, stored_at):
            carried["tracestate"] = state
        return carried

    def fail(self, error_type: str, description: str) -> None:
        self.attributes["error.type"] = error_type
        self.error = description

    def end(self) -> None:
        self.ended = time_ns()
        self.export(self)
