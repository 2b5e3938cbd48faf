"""The entry point of `gateway`, which finds and runs one subcommand."""

import importlib
import sys
from typing import Any

import click

from gateway import __version__
from gateway.errors import ConfigError

_COMMANDS = {
    "demo": "Run a gateway with no set-up, and print each event.",
    "serve": "Run manifests or a published Plan.",
    "controller": "Publish a cluster's Plan, and write each status.",
    "check": "Validate manifests, and print their routes.",
    "route": "Show where a request would go, without a server.",
    "send": "Send one event.",
    "display": "Print the events that arrive.",
    "events": "List, show or replay the events that brokers have accepted.",
    "parked": "List, replay or drop events that were not delivered.",
    "hash-password": "Make a hash to put in a Secret.",
}
"""Each is the function of that name in the module of that name. The text is its line in `gateway --help`."""


class Commands(click.Group):
    """A program's commands. A bad configuration ends it with status 2, and without a traceback."""

    def __init__(self, *arguments: Any, **settings: Any) -> None:
        style = {"help_option_names": ["-h", "--help"], "show_default": True, "max_content_width": 110}
        super().__init__(*arguments, **settings, context_settings=style)

    def invoke(self, context: click.Context) -> Any:
        try:
            return super().invoke(context)
        except ConfigError as error:
            click.echo(error, err=True)
            sys.exit(2)


class _LazyCommands(Commands):
    """Imports only the command that runs, so that it starts quickly and carries no other's libraries."""

    def list_commands(self, _context: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, _context: click.Context, name: str) -> click.Command | None:
        if name not in _COMMANDS:
            return None
        name = name.replace("-", "_")
        command: click.Command = getattr(importlib.import_module(f"gateway.cli.{name}"), name)
        return command

    def format_commands(self, _context: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(_COMMANDS.items()))


@click.group("gateway", cls=_LazyCommands)
@click.version_option(__version__, prog_name="gateway", message="%(prog)s %(version)s")
def main() -> None:
    """The front door for CloudEvents: authenticate, limit, validate, forward.

    \b
    Example:
      gateway demo
    """
