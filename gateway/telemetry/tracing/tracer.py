"""Decides which requests and deliveries are recorded, and begins their spans."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from random import random
from time import monotonic

from gateway import USER_AGENT_PREFIX
from gateway.bounds.token_bucket import TokenBucket
from gateway.telemetry.series import CounterSeries
from gateway.telemetry.tracing.headers import (
    SpanId,
    parse_traceparent,
    says_not_sampled,
    split_tracestate,
    unsampled_traceparent,
)
from gateway.telemetry.tracing.span import Span, new_id

# One trace is continued by a broker's ingest, and by each attempt of each trigger.
_CONTINUED_FOR_EACH_NEW = 4


@dataclass(frozen=True)
class TraceLimits:
    per_second: int = 250
    """The most traces that begin here. A recorded request costs several times as much as another."""
    trusts_producers: bool = False
    """Whether a request to the public port continues its producer's trace, and obeys its sampling flag."""


class Tracer:
    """Records `share` of the new traces. The choice is by a random number, which no caller can steer."""

    def __init__(
        self,
        share: float,
        limits: TraceLimits,
        export: Callable[[Span], None],
        over_limit: CounterSeries,
        clock: Callable[[], float] = monotonic,
    ) -> None:
        self._share = share
        self._trusts_producers = limits.trusts_producers
        self._export = export
        self._over_limit = over_limit
        self._clock = clock
        continued = limits.per_second * _CONTINUED_FOR_EACH_NEW
        self._new = TokenBucket(limits.per_second, limits.per_second, clock())
        self._continued = TokenBucket(continued, continued, clock())

    def begin(self, context: dict[str, str], is_from_inside: bool, user_agent: str = "") -> Span | None:
        """Return the span for an event that comes with these tracing headers, or None if it is not recorded.

        In that case `context` is changed as needed, so that the caller's flag does not reach a later hop.
        """
        traceparent = context.get("traceparent")
        if traceparent is None:
            # Another gateway sends the header with every event that it records, so it has decided already.
            if random() >= self._share or (is_from_inside and user_agent.startswith(USER_AGENT_PREFIX)):
                return None
            return self._begin_trace(None)
        if is_from_inside or self._trusts_producers:
            if says_not_sampled(traceparent):
                return None
            if parent := parse_traceparent(traceparent):
                span = self._continue(parent, context)
                if span is None:
                    context["traceparent"] = parent._replace(is_sampled=False).traceparent
                return span
        context["traceparent"] = unsampled_traceparent()
        context.pop("tracestate", None)
        return self._begin_trace(parse_traceparent(traceparent)) if random() < self._share else None

    def resume(self, stored: Mapping[str, str]) -> Span | None:
        """Return the span for a delivery of an event with these stored headers, if its trace is recorded."""
        traceparent = stored.get("traceparent", "")
        if not says_not_sampled(traceparent) and (parent := parse_traceparent(traceparent)):
            return self._continue(parent, stored)
        return None

    def _begin_trace(self, outsiders: SpanId | None) -> Span | None:
        """Begin a trace. An outsider's own is only linked, since its id and flag are whatever it likes."""
        if not self._has_room(self._new):
            return None
        return Span(id=new_id(), parent=None, export=self._export, links=[outsiders] if outsiders else [])

    def _continue(self, parent: SpanId, headers: Mapping[str, str]) -> Span | None:
        if not (parent.is_sampled and self._has_room(self._continued)):
            return None
        members, stored_at = split_tracestate(headers.get("tracestate", ""))
        return Span(
            id=new_id(parent.trace),
            parent=parent,
            export=self._export,
            tracestate=members,
            waiting_since=stored_at,
        )

    def _has_room(self, bucket: TokenBucket) -> bool:
        if bucket.take(self._clock()):
            self._over_limit.value += 1
            return False
        return True
