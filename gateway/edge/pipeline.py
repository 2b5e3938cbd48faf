"""The path of an event from socket to sink."""

import asyncio
from time import monotonic

from gateway.edge.auth.basic import BasicAuthenticator
from gateway.edge.routes import RouteTable
from gateway.edge.source import Source
from gateway.edge.webhook import handshake
from gateway.errors import Reason, Refusal
from gateway.events import http
from gateway.events.batch import Batch
from gateway.events.context import CONTEXT_HEADERS, TRACING_HEADERS
from gateway.events.event import Event
from gateway.server.body import BodyReader
from gateway.server.head import host_of, path_of
from gateway.server.messages import Request, Response

_SUCCESS = {status: Response(status) for status in range(200, 300)}
_EVENTS_PER_TURN = 64


class Pipeline:
    """Serves the sources of one port."""

    def __init__(self, authenticator: BasicAuthenticator, bodies: BodyReader, max_batch: int) -> None:
        self.routes: RouteTable[Source] | None = None
        self._authenticator = authenticator
        self._bodies = bodies
        self._max_batch = max_batch

    async def handle(self, request: Request) -> Response:
        source = self._route(request)
        request.recorder = source.recorder
        if request.method not in ("POST", "PUT"):
            if request.method == "OPTIONS":
                return handshake(request, source.plan.rate_limit)
            raise Refusal(Reason.METHOD_NOT_ALLOWED, "Send events with POST or PUT.")

        if source.users is not None:
            authorization = request.headers.get("authorization", "")
            if not self._authenticator.recognises(source.users, authorization, request.client):
                await self._authenticator.log_in(source.users, authorization, request.client)
        if source.sink is None:
            detail = "This source cannot forward events until the operator mends it. Send again later."
            raise Refusal(Reason.SOURCE_NOT_READY, detail)
        source.spend_token()

        try:
            body = await self._bodies.read(request, source.name)
            decoded = http.decode(request.headers, body, self._max_batch, request.conflicting)
            if isinstance(decoded, Batch):
                await _validate(decoded)
                source.charge_for_batch(len(decoded))
            return _SUCCESS[await _forward(source, decoded, request)]
        finally:
            self._bodies.release(request, source.name)

    def _route(self, request: Request) -> Source:
        routes = self.routes
        if routes is None:
            raise Refusal(
                Reason.SOURCE_NOT_READY, "This instance has no configuration yet. Send again later."
            )
        source = routes.match(host_of(request) if routes.by_host else "", path_of(request))
        if source is None:
            raise Refusal(
                Reason.NO_ROUTE, "No source has this address. Check the host, the path and its last slash."
            )
        return source


async def _validate(batch: Batch) -> None:
    for count, _ in enumerate(batch, 1):
        if count % _EVENTS_PER_TURN == 0:
            await asyncio.sleep(0)


async def _forward(source: Source, load: Event | Batch, request: Request) -> int:
    assert source.sink
    headers, overrides = request.headers, source.plan.overrides
    passed = CONTEXT_HEADERS if source.plan.is_ingress else TRACING_HEADERS
    context = {name: headers[name] for name in passed if name in headers}
    started = monotonic()
    try:
        if isinstance(load, Event):
            count = 1
            status = await source.sink.send(load.with_attributes(overrides) if overrides else load, context)
        else:
            count = len(load)
            status = await source.sink.send_batch(
                (e.with_attributes(overrides) for e in load) if overrides else load, context
            )
    finally:
        source.recorder.sink_seconds.observe(monotonic() - started)
    source.recorder.events.inc(count)
    return status
