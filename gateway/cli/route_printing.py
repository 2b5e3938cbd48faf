"""Prints what `gateway route` has found, for people or as JSON."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from textwrap import indent
from typing import Any

import msgspec

from gateway.cli import printing
from gateway.cli.rehearsal import Fate, Journey, Sent, TriggerResult
from gateway.cli.route_names import Names
from gateway.control.resources.model import ObjectKey
from gateway.errors import on_one_line
from gateway.events.event import Event

_FATES = {
    Fate.DELIVERED: "gets it",
    Fate.UNMATCHED: "does not match",
    Fate.DROPPED: "matches, but drops it",
    Fate.FAILED: "matches, but FAILS",
    Fate.NOT_READY: "is NOT READY",
}


def for_people(journey: Journey, source: ObjectKey, names: Names) -> Iterator[str]:
    """Yield the response, and then each event in a broker with what each trigger does."""
    if refusal := journey.refusal:
        yield on_one_line(f"{source} refuses it with {journey.status}, {refusal.reason}: {refusal}")
        yield from _notes([f"cause: {refusal.cause}"] if refusal.cause else [], "  ")
    else:
        yield f"{source} responds with {journey.status}{'' if journey.sent else ', and sends nothing on'}."
    yield from _notes(journey.notes, "  ")
    yield from _all_sent(journey.sent, None, names, "  ")
    for visit in journey.visits:
        broker, event = visit.stored.to, visit.stored.content
        sender = f", from {names.trigger(*visit.sender)}" if visit.sender else ""
        yield f"\nIn {names.broker(broker)}{sender}:"
        yield indent(printing.for_people(event), "  ").rstrip()
        if not visit.results:
            yield "  It has no trigger."
        for result in sorted(visit.results, key=lambda each: each.fate is Fate.UNMATCHED):
            spec = f" {json.dumps(result.mismatch.filter, ensure_ascii=False)}" if result.mismatch else ""
            name = names.shown(names.trigger(broker, result.trigger))
            yield on_one_line(f"  {name} {_FATES[result.fate]}{spec}")
            yield from _notes(result.notes, "    ")
            yield from _all_sent(result.sent, event, names, "    ")


def _notes(notes: Sequence[str], margin: str) -> Iterator[str]:
    return (margin + on_one_line(note) for note in notes)


def _all_sent(sent: Sequence[Sent], given: Event | None, names: Names, margin: str) -> Iterator[str]:
    """Yield what went to HTTP sinks. An event for a broker is only counted, since it gets its own part."""
    for broker, count in Counter(each.to for each in sent if each.record).items():
        yield f"{margin}to {names.broker(broker)}: {count} event{'s' * (count > 1)}"
    for each in sent:
        if each.record:
            continue
        if given and (each.content.attributes, each.content.data) == (given.attributes, given.data):
            yield f"{margin}to {each.to}: the same event"
        else:
            yield f"{margin}to {each.to}:"
            yield indent(printing.for_people(each.content), f"{margin}  ").rstrip()


def as_json(journey: Journey, names: Names, problems: Sequence[str]) -> str:
    """Return one object, in which each trigger of the files has what it gets and what it misses."""
    triggers: dict[str, dict[str, list[Any]]] = {
        names.shown(key): {"gets": [], "misses": []} for key in names.triggers
    }
    for visit in journey.visits:
        for result in visit.results:
            trigger = triggers[names.shown(names.trigger(visit.stored.to, result.trigger))]
            if result.fate is Fate.DELIVERED:
                trigger["gets"] += (_sent_as_json(each, names) for each in result.sent)
            else:
                trigger["misses"].append(_miss_as_json(visit.stored.content, result, names))
    refusal = journey.refusal
    document = {
        "status": journey.status,
        "refusal": refusal and {"reason": refusal.reason, "detail": str(refusal), "cause": refusal.cause},
        "sent": [_sent_as_json(each, names) for each in journey.sent],
        "notes": journey.notes,
        "triggers": triggers,
        "problems": problems,
    }
    return msgspec.json.encode(document).decode()


def _miss_as_json(event: Event, result: TriggerResult, names: Names) -> dict[str, Any]:
    return {
        "id": event.attributes["id"],
        "outcome": result.fate,
        "filter": result.mismatch and result.mismatch.filter,
        "notes": result.notes,
        "sent": [_sent_as_json(each, names) for each in result.sent],
    }


def _sent_as_json(sent: Sent, names: Names) -> dict[str, Any]:
    form = "event" if "specversion" in sent.content.attributes else "plain"
    to = str(names.broker(sent.to)) if sent.record else sent.to
    return {"to": to, form: msgspec.Raw(printing.as_json(sent.content))}
