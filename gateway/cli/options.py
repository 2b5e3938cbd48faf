"""Declares flags that environment variables can also set, and the logging flags that commands share."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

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
