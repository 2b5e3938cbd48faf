"""The flags that show in a resource's URL. `check` takes them too, so that it prints the URLs of `serve`."""

from pathlib import Path
from typing import Any

import click

from gateway.cli.options import PORT, option, plan_settings, together
from gateway.control.resolver.settings import Settings
from gateway.http.server.listener import Bind

port_options = together(
    option("--host", default="127.0.0.1", help="The address of the public port."),
    option("--port", type=PORT, default=8080, help="The public port. It serves sources and nothing else."),
    option("--internal-host", default="127.0.0.1", help="The address of the internal port."),
    option(
        "--internal-port", type=PORT, default=8081,
        help="The port of brokers, channels and sources that are not public.",
    ),
    option("--tls-cert", type=click.Path(path_type=Path), help="A PEM chain for the public port; reloaded."),
)  # fmt: skip


def settings_at_ports(flags: dict[str, Any]) -> Settings:
    """Make the resolver's settings for a gateway that listens where the flags say."""
    public = Bind(flags["host"], flags["port"]).url("https" if flags["tls_cert"] else "http")
    return plan_settings(flags, public, Bind(flags["internal_host"], flags["internal_port"]).url())
