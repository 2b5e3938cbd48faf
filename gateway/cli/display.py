"""`gateway display`: a sink that prints the events that it receives."""

import asyncio
from collections.abc import Callable

import click

from gateway.cli.options import PORT, option
from gateway.cli.printing import as_json, for_people
from gateway.cli.running import run_until_signal
from gateway.errors import Reason, Refusal
from gateway.events import http, media_types
from gateway.events.errors import InvalidEvent
from gateway.events.event import Event
from gateway.http.server.bind import Bind
from gateway.http.server.clients import ClientResolver
from gateway.http.server.connection_table import ConnectionTable
from gateway.http.server.http1.body import BodyReader
from gateway.http.server.limits import Limits
from gateway.http.server.listener import Listener
from gateway.http.server.messages import Request, Response
from gateway.http.server.problems import refusal_of_invalid
from gateway.telemetry import logs
from gateway.telemetry.outputs import Telemetry
from gateway.telemetry.recorder import Recorder


def printing_listener(render: Callable[[Event], str]) -> Listener:
    """Return a listener that accepts every valid event and plain JSON, and prints it with `render`."""
    limits = Limits()
    bodies = BodyReader(limits)

    async def show(request: Request) -> Response:
        if request.method not in ("POST", "PUT"):
            raise Refusal(Reason.METHOD_NOT_ALLOWED, "Send events with POST or PUT.")
        try:
            body = await bodies.read(request, "", may_be_large=True)
            decoded = _plain_json_in(request, body) or http.decode(
                request.headers, body, limits.batch_events, request.conflicting
            )
            for event in [decoded] if isinstance(decoded, Event) else list(decoded):
                click.echo(render(event))
        except InvalidEvent as error:
            raise refusal_of_invalid(error) from None
        finally:
            bodies.release(request)
        return Response(202)

    recorder = Recorder("", Telemetry(trail=None))
    return Listener(show, recorder, limits, ConnectionTable(limits.connections), ClientResolver())


def _plain_json_in(request: Request, body: bytes) -> Event | None:
    """Return JSON that makes no claim to be a CloudEvent, as a transformation may post."""
    content_type = request.headers.get("content-type", "")
    has_attributes = b'"specversion"' in body or any(name.startswith("ce-") for name in request.headers)
    is_plain = media_types.essence(content_type) == "application/json" and not has_attributes
    return Event({"datacontenttype": content_type}, body) if is_plain else None


@click.command()
@option("--host", default="127.0.0.1", help="The address to listen on.")
@option("--port", type=PORT, default=8888, help="The port to listen on.")
@option(
    "--output", "-o", type=click.Choice(["human", "json"]), default="human", help="json is a line an event."
)
def display(host: str, port: int, output: str) -> None:
    """Print the events and the plain JSON that arrive, on any path.

    \b
    Example:
      gateway display --port 8888
    """
    logs.configure("info", "auto")

    async def listen(stop: asyncio.Event) -> None:
        listener = printing_listener(as_json if output == "json" else for_people)
        bound = await listener.open(Bind(host, port))
        logs.log.info("waiting for events", url=bound.url())
        await stop.wait()
        await listener.drain(5)

    run_until_signal(listen, ends_with_its_terminal=True)
