"""The flags with which `gateway events` and `gateway parked` select events, and what their names mean."""

import os
import time
from collections.abc import Callable, Collection, Mapping
from typing import Any

import click

from gateway.cli.admin_client import KnownBroker
from gateway.cli.options import PORT, F, option, together
from gateway.cli.values import object_name
from gateway.errors import on_one_line
from gateway.values import quantities
from gateway.values.trigger_names import is_name_of, why_unknown

BY_EVENT = ("since", "until", "id", "type", "source")
NAME = "[NAMESPACE/]NAME"

Flags = Mapping[str, Any]


def _moment(text: str) -> float:
    try:
        return quantities.moment(text, time.time())
    except ValueError as error:
        raise ValueError(f"{text!r} {error}.") from None


def selector(flag: str, metavar: str, help: str, type: Any = str) -> Callable[[F], F]:  # noqa: A002
    """Declare a flag that has no variable, so that the command line alone says which events are touched."""

    def only_value(_context: click.Context, _flag: click.Parameter, values: tuple[Any, ...]) -> Any:
        if len(values) > 1 or "" in values:
            raise click.BadParameter("give it once, with a value that is not empty.")
        return values[0] if values else None

    return click.option(flag, type=type, metavar=metavar, help=help, multiple=True, callback=only_value)


def selectors(verb: str, *, with_id: bool = True) -> Callable[[F], F]:
    """Declare the flags that all these commands share. Their times are when an event was `verb`."""
    return together(
        selector("--broker", NAME, "Only this broker's or channel's events. A bare name is in default."),
        selector("--since", "TIME", f"Only events {verb} since {quantities.FORMS_OF_A_MOMENT}.", _moment),
        selector("--until", "TIME", f"Only events {verb} before this time or age.", _moment),
        *([selector("--id", "ID", "Only events with exactly this id.")] if with_id else []),
        selector("--type", "TYPE", "Only events of this type. A * stands for any text."),
        selector("--source", "SOURCE", "Only events with this `source` attribute. A * stands for any text."),
        option("--admin-port", type=PORT, default=9464, help="The admin port of a local instance."),
        option(
            "--release", type=object_name, metavar="NAMESPACE/NAME",
            help="Ask the pods of this Helm release instead, through kubectl and your kubeconfig.",
        ),
        option(
            "--output", "-o", type=click.Choice(["human", "json"]), default="human",
            help="json is an object a line.",
        ),
    )  # fmt: skip


def query_of(flags: Flags) -> dict[str, Any]:
    """Return the selecting flags that were given, but for --broker.

    A variable in place of such a flag is an error, since ignoring it would select more than was meant.
    """
    for name in ("trigger", "since", "until"):
        variable = f"GATEWAY_{name.upper()}"
        if name in flags and flags[name] is None and os.environ.get(variable):
            raise click.UsageError(f"{variable} does not select events. Use --{name}, or unset it.")
    if None not in (flags["since"], flags["until"]) and flags["since"] >= flags["until"]:
        raise click.UsageError("--since must be earlier than --until, as in --since 2h --until 1h.")
    return {name: flags[name] for name in ("trigger", *BY_EVENT) if flags.get(name) is not None}


def brokers_named(
    written: str | None, brokers: Mapping[str, KnownBroker], flag: str = "--broker"
) -> dict[str, KnownBroker]:
    """Return the brokers that a flag means, which without the flag are all. A kind may precede the name."""

    def is_meant(label: str) -> bool:
        name = label.partition(" (former ")[0]
        return written in (None, label, name) or is_name_of(written or "", name.partition("/")[2])

    meant = {label: broker for label, broker in brokers.items() if is_meant(label)}
    if written and not meant:
        names = {label.partition("/")[2] or label for label in brokers}
        raise _bad(flag, why_unknown(written, names, "broker"))
    return meant


def labels_with_trigger(written: str, brokers: Mapping[str, KnownBroker]) -> list[str]:
    return [
        label for label, each in brokers.items() if any(is_name_of(written, name) for name in each.triggers)
    ]


def require_trigger(
    written: str, brokers: Mapping[str, KnownBroker], flag: str = "--trigger", *, or_removed: bool = False
) -> None:
    """Refuse a name that means no trigger of these brokers."""
    names = {
        name for each in brokers.values() for name in each.triggers + (each.removed if or_removed else [])
    }
    if not any(is_name_of(written, name) for name in names):
        raise _bad(flag, why_unknown(written, names))


def refuse_if_ambiguous(labels: Collection[str], written: str, flag: str) -> None:
    """Refuse a name that leads to several brokers, as one that a Trigger and a Subscription share does."""
    if len(labels) > 1:
        choices = " or ".join(f"{flag} {label}" for label in labels)
        raise click.UsageError(on_one_line(f"{written} is ambiguous. Say which you mean: {choices}."))


def require_both_namespaces(origin: str, destination: str) -> None:
    """Refuse to send events to another namespace on the strength of a bare name, which is in `default`."""
    namespaces = [name.split("/")[-2] if "/" in name else "default" for name in (origin, destination)]
    if namespaces[0] != namespaces[1] and not ("/" in origin and "/" in destination):
        raise click.UsageError(
            on_one_line(
                f"This would send events of the namespace {namespaces[0]} to {namespaces[1]}. "
                "If you mean that, write both names as NAMESPACE/NAME."
            )
        )


def _bad(flag: str, problem: str) -> click.BadParameter:
    return click.BadParameter(on_one_line(problem), param_hint=flag)
