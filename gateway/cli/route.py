"""`gateway route`: shows where one request would go, with no server, Secret or network."""

import os
import sys
import uuid
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote, urlsplit

import click
import uvloop

from gateway.cli import route_printing
from gateway.cli.options import option
from gateway.cli.plan_options import address_options, file_options, manifest_paths, plan_settings
from gateway.cli.rehearsal import Fate, Journey, rehearse
from gateway.cli.route_names import Names, find
from gateway.cli.send_messages import DEFAULT_SOURCE, Outgoing, make_message, message_options, plain_message
from gateway.control.feeds.listing import list_files
from gateway.control.feeds.manifests import ManifestReader
from gateway.control.resolver.driver import Resolution, resolve
from gateway.control.resources.model import ObjectKey
from gateway.errors import ConfigError
from gateway.events.header_text import lines_of
from gateway.plan.model import SourcePlan
from gateway.telemetry import logs
from gateway.webhooks.providers.table import provider_of


@click.command()
@file_options
@address_options
@click.option("--source", metavar="NAME", help="The CloudEventsSource or WebhookSource to send to.")
@click.option("--broker", metavar="NAME", help="A broker or channel to send to, in place of a source.")
@click.option("--producer", metavar="NAME", help="Who sends it, if the source has several producers.")
@click.option("--path", metavar="/PATH[?QUERY]", help="The request's path. The default is the source's own.")
@message_options()
@click.option(
    "--expect", multiple=True, metavar="NAME,...",
    help="Exit with status 1 unless exactly these triggers and subscriptions get an event. Repeatable.",
)  # fmt: skip
@click.option("--expect-none", is_flag=True, help="Exit with status 1 if any of them gets an event.")
@option("--output", "-o", type=click.Choice(["human", "json"]), default="human", help="json is one object.")
def route(**flags: Any) -> None:
    """Show which triggers would get a request's events, and what they would get. Nothing is sent.

    The request needs no credentials, and the files need no Secrets. A NAME may also be NAMESPACE/NAME or
    KIND/NAMESPACE/NAME. The exit status is 1 if the request is refused, a delivery fails, or a trigger is
    not Ready.

    \b
    Example:
      gateway route -f manifests --source github -H 'X-GitHub-Event: push' -d @push.json --expect deploy,chat
    """
    if (flags["source"] is None) == (flags["broker"] is None):
        raise click.UsageError("Say where the request goes, with either --source or --broker.")
    logs.configure("error", "auto")
    catalog = ManifestReader().read(list_files(manifest_paths(flags))).catalog
    resolution = resolve(catalog.assuming_secrets(), plan_settings(flags))
    names = Names(resolution)
    key, source = _source(flags, names, resolution)
    expected = _expected(flags, names)
    message = _message(flags, source)
    head = _head(flags["path"], source, message)
    journey = uvloop.run(rehearse(resolution.plan, source, _producer(flags, source), head, message.body))

    problems = list(dict.fromkeys(_problems(journey, expected, names, resolution)))
    if flags["output"] == "json":
        click.echo(route_printing.as_json(journey, names, problems))
    else:
        click.echo("\n".join(route_printing.for_people(journey, key, names)))
    if problems:
        click.echo("\n".join(problems), err=True)
        sys.exit(1)


def _source(flags: dict[str, Any], names: Names, resolution: Resolution) -> tuple[ObjectKey, SourcePlan]:
    """Find the source, or the broker's own address. Raises ConfigError unless it is Ready."""
    what, among = ("source", names.sources) if flags["broker"] is None else ("broker", names.brokers)
    key = find(flags[what], among, what)
    if problems := list(_why_not_ready(resolution, {key})):
        raise ConfigError(*problems)
    return key, next(each for each in resolution.plan.sources if each.name == among[key])


def _expected(flags: dict[str, Any], names: Names) -> set[ObjectKey] | None:
    written = [name.strip() for listed in flags["expect"] for name in listed.split(",")]
    # An empty name is more likely a variable that is not set than a wish for no trigger.
    if "" in written or (written and flags["expect_none"]):
        raise click.UsageError("Give either --expect with the names of triggers, or --expect-none.")
    if not (written or flags["expect_none"]):
        return None
    return {find(name, names.triggers, "trigger") for name in written}


def _producer(flags: dict[str, Any], source: SourcePlan) -> str:
    """Choose the producer. With several, none is the default, since each has its own `allow`."""
    known, wanted = source.access.names if source.access else [], flags["producer"]
    if wanted in known:
        return str(wanted)
    if wanted is None and len(known) <= 1:
        return "".join(known)
    if not known:
        raise ConfigError("It takes events from anyone, so it has no producers. Remove --producer.")
    raise ConfigError(f"--producer must name one of the source's producers: {', '.join(known)}.")


def _message(flags: dict[str, Any], source: SourcePlan) -> Outgoing:
    provider = provider_of(source.webhook)
    is_plain = source.webhook and not provider
    if is_plain and (flags["type"] or flags["id"]):
        raise click.UsageError("This source sets an event's type and id itself. Use --data and --header.")
    flags["id"] = flags["id"] or str(uuid.uuid4())
    return plain_message(flags) if is_plain else make_message(flags, DEFAULT_SOURCE, provider)


def _head(path: str | None, source: SourcePlan, message: Outgoing) -> bytes:
    """Return the request line and the headers, as a client would write them."""
    headers = {"host": urlsplit(source.url or "").netloc, **message.headers}
    headers["content-length"] = str(len(message.body))
    return os.fsencode(f"POST {path or quote(source.routes[-1].path)} HTTP/1.1{lines_of(headers)}\r\n")


def _problems(
    journey: Journey, expected: set[ObjectKey] | None, names: Names, resolution: Resolution
) -> Iterator[str]:
    """Yield each reason for the exit status 1."""
    # Even one that no event has reached, since that may be for a mistake in the name of its broker.
    yield from _why_not_ready(resolution, set(names.triggers))
    if journey.refusal:
        yield f"The request is refused with {journey.status}."
    if journey.why_cut_short:
        yield journey.why_cut_short
    got = set()
    for visit in journey.visits:
        for result in visit.results:
            trigger = names.trigger(visit.stored.to, result.trigger)
            if result.fate is Fate.FAILED:
                yield f"{trigger} fails on an event."
            elif result.fate is Fate.DELIVERED:
                got.add(trigger)
    if expected is not None:
        yield from (f"{each} is expected to get an event, but gets none." for each in sorted(expected - got))
        yield from (f"{each} gets an event, but is not expected to." for each in sorted(got - expected))


def _why_not_ready(resolution: Resolution, keys: set[ObjectKey]) -> Iterator[str]:
    for status in resolution.statuses:
        if status.key in keys:
            yield from (f"{status.key} is not Ready. {each.message}" for each in status.problems)
