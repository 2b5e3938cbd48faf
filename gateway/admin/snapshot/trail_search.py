"""Finds events in a copy of the trail, and groups the requests and delivery steps of each."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote

from gateway.telemetry.facts import LONGEST_TEXT, EventName, RequestFacts, Step
from gateway.telemetry.trail import BatchMember, TrailRows

_MOST_STORIES = 20
_MOST_ROWS_IN_A_STORY = 50


@dataclass
class _Story:
    """All that the trail has about one event, or about one refused request whose event is not known."""

    event: EventName | None
    requests: dict[tuple[int, int], tuple[RequestFacts, int]] = field(default_factory=dict)
    """Each request with the event's index in it. The event at which a batch stopped is in two rings."""
    steps: list[Step] = field(default_factory=list)


def find_events(copy: Callable[[], TrailRows], wanted: str) -> dict[str, Any]:
    """Describe the events in whose rows this lower-case text occurs: whole ids first, then the newest."""
    trail = copy()
    wanted = wanted[:LONGEST_TEXT]
    ranks: dict[object, tuple[bool, float]] = {}
    for key, event, row in _rows(trail):
        if not wanted or wanted in _text_of(event, row):
            rank = _has_id(event, row, wanted), row.time
            ranks[key] = max(rank, ranks.get(key, rank))
    shown = sorted(ranks, key=ranks.__getitem__, reverse=True)[:_MOST_STORIES]
    stories = _stories(trail, set(shown))
    return {
        "event_count": len(ranks),
        "events": [_describe(stories[key], wanted) for key in shown],
        "trail_complete_since": trail.complete_since,
    }


def _key(event: EventName | None, row: object) -> object:
    """Return what the rows of one story share. CloudEvents with one source and id are one event."""
    return (event.source, event.id) if event else id(row)


def _arrivals(trail: TrailRows) -> Iterator[tuple[EventName | None, RequestFacts, int]]:
    """Yield each arrival's event, its request, and its index in that request."""
    for row in trail.arrivals:
        if isinstance(row, BatchMember):
            yield row.event, row.request, row.index
        else:
            yield row.event, row, row.refusal.index if row.refusal else 0


def _rows(trail: TrailRows) -> Iterator[tuple[object, EventName | None, RequestFacts | Step]]:
    for event, request, _ in _arrivals(trail):
        yield _key(event, request), event, request
    for step in trail.steps:
        yield _key(step.event, step), step.event, step


def _stories(trail: TrailRows, keys: set[object]) -> dict[object, _Story]:
    stories: dict[object, _Story] = {}
    for event, request, index in _arrivals(trail):
        if (key := _key(event, request)) in keys:
            stories.setdefault(key, _Story(event)).requests[id(request), index] = request, index
    for step in trail.steps:
        if (key := _key(step.event, step)) in keys:
            stories.setdefault(key, _Story(step.event)).steps.append(step)
    return stories


def _ids_of(event: EventName | None, row: RequestFacts | Step) -> list[str | None]:
    # In binary mode, an id may have been percent-encoded.
    ids: list[str | None] = [event.id, unquote(event.id)] if event else []
    return ids if isinstance(row, Step) else [*ids, _request_id_of(row), row.trace_id]


def _has_id(event: EventName | None, row: RequestFacts | Step, wanted: str) -> bool:
    """Whether the text is the whole id of the event, or of the row's request or trace."""
    return bool(wanted) and any(each and each.lower() == wanted for each in _ids_of(event, row))


def _request_id_of(request: RequestFacts) -> str | None:
    return request.refusal.request_id if request.refusal else request.request_id


def _text_of(event: EventName | None, row: RequestFacts | Step) -> str:
    """Return all the text by which a row can be found."""
    if isinstance(row, Step):
        parts = [row.broker, row.trigger, row.outcome, row.detail]
    else:
        parts = [row.source, row.producer, row.credential, row.client, str(row.status or "")]
        parts.append("duplicate" if row.duplicates else None)
        if refusal := row.refusal:
            parts += [refusal.reason, refusal.detail, refusal.cause, refusal.address]
        parts.append("refused" if refusal else "accepted")
    if event:
        parts += [event.source, event.type]
    return "\n".join(filter(None, parts + _ids_of(event, row))).lower()


def _describe(story: _Story, wanted: str) -> dict[str, Any]:
    # The cut spares the request that was searched for.
    requests = sorted(
        story.requests.values(), key=lambda each: (_has_id(None, each[0], wanted), each[0].time)
    )
    requests = sorted(requests[-_MOST_ROWS_IN_A_STORY:], key=lambda each: each[0].time)
    steps = sorted(story.steps, key=lambda step: step.time)
    event = story.event
    return {
        "id": event and event.id,
        "source": event and event.source,
        "type": event and event.type,
        "request_count": len(story.requests),
        "requests": [_describe_request(*each) for each in requests],
        "step_count": len(steps),
        "steps": [_describe_step(step) for step in steps[-_MOST_ROWS_IN_A_STORY:]],
    }


def _describe_request(request: RequestFacts, index: int) -> dict[str, Any]:
    refusal = request.refusal
    return {
        "time": request.time,
        "source": request.source or None,
        "producer": request.producer or None,
        "credential": request.credential,
        "client": request.client,
        "answer": _answer_for(request, index),
        "status": request.status,
        "batch_size": request.batch_size,
        "trace_id": request.trace_id,
        "request_id": _request_id_of(request),
        "reason": refusal and refusal.reason,
        "detail": refusal and refusal.detail,
        "cause": refusal and refusal.cause,
        "address": refusal and refusal.address,
    }


def _answer_for(request: RequestFacts, index: int) -> str:
    """Say in a word what became of the request's event at this index."""
    if request.duplicates >> index & 1:
        return "duplicate"
    if request.status is None:
        return "in_progress"
    return "refused" if request.refusal and index >= request.refusal.accepted_before else "accepted"


def _describe_step(step: Step) -> dict[str, Any]:
    return {
        "time": step.time,
        "broker": step.broker,
        "trigger": step.trigger,
        "outcome": step.outcome,
        "attempt": step.attempt,
        "detail": step.detail,
    }
