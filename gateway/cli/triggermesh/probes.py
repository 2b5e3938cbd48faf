"""Serves the health probes on the port that takes events, as TriggerMesh's brokers do."""

from gateway.http.server.http1.head import path_of
from gateway.http.server.messages import Handler, Request, Response

_HEALTHY = Response(200, {"Content-Type": "application/json"}, b'{"ok": "true"}')


def with_probes(handler: Handler) -> Handler:
    async def handle(request: Request) -> Response:
        if request.method == "GET" and path_of(request) in ("/healthz", "/_ah/health"):
            return _HEALTHY
        return await handler(request)

    return handle
