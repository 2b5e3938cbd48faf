"""Headers that travel with an event, and are no part of it."""

TRACING_HEADERS = ("traceparent", "tracestate", "x-request-id")
# How many deliveries led to this event. It is what ends a loop of replies or of brokers.
HOPS_HEADER = "gateway-hops"
CONTEXT_HEADERS = (*TRACING_HEADERS, HOPS_HEADER)
