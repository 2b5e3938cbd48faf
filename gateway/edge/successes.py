"""The responses to accepted events. Each is rendered once, and shared by all sources."""

from collections.abc import Mapping
from functools import cache

from gateway.http.server.messages import Response
from gateway.http.sinks.batch_sender import BROKER_HEADER


@cache
def successes(fixed_status: int | None, is_broker: bool) -> Mapping[int, Response]:
    """Return the response for each 2xx that a sink can give."""
    # The header tells a gateway in front of a broker that it may send batches whole.
    headers = dict([BROKER_HEADER]) if is_broker else None
    return {status: Response(fixed_status or status, headers) for status in range(200, 300)}
