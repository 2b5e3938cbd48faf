"""`gateway events`: list, show and replay the events in a broker's history."""

import base64
import json
import math
import sys
import time
from collections.abc import Iterator
from itertools import islice
from operator import itemgetter
from typing import Any

import click

from gateway.cli.admin_client import AdminError, Instances, KnownBroker, connected, print_row, say, time_text
from gateway.cli.selection import (
    BY_EVENT,
    NAME,
    Flags,
    brokers_named,
    labels_with_trigger,
    query_of,
    refuse_if_ambiguous,
    require_both_namespaces,
    require_trigger,
    selector,
    selectors,
)
from gateway.cli.story import Story

_LATEST = 100
_MOST_SHOWN = 20
_LONGEST_STALL_SECONDS = 600


@click.group()
def events() -> None:
    """Look at the events that a broker has accepted, and send them again."""


@events.command("list")
@selector("--trigger", NAME, "Only events that this trigger's filter matches now.")
@selectors("accepted")
def list_events(**flags: Any) -> None:
    """Show the selected events, oldest first. With no time or attribute to go by, show the latest 100.

    \b
    Example:
      gateway events list --broker shop/default --since 2h --type 'com.stripe.*'
    """
    query, count = query_of(flags), 0
    with connected(flags) as instances:
        brokers = list(_running(instances, flags["broker"]))
        if flags["trigger"]:
            # These are the events that a replay with the same flags would send.
            origin, query["to_broker"] = _ends_of_a_replay(instances, {**flags, "to_broker": None})
            brokers = [origin]
        only_latest = query.keys().isdisjoint(BY_EVENT)
        searches = [_search(instances, each, query | {"newest_first": only_latest}) for each in brokers]
        if only_latest:
            latest = [event for search in searches for event in reversed(list(islice(search, _LATEST)))]
            searches = [iter(sorted(latest, key=itemgetter("accepted_at"))[-_LATEST:])]
        for event in (event for search in searches for event in search):
            count += 1
            if flags["output"] == "json":
                click.echo(json.dumps(event))
            else:
                when = time_text(event["accepted_at"], "milliseconds")
                cells = [when, event["broker"], event["type"], event["id"], event["source"]]
                if "refusalreason" in event["attributes"]:
                    cells.append(event["attributes"]["refusalreason"])
                print_row(*cells)
        more = " These are the latest. Use --since for more." if count == _LATEST and only_latest else ""
        say(f"Listed: {count}.{more}")


@events.command()
@click.argument("id", metavar="ID")
@selectors("accepted", with_id=False)
@click.option("--data", is_flag=True, help="Write the exact bytes of the event's data, and nothing else.")
def show(**flags: Any) -> None:
    """Show one event: its attributes, its data, who sent it, and what each trigger did with it.

    \b
    Example:
      gateway events show evt_123 --broker shop/default
      gateway events show evt_123 --release events/gateway --data > body.json
    """
    if not flags["id"]:
        raise click.UsageError("The ID is empty.")
    with connected(flags, with_edge=not flags["data"]) as instances:
        story = _gather(instances, flags)
        if story.is_empty:
            instances.found_nothing(f"No event with the id {flags['id']} was found.")
        elif flags["data"]:
            _write_data(story, instances)
        else:
            click.echo(json.dumps(story.as_json()) if flags["output"] == "json" else story.as_text())


@events.command()
@selector("--trigger", NAME, "The trigger or subscription that gets those that its filter matches.")
@selector("--to-broker", NAME, "Another broker, which gets the events of --broker as new ones.")
@selectors("accepted")
@click.option("--dry-run", is_flag=True, help="Only count the events.")
def replay(**flags: Any) -> None:
    """Deliver events again, with their own ids and bytes, and the header gateway-replay.

    When the command returns, they are stored for delivery, with the trigger's retries and limits.

    \b
    Example:
      gateway events replay --trigger shop/billing --since 1h --dry-run
      gateway events replay --trigger shop/billing --id evt_123
      gateway events replay --broker shop/refused --to-broker shop/default --since 1d
    """
    query = query_of(flags)
    if not (flags["broker"] if flags["to_broker"] else flags["trigger"]):
        raise click.UsageError("Say where the events go: --trigger, or --broker with --to-broker.")
    if not (query.keys() & BY_EVENT or flags["dry_run"]):
        raise click.UsageError("Select the events with --since, --until, --id, --type or --source.")
    with connected(flags) as instances:
        origin, destination = _ends_of_a_replay(instances, flags)
        query |= {"to_broker": destination, "dry_run": flags["dry_run"]}
        count, rest = _replay(instances, origin, query)
        if flags["output"] == "json":
            click.echo(json.dumps({"count": count, "dry_run": flags["dry_run"], "rest": rest}))
        else:
            click.echo(f"{'Would replay' if flags['dry_run'] else 'Queued for delivery'}: {count}.")
        if rest:
            times = " ".join(f"--{name} {moment}" for name, moment in rest.items())
            say(f"This stopped early. To go on, run it again with {times}")
        elif flags["id"] and not count:
            instances.found_nothing(
                f"No event with the id {flags['id']} is in history and matches the selection and the filter."
            )


