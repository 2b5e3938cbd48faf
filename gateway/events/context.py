"""Headers that travel with an event, and are no part of it."""

TRACING_HEADERS = ("traceparent", "tracestate", "x-request-id")
# How many deliveries led to this event. It is what ends a loop of replies or of brokers.
HOPS_HEADER = "gateway-hops"
CONTEXT_HEADERS = (*TRACING_HEADERS, HOPS_HEADER)
# Only the gateway sets these two, on the copies that a replay adds to a broker's log. The subscriber gets the
# first, which has the time of the replay. The second names the group of the one trigger that a copy is for.
REPLAY_HEADER = "gateway-replay"
REPLAY_TO_HEADER = "gateway-replay-to"
STORED_HEADERS = (*CONTEXT_HEADERS, REPLAY_HEADER, REPLAY_TO_HEADER)
