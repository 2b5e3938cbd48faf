"""The flags that shape a Plan: the manifests, and the addresses that their resources get."""

import secrets
from pathlib import Path
from typing import Any

import click

from gateway.cli import values
from gateway.cli.options import PORT, option, together
from gateway.control.resolver.addresses import AddressTemplate
from gateway.control.resolver.settings import Settings
from gateway.http.server.bind import Bind


def _paths(_context: click.Context, _flag: click.Parameter, names: tuple[str, ...]) -> tuple[Path, ...]:
    return tuple(Path("/dev/stdin" if name == "-" else name) for name in names)


resolve_option = option(
    "--resolve", multiple=True, type=values.given_address, metavar="KIND/NAME=URL",
    help="An address for a reference, in place of looking it up. Repeatable.",
)  # fmt: skip

file_options = together(
    option(
        "--file", "-f", "files", multiple=True, type=click.Path(readable=False), callback=_paths,
        help="A manifest file or a folder of them; - is standard input. Repeatable.",
    ),
    # So that the shell's `-f *.yaml` works.
    click.argument("more_files", nargs=-1, metavar="[PATH]...", callback=_paths),
    resolve_option,
)  # fmt: skip

address_options = together(
    option(
        "--address-template", metavar="URL",
        help="Each source's public URL, before its path. It may hold {kind}, {namespace} and {name}.",
    ),
    option("--internal-address-template", metavar="URL", help="The same, for sources that are not public."),
    option("--cluster-domain", default="cluster.local", help="The end of a Service's DNS name."),
)  # fmt: skip

# `check` takes these too, so that it prints the URLs of `serve`.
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


def manifest_paths(flags: dict[str, Any]) -> list[Path]:
    paths = [*flags["files"], *flags["more_files"]]
    if not paths:
        raise click.UsageError("Name the manifests with -f PATH.")
    return paths


def plan_settings(
    flags: dict[str, Any],
    public_url: str = "http://127.0.0.1:8080",
    internal_url: str = "http://127.0.0.1:8081",
) -> Settings:
    """Make the resolver's settings from the flags, with a new random password key."""
    public = AddressTemplate(flags["address_template"] or public_url)
    by_name = "/{namespace}/{name}" if public.has_placeholders else ""
    return Settings(
        password_key=secrets.token_bytes(32),
        public_addresses=public,
        internal_addresses=AddressTemplate(flags["internal_address_template"] or internal_url + by_name),
        given_addresses=dict(flags.get("resolve", ())),
        cluster_domain=flags["cluster_domain"],
        broker_url=internal_url,
    )


def settings_at_ports(flags: dict[str, Any]) -> Settings:
    """Make the resolver's settings for a gateway that listens where the flags say."""
    public = Bind(flags["host"], flags["port"]).url("https" if flags["tls_cert"] else "http")
    return plan_settings(flags, public, Bind(flags["internal_host"], flags["internal_port"]).url())