def _running(instances: Instances, written: str | None, flag: str = "--broker") -> dict[str, KnownBroker]:
    running = {label: broker for label, broker in instances.brokers.items() if not broker.is_former}
    return brokers_named(written, running, flag)


def _history_steps(instances: Instances, broker: str, method: str, query: Flags) -> Iterator[dict[str, Any]]:
    """Yield the steps through one broker's history, and say what they could not reach."""
    unreadable = 0
    for step in instances.steps(broker, method, "/history", query):
        if "begins" in step:
            begins = step["begins"]
            reach = f"begins at {time_text(begins)}. Any earlier events are gone" if begins else "is empty"
            is_short = query.get("since", math.inf) < (begins or math.inf)
            (say if is_short else instances.if_nothing_is_found.append)(f"The history of {broker} {reach}.")
        unreadable += step["unreadable"]
        yield step
    if unreadable:
        say(f"Records of {broker} that cannot be read, and are left out: {unreadable}.")


def _search(instances: Instances, broker: str, query: Flags) -> Iterator[dict[str, Any]]:
    for step in _history_steps(instances, broker, "GET", query):
        yield from ({"broker": broker, **event} for event in step["events"])
        if step["next"]:
            where = f"The search of {broker} has got to {time_text(step['reached'], 'microseconds')}."
            (say if instances.is_interrupted else instances.show_progress)(where)


def _gather(instances: Instances, flags: Flags) -> Story:
    """Ask each broker for the event, and each instance for its part of the trail."""
    query, story = query_of(flags) | {"data": True}, Story()
    # A parked event goes by the time at which it was parked.
    of_parked = {name: value for name, value in query.items() if name != "until"}
    brokers = brokers_named(flags["broker"], instances.brokers)
    for broker, known in brokers.items():
        found = () if known.is_former else _search(instances, broker, query)
        story.accepted += islice(found, _MOST_SHOWN + 1 - len(story.accepted))
        steps = instances.steps(broker, "GET", "/parked", of_parked)
        parked = ({"broker": broker, **event} for step in steps for event in step["events"])
        story.parked += islice(parked, _MOST_SHOWN + 1 - len(story.parked))
    if max(len(story.accepted), len(story.parked)) > _MOST_SHOWN:
        instances.problems.append(
            "More events may have this id. Narrow it with --source, --since or --broker."
        )
    for port in () if flags["data"] else instances.ports:
        try:
            trail = port.ask(
                "GET", "/trail", {name: flags[name] for name in ("id", "type", "source") if flags[name]}
            )
            story.add_trail(port.pod, trail["events"], instances.brokers.keys() - brokers.keys())
        except AdminError as error:
            instances.problems.append(str(error))
    return story


def _write_data(story: Story, instances: Instances) -> None:
    versions = {event["data_base64"] for event in (*story.accepted, *story.parked)}
    if len(versions) > 1:
        instances.problems.append(
            "The events with this id differ in their data. Choose one with --source, --since or --until."
        )
    elif not instances.is_interrupted:
        sys.stdout.buffer.write(base64.b64decode(versions.pop()))


def _ends_of_a_replay(instances: Instances, flags: Flags) -> tuple[str, str]:
    """Return the broker whose history is read, and the one that delivers it."""
    name, broker, to_broker = flags["trigger"], flags["broker"], flags["to_broker"]
    origins = list(_running(instances, broker)) if broker else []
    refuse_if_ambiguous(origins, broker, "--broker")
    named = _running(instances, to_broker, "--to-broker")
    if name:
        require_trigger(name, named)
    destinations = labels_with_trigger(name, named) if name else list(named)
    if name and origins and origins[0] in destinations:
        return origins[0], origins[0]
    refuse_if_ambiguous(destinations, to_broker or name, "--to-broker" if broker else "--broker")
    if broker:
        require_both_namespaces(broker, to_broker or name)
    return (origins or destinations)[0], destinations[0]


def _replay(instances: Instances, broker: str, query: Flags) -> tuple[int, dict[str, str] | None]:
    """Return how many events were queued and, if the replay stopped early, the times that select the rest."""
    count, rest, moved_at = 0, None, time.monotonic()
    missed: list[float] = []
    for step in _history_steps(instances, broker, "PUT", query):
        count += step["count"]
        rest = {name: time_text(moment, "microseconds") for name, moment in step["rest"].items() if moment}
        moved_at = moved_at if step["is_waiting"] else time.monotonic()
        missed += step.get("missed", ())
        instances.problems += [f"{each['id']} was left out. {each['why']}" for each in step["left_out"]]
        if "problem" in step or time.monotonic() - moved_at > _LONGEST_STALL_SECONDS:
            instances.problems.append(step.get("problem", "Nothing could be queued for ten minutes."))
            break
        if step["next"] is None:
            rest = None
        else:
            waits = " Waiting for deliveries, or for room under the cap." if step["is_waiting"] else ""
            instances.show_progress(f"So far: {count}, up to {time_text(step['rest']['since'])}.{waits}")
    if missed:
        since, until = (time_text(each, "milliseconds") for each in (min(missed), max(missed)))
        instances.problems.append(
            f"History gave way meanwhile. Events from {since} to {until} may be left out."
        )
    return count, rest
