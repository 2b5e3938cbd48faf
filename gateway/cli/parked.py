"""`gateway parked`: list, replay and drop parked events through an instance's admin port."""

import json
import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

from gateway.cli.admin_client import Instances, connected, print_row, say, time_text
from gateway.cli.options import together
from gateway.cli.selection import (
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

_selection = together(
    selector("--trigger", NAME, "Only this trigger's or subscription's events. A bare name is in default."),
    selectors("parked"),
)


@click.group()
def parked() -> None:
    """Handle events that could not be delivered, through a running instance."""


@parked.command("list")
@_selection
def list_events(**flags: Any) -> None:
    """Show parked events, oldest first, and then the backlogs of removed triggers.

    \b
    Example:
      gateway parked list --trigger shop/payments --since 2h
    """
    with _handled("GET", flags) as outcomes:
        say(f"Parked: {outcomes.total()}.")


@parked.command()
@_selection
@selector(
    "--to",
    NAME,
    "Send those that this trigger's filter matches to its subscriber instead. It needs --trigger.",
)
def replay(**flags: Any) -> None:
    """Send each once more, to its trigger's subscriber alone. One that fails stays parked.

    \b
    Example:
      gateway parked replay --trigger shop/payments
      gateway parked replay --id evt_123
      gateway parked replay --trigger shop/old-name --to shop/new-name
    """
    if flags["to"] and not flags["trigger"]:
        raise click.UsageError("--to needs --trigger, or that subscriber would get every trigger's events.")
    if flags["to"]:
        require_both_namespaces(flags["trigger"], flags["to"])
    with _handled("PUT", flags) as outcomes:
        left, unmatched = outcomes["failed"] + outcomes["unmatched"], outcomes["unmatched"]
        why = f" The filter does not match {unmatched} of them." if unmatched else ""
        say(f"Replayed: {outcomes['done']}. Still parked: {left}.{why}")
    sys.exit(int(left > 0))


@parked.command()
@_selection
@click.option("--all", is_flag=True, help="Drop every parked event.")
@click.option(
    "--backlog", is_flag=True, help="Drop the events that wait for --trigger, and not its parked ones."
)
def drop(**flags: Any) -> None:
    """Delete parked events, or a trigger's backlog, for good.

    \b
    Example:
      gateway parked drop --until 7d
      gateway parked drop --trigger shop/payments --backlog
    """
    if flags["backlog"] and (flags["all"] or list(query_of(flags)) != ["trigger"]):
        raise click.UsageError("--backlog needs --trigger, and takes no other selection but --broker.")
    if not (flags["all"] or flags["broker"] or query_of(flags)):
        raise click.UsageError("Select with --trigger, --id, --until or the like, or say --all.")
    with _handled("DELETE", flags) as outcomes:
        say(f"Dropped: {outcomes.total()}.")


@contextmanager
def _handled(method: str, flags: Flags) -> Iterator[Counter[str]]:
    """Run the action on the selected events and print each. Count those `done`, `failed` and `unmatched`.

    The block then prints its summary, before any problem ends the command.
    """
    # By default stop at the time now. Otherwise an event that is parked again could be replayed for ever.
    query = {"until": time.time()} | query_of(flags) | ({"to": flags["to"]} if flags.get("to") else {})
    outcomes = Counter[str]()
    with connected(flags) as instances:
        brokers, name = brokers_named(flags["broker"], instances.brokers), flags["trigger"]
        if "to" in query:
            require_trigger(flags["to"], instances.brokers, "--to")
        if name and method != "GET":
            refuse_if_ambiguous(labels_with_trigger(name, brokers), name, "--broker")
        for broker in brokers:
            for step in _steps(instances, broker, method, query, of_backlog=flags.get("backlog", False)):
                outcomes.update(
                    _print({"broker": broker, **each}, flags["output"]) for each in step["events"]
                )
                instances.show_progress(f"So far: {outcomes.total()}.")
        if instances.is_interrupted or (instances.problems and method != "GET"):
            say("This stopped early, so the counts are partial. `gateway parked list` shows what is left.")
        elif name and not (outcomes or instances.problems):
            # Only now, since a store can hold events of a removed trigger that the instance has yet to count.
            require_trigger(name, brokers, or_removed=True)
        if flags["id"] and not outcomes and method != "GET":
            instances.found_nothing(f"No parked event has the id {flags['id']} and matches the selection.")
        yield outcomes


def _steps(
    instances: Instances, broker: str, method: str, query: Flags, *, of_backlog: bool
) -> Iterator[dict[str, Any]]:
    """Ask one instance, or for a backlog every one, since on Kafka each has only its own partitions."""
    left = 0
    for port in instances.brokers[broker].ports[: None if of_backlog else 1]:
        for step in instances.steps(broker, method, "/backlog" if of_backlog else "/parked", query, port):
            left = step.get("left", 0)
            yield step
    if left:
        instances.problems.append(
            f"Not dropped: {left}. They are being sent, or this instance has yet to read them."
        )


def _print(event: dict[str, Any], output: str) -> str:
    """Print an event that was handled, and return the outcome."""
    if event.get("unmatched"):
        outcome, why = "unmatched", f"not sent: {event['failure']}"
    elif event.get("failure"):
        outcome, why = "failed", f"failed again: {event['failure']}"
    elif "failure" in event:
        outcome, why = "done", f"delivered, after: {event['reason']}"
    else:
        outcome, why = "done", event["reason"]
    if output == "json":
        click.echo(json.dumps(event))
    else:
        print_row(time_text(event["parked_at"]), event["trigger"], event["type"], event["id"], why)
    return outcome
