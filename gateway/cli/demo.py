"""`gateway demo`: a source, a broker and a printing subscriber in one process."""

import asyncio
import secrets
import socket
import tempfile
from pathlib import Path

import click

from gateway.cli.display import printing_listener
from gateway.cli.options import PORT, option
from gateway.cli.printing import for_people
from gateway.cli.running import run_until_signal
from gateway.control.feeds.feed import Feed
from gateway.control.resolver.addresses import AddressTemplate
from gateway.control.resolver.catalog import Catalog
from gateway.control.resolver.driver import resolve
from gateway.control.resolver.kinds.table import parse
from gateway.control.resolver.settings import Settings
from gateway.control.resources.parsing.documents import read_documents
from gateway.http.server.bind import Bind
from gateway.instance import Instance, InstanceSettings
from gateway.telemetry import logs

_LOOPBACK = "127.0.0.1"

_MANIFESTS = b"""
apiVersion: sources.triggermesh.io/v1alpha1
kind: CloudEventsSource
metadata: {name: demo}
spec:
  path: /events
  credentials:
    basicAuths:
    - {username: user, password: {valueFromSecret: {name: demo, key: password}}}
  rateLimiter: {requestsPerSecond: 100}
  sink:
    ref: {apiVersion: eventing.knative.dev/v1, kind: Broker, name: default}
---
apiVersion: eventing.knative.dev/v1
kind: Broker
metadata: {name: default}
---
apiVersion: eventing.knative.dev/v1
kind: Trigger
metadata: {name: display}
spec:
  subscriber:
    ref: {apiVersion: v1, kind: Service, name: display}
---
apiVersion: v1
kind: Secret
metadata: {name: demo}
stringData: {password: pw}
"""

_GREETING = """\
The gateway is running: source -> embedded broker -> trigger -> this terminal.
Send it an event from another terminal:

  curl -i -u user:pw {url}/events \\
    -H 'Ce-Specversion: 1.0' -H 'Ce-Id: 1' -H 'Ce-Source: /shop' -H 'Ce-Type: order.created' \\
    -H 'Content-Type: application/json' -d '{{"order": 42}}'

The status page is at {admin}/
Events appear below, until Ctrl-C.
"""


def _free_port(besides: tuple[int, ...]) -> int:
    """Pick the broker's port in advance, because the Plan holds its address."""
    while True:
        with socket.create_server((_LOOPBACK, 0)) as probe:
            if (port := int(probe.getsockname()[1])) not in besides:
                return port


@click.command()
@option("--port", type=PORT, default=8080, help="The port that takes events.")
@option("--admin-port", type=PORT, default=9464, help="The port of the status page, probes and metrics.")
def demo(port: int, admin_port: int) -> None:
    """Run a gateway on loopback with no set-up, and print each event.

    \b
    Example:
      gateway demo --port 8080
    """
    logs.configure("warning", "auto")
    public, admin = Bind(_LOOPBACK, port), Bind(_LOOPBACK, admin_port)
    internal = Bind(_LOOPBACK, _free_port(besides=(port, admin_port)))

    async def feed(display_url: str) -> Feed:
        addresses = AddressTemplate(public.url())
        given = {"service/display": display_url}
        settings = Settings(secrets.token_bytes(32), addresses, addresses, given, broker_url=internal.url())
        objects = (parse(document.value) for document in read_documents("demo.yaml", _MANIFESTS))
        yield resolve(Catalog(filter(None, objects)), settings).plan
        # A feed resumes once its Plan is being served.
        click.echo(_GREETING.format(url=public.url(), admin=admin.url()))

    async def run(stop: asyncio.Event) -> None:
        display = printing_listener(for_people)
        bound = await display.open(Bind(_LOOPBACK, 0))
        with tempfile.TemporaryDirectory(prefix="gateway-demo-") as folder:
            settings = InstanceSettings(public, internal, admin, data_dir=Path(folder))
            await Instance(settings).run(feed(bound.url()), stop)
        await display.drain(1)

    run_until_signal(run, ends_with_its_terminal=True)
