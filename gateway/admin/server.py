"""Serves the admin port.

It is a Sanic application of its own, so none of its routes exists on the ports that producers reach.
It starts the application and its connections through private parts of Sanic, which
tests/http/server/test_sanic_internals.py lists.
"""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, CollectorRegistry, generate_latest
from sanic import Blueprint, HTTPResponse, Request, Sanic
from sanic.exceptions import BadRequest
from sanic.http import Http
from sanic.response import raw, text
from sanic.server.protocols.http_protocol import HttpProtocol

from gateway.http.server.bind import Bind

_MAX_CONNECTIONS = 64


class _QuietHttp(Http):
    """Keeps odd requests from filling the log with Sanic's errors."""

    async def http1_request_header(self) -> None:
        await super().http1_request_header()  # type: ignore[no-untyped-call]
        # Sanic would log a traceback, and send a 500 or nothing.
        if not (self.url or "").startswith("/"):
            raise BadRequest("The target must be a path.")
        # Sanic takes `Content-Length: 0` for a body, and logs an error when a GET does not read it.
        if "transfer-encoding" not in self.request.headers and not self.request_bytes_left:
            self.request_body = None

    def create_empty_request(self) -> None:
        self.url = None
        super().create_empty_request()


class _BoundedProtocol(HttpProtocol):
    """Limits the number of connections to the admin port."""

    HTTP_CLASS = _QuietHttp

    def connection_made(self, transport: Any) -> None:
        if len(self.connections) >= _MAX_CONNECTIONS:
            # The oldest goes, so that held connections cannot make a probe fail.
            oldest = min(self.connections, key=lambda connection: connection._time)
            self.connections.discard(oldest)
            oldest.close()
        super().connection_made(transport)  # type: ignore[no-untyped-call]


@asynccontextmanager
async def admin_server(
    bind: Bind,
    registry: CollectorRegistry,
    why_not_ready: Callable[[], str | None],
    routes: Sequence[Blueprint] = (),
) -> AsyncIterator[Bind]:
    """Serve the probes, the metrics and `routes` while the context is open. Yields the bound address."""
    app: Sanic[Any, Any] = Sanic("admin", configure_logging=False, env_prefix=None)
    app.config.update(
        FALLBACK_ERROR_FORMAT="text",
        REQUEST_MAX_SIZE=16_384,
        REQUEST_TIMEOUT=10,
        # A replay waits for its subscriber.
        RESPONSE_TIMEOUT=900,
        ACCESS_LOG=False,
    )

    @app.route("/healthz", methods=["GET", "HEAD"])
    async def healthz(_request: Request) -> HTTPResponse:
        return text("ok\n")

    @app.route("/readyz", methods=["GET", "HEAD"])
    async def readyz(_request: Request) -> HTTPResponse:
        reason = why_not_ready()
        return text(f"{reason}\n", status=503) if reason else text("ok\n")

    @app.get("/metrics")
    async def metrics(_request: Request) -> HTTPResponse:
        # With many sources, rendering takes long enough to show in the latency of events.
        return raw(await asyncio.to_thread(generate_latest, registry), content_type=CONTENT_TYPE_PLAIN_0_0_4)

    for blueprint in routes:
        app.blueprint(blueprint)
    connections: set[HttpProtocol] = set()
    await app._startup()  # type: ignore[no-untyped-call]
    server = await bind.listen(
        partial(_BoundedProtocol, loop=asyncio.get_running_loop(), app=app, connections=connections)
    )
    try:
        yield Bind(bind.host, server.sockets[0].getsockname()[1])
    finally:
        server.close()
        for connection in list(connections):
            connection.close()
