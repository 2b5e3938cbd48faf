"""`gateway parked`: list, replay and drop parked events through an instance's admin port."""

import json
import os
import sys
import time
from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

import click
import httpx

from gateway.cli.options import PORT, option, together
from gateway.errors import on_one_line
from gateway.values import quantities
from gateway.values.trigger_names import why_unknown

_SELECTORS = ("trigger", "since", "until")


class _EventsLeft(Exception):
    """A part of a backlog could not be dropped."""


def _moment(text: str) -> float:
    try:
        return quantities.moment(text, time.time())
    except ValueError as error:
        raise ValueError(f"{text!r} {error}.") from None


def _trigger_name(text: str) -> str:
    if not text:
        raise ValueError("the name is empty. Write NAME or NAMESPACE/NAME.")
    return text


# The flags that select events have no variables, so the command line alone says what is dropped.
_selection = together(
    click.option(
        "--trigger",
        type=_trigger_name,
        metavar="[NAMESPACE/]NAME",
        help="Only this trigger's or subscription's events. A bare name is in the namespace default.",
    ),
    click.option(
        "--since",
        type=_moment,
        metavar="TIME",
        help=f"Only events parked since {quantities.FORMS_OF_A_MOMENT}.",
    ),
    click.option("--until", type=_moment, metavar="TIME", help="Only events parked before this time or age."),
    option("--admin-port", type=PORT, default=9464, help="The admin port of an instance on this machine."),
    option(
        "--output",
        "-o",
        type=click.Choice(["human", "json"]),
        default="human",
        help="json is a line an event.",
    ),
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
    click.echo(f"Parked: {_handle('GET', flags).total()}.", err=True)


@parked.command()
@_selection
@click.option(
    "--to",
    type=_trigger_name,
    metavar="[NAMESPACE/]NAME",
    help="Send those that this trigger's filter matches to its subscriber instead. It needs --trigger.",
)
def replay(**flags: Any) -> None:
    """Send each once more, to its trigger's subscriber alone. One that fails stays parked.

    \b
    Example:
      gateway parked replay --trigger shop/payments
      gateway parked replay --trigger shop/old-name --to shop/new-name
    """
    if flags["to"] and not flags["trigger"]:
        raise click.UsageError("--to needs --trigger, or that subscriber would get every trigger's events.")
    outcomes = _handle("PUT", flags)
    left = outcomes["failed"] + outcomes["unmatched"]
    unmatched = (
        f" The filter does not match {outcomes['unmatched']} of them." if outcomes["unmatched"] else ""
    )
    click.echo(f"Replayed: {outcomes['done']}. Still parked: {left}.{unmatched}", err=True)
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
    if flags["backlog"] and (flags["all"] or list(_selected(flags)) != ["trigger"]):
        raise click.UsageError("--backlog needs --trigger, and takes no --since, --until or --all.")
    if not flags["all"] and not _selected(flags):
        raise click.UsageError("Select with --trigger, --since or --until, or say --all.")
    click.echo(f"Dropped: {_handle('DELETE', flags).total()}.", err=True)


def _selected(flags: dict[str, Any]) -> dict[str, Any]:
    """Return the selecting flags that were given.

    A variable in place of such a flag is an error, since ignoring it would select more than was meant.
    """
    for name in _SELECTORS:
        variable = f"GATEWAY_{name.upper()}"
        if flags[name] is None and os.environ.get(variable):
            raise click.UsageError(f"{variable} does not select events. Use --{name}, or unset it.")
    if None not in (flags["since"], flags["until"]) and flags["since"] >= flags["until"]:
        raise click.UsageError("--since must be earlier than --until, as in --since 2h --until 1h.")
    return {name: flags[name] for name in _SELECTORS if flags[name] is not None}


def _handle(method: str, flags: dict[str, Any]) -> Counter[str]:
    """Run the action on the selected events and print each. Count those `done`, `failed` and `unmatched`."""
    outcomes = Counter[str]()
    for event in _events(method, flags):
        if event.get("unmatched"):
            outcome, why = "unmatched", f"not sent: {event['failure']}"
        elif event.get("failure"):
            outcome, why = "failed", f"failed again: {event['failure']}"
        else:
            outcome, why = "done", event["reason"]
        outcomes[outcome] += 1
        if flags["output"] == "json":
            click.echo(json.dumps(event))
        else:
            when = datetime.fromtimestamp(event["parked_at"], UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
            line = "  ".join(
                str(part or "-") for part in (when, event["trigger"], event["type"], event["id"], why)
            )
            click.echo(on_one_line(line))
    return outcomes


def _events(method: str, flags: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Send the request for each broker, page by page, and yield the events that it handled."""
    # By default stop at the time now. Otherwise an event that is parked again could be replayed for ever.
    selection: dict[str, Any] = (
        {"until": time.time()} | _selected(flags) | ({"to": flags["to"]} if flags.get("to") else {})
    )
    url = f"http://127.0.0.1:{flags['admin_port']}"
    path = "/backlog" if flags.get("backlog") else "/parked"
    problems = []
    try:
        with httpx.Client(base_url=url, timeout=900, trust_env=False) as client:
            triggers = client.get("/triggers").raise_for_status().json()
            if "to" in selection:
                _require_known("--to", selection["to"], triggers["configured"])
            has_found_any = False
            for broker in client.get("/brokers").raise_for_status().json():
                try:
                    for event in _events_of(broker, client, method, path, selection):
                        has_found_any = True
                        yield event
                except _EventsLeft as error:
                    problems.append(str(error))
                except httpx.HTTPStatusError as error:
                    # One store that fails must not hide the other brokers' events.
                    problems.append(f"For {broker}, {url} {_answer_in(error)}")
            # Only now, since a store can hold events of a removed trigger that the instance has yet to count.
            if "trigger" in selection and not (has_found_any or problems):
                _require_known(
                    "--trigger", selection["trigger"], triggers["configured"] + triggers["removed"]
                )
    except httpx.HTTPStatusError as error:
        problems.append(f"{url} {_answer_in(error)}")
    except httpx.ConnectError as error:
        problems.append(f"No instance answers at {url}: {error}. For a pod, use kubectl port-forward.")
    except httpx.HTTPError as error:
        problems.append(
            f"The response from {url} broke off: {str(error).rstrip('.')}. More events may have been handled "
            "than are shown. `gateway parked list` shows those that are left."
        )
    if problems:
        sys.exit("\n".join(problems))


def _require_known(flag: str, name: str, triggers: list[str]) -> None:
    if problem := why_unknown(name, triggers):
        raise click.BadParameter(on_one_line(problem), param_hint=flag)


def _events_of(
    broker: str, client: httpx.Client, method: str, path: str, selection: dict[str, Any]
) -> Iterator[dict[str, Any]]:
    query = {**selection, "broker": broker}
    while True:
        step = client.request(method, path, params=query).raise_for_status().json()
        yield from ({"broker": broker, **event} for event in step["events"])
        if step.get("left"):
            raise _EventsLeft(
                f"Not dropped: {step['left']}. They are being sent, or this instance has yet to read them."
            )
        if step["next"] is None:
            return
        query["after"] = step["next"]


def _answer_in(error: httpx.HTTPStatusError) -> str:
    return f"answered {error.response.status_code}: {error.response.text[:500].strip()}"
