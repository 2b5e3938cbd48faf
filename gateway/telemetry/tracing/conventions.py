"""Names spans and their attributes as OpenTelemetry's semantic conventions do.

Our own attributes begin with `gateway.`.
"""

import re
from collections.abc import Mapping
from functools import lru_cache, partial
from urllib.parse import urlsplit

from gateway.events.header_text import text_of
from gateway.plan.model import Endpoint
from gateway.telemetry.facts import LONGEST_TEXT, EventName, RequestFacts
from gateway.telemetry.request_head import RequestHead, host_in, path_in
from gateway.telemetry.tracing.headers import parse_traceparent
from gateway.telemetry.tracing.span import Attributes, Span, SpanKind
from gateway.values.urls import redacted

_PORT = re.compile(r":\d*$")
_SYSTEM = "cloudevents_gateway"
_KNOWN_METHODS = ("CONNECT", "DELETE", "GET", "HEAD", "OPTIONS", "PATCH", "POST", "PUT", "TRACE")


def of_event(event: EventName | None) -> Attributes:
    if event is None:
        return {}
    return {
        "cloudevents.event_id": event.id,
        "cloudevents.event_source": event.source,
        "cloudevents.event_type": event.type,
    }


def of_messaging(operation: str, broker: str) -> Attributes:
    return {
        "messaging.system": _SYSTEM,
        "messaging.operation.name": operation,
        "messaging.operation.type": operation,
        "messaging.destination.name": broker,
    }


def begin_request(span: Span, route: str, facts: RequestFacts) -> None:
    """Make this the span of a producer's request to this route."""
    span.attributes["http.route"] = route
    facts.trace_id = f"{span.id.trace:032x}"


def link_to_origin(span: Span, attributes: Mapping[str, str]) -> None:
    """Link to the span in which the event began, if its own attribute `traceparent` names another one."""
    origin = "traceparent" in attributes and parse_traceparent(attributes["traceparent"])
    if origin and origin != span.parent and origin not in span.links:
        span.links.append(origin)


def end_request(span: Span, head: RequestHead, facts: RequestFacts, is_tls: bool) -> None:
    """End a request's span. Its name and attributes are filled in later, just before the export."""
    span.complete = partial(_complete_request, head, facts, is_tls)
    span.end()


def _complete_request(head: RequestHead, facts: RequestFacts, is_tls: bool, span: Span) -> None:
    is_known = head.method in _KNOWN_METHODS
    span.name = f"{head.method if is_known else 'HTTP'} {span.attributes['http.route']}"
    span.kind = SpanKind.SERVER
    span.started = int(facts.time * 1e9)
    refusal = facts.refusal
    known = {
        "http.request.method": head.method if is_known else "_OTHER",
        "url.scheme": "https" if is_tls else "http",
        "url.path": path_in(head.target),
        "server.address": _PORT.sub("", host_in(head.headers)),
        "client.address": facts.client,
        "user_agent.original": text_of(head.headers.get("user-agent", ""))[:LONGEST_TEXT],
        "http.response.status_code": facts.status,
        "messaging.batch.message_count": facts.batch_size,
        "gateway.source": facts.source,
        "gateway.producer": facts.producer,
        "gateway.request_id": refusal.request_id if refusal else None,
        "gateway.refusal": refusal.reason.value if refusal else None,
    }
    span.attributes |= {name: value for name, value in known.items() if value} | of_event(facts.event)
    if refusal and (facts.status or 0) >= 500:
        span.fail(str(facts.status), refusal.cause or refusal.detail)


def begin_sending(parent: Span, endpoint: Endpoint, attributes: Attributes) -> Span:
    """Begin the span of storing an event in a broker of this process, or else of posting it."""
    if endpoint.transforms:
        attributes = attributes | {"gateway.transforms": ",".join(each.name for each in endpoint.transforms)}
    if endpoint.only_replies:
        return parent.child("transform", SpanKind.INTERNAL, attributes)
    if endpoint.broker:
        attributes = of_messaging("send", endpoint.broker) | attributes
        return parent.child(f"send {endpoint.broker}", SpanKind.PRODUCER, attributes)
    return parent.child("POST", SpanKind.CLIENT, _of_posting_to(endpoint.url) | attributes)


@lru_cache(maxsize=256)
def _of_posting_to(url: str) -> Attributes:
    parts = urlsplit(url)
    return {
        "http.request.method": "POST",
        "server.address": parts.hostname or "",
        "server.port": parts.port or (443 if parts.scheme == "https" else 80),
        "url.full": redacted(url),
    }


def begin_delivery(span: Span, broker: str, trigger: str, event: EventName, is_first: bool) -> None:
    """Make this the span of one step of a trigger. Before the first, record the event's wait in the store."""
    span.name = f"process {broker}"
    span.kind = SpanKind.CONSUMER
    about: Attributes = {"messaging.destination.subscription.name": trigger, **of_event(event)}
    span.attributes |= of_messaging("process", broker) | about
    if is_first and span.waiting_since:
        wait = span.child(f"wait {broker}", SpanKind.INTERNAL, about | {"messaging.destination.name": broker})
        wait.parent = span.parent
        # Another machine's clock may be ahead.
        wait.started = min(span.waiting_since, span.started)
        wait.end()
