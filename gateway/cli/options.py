"""Flags that several commands share."""

import secrets
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from gateway.cli import values
from gateway.control.resolver.addresses import AddressTemplate
from gateway.control.resolver.settings import Settings

F = TypeVar("F", bound=Callable[..., Any])

PORT = click.IntRange(1, 65535)


class VariableOption(click.Option):
    """A flag that can also be set by a variable, unless Kubernetes has set that variable for a Service.

    In every pod of its namespace, a Service named `gateway` sets GATEWAY_PORT=tcp://10.0.0.1:80.
    """

    def resolve_envvar_value(self, ctx: click.Context) -> str | None:
        value = super().resolve_envvar_value(ctx)
        return None if value and value.startswith(("tcp://", "udp://", "sctp://")) else value


def option(flag: str, *other_names: str, **settings: Any) -> Callable[[F], F]:
    """Declare a flag with its variable: --admin-port is GATEWAY_ADMIN_PORT."""
    variable = "GATEWAY_" + flag.removeprefix("--").replace("-", "_").upper()
    return click.option(flag, *other_names, cls=VariableOption, envvar=variable, show_envvar=True, **settings)


def together(*decorators: Callable[[Any], Any]) -> Callable[[F], F]:
    """Combine several click decorators into one."""

    def apply(command: F) -> F:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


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

log_options = together(
    option(
        "--log-level", type=click.Choice(["debug", "info", "warning", "error"], case_sensitive=False),
        default="info", help="The least severe lines to write.",
    ),
    option(
        "--log-format", type=click.Choice(["auto", "json", "text"]), default="auto",
        help="auto is text on a terminal, and JSON elsewhere.",
    ),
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
