"""Keeps the latest refusal of each kind for the status page, with a count of those like it."""

from collections.abc import Hashable
from typing import Any

from gateway.bounds.bounded_dict import BoundedDict
from gateway.errors import Reason
from gateway.telemetry.facts import RefusalFacts, RequestFacts
from gateway.telemetry.health import FORWARDING_FAILURES, RECENT_SECONDS
from gateway.telemetry.problems import Problem, Severity

_MOST_GROUPS = 500
_MOST_ROWS_IN_A_GROUP = 10
_SHOWN = 100
_ABOUT_AN_EVENT_TYPE = (Reason.NOT_ALLOWED, Reason.SCHEMA_MISMATCH, Reason.SINK_REFUSED)
_ABOUT_THE_FORM = (Reason.INVALID_EVENT, Reason.MALFORMED_REQUEST, Reason.UNSUPPORTED_FORMAT)
_NOT_THE_PRODUCERS = {*FORWARDING_FAILURES, Reason.SOURCE_NOT_READY, Reason.CLIENT_GONE}

RefusalRow = tuple[RequestFacts, int]
"""The latest request with one fault, and the number of all with that fault."""


class LatestRefusals:
    """Groups refusals by source, producer and reason. In a group, each different fault has its own row.

    A client can vary its fault at will. That pushes out only the rows of its own group.
    """

    def __init__(self) -> None:
        self._groups: BoundedDict[Hashable, BoundedDict[str | None, RefusalRow]]
        self._groups = BoundedDict(_MOST_GROUPS)

    def add(self, request: RequestFacts, refusal: RefusalFacts) -> None:
        key = request.source, request.producer, refusal.reason
        rows = self._groups.get(key) or BoundedDict(_MOST_ROWS_IN_A_GROUP)
        self._groups.put(key, rows)
        fault = _fault_of(request, refusal)
        _, count = rows.get(fault, (request, 0))
        rows.put(fault, (request, count + 1))

    def copy(self) -> list[RefusalRow]:
        """Return the rows at this moment, which another thread may read."""
        return [row for group in self._groups.values() for row in group.values()]


def search_refusals(rows: list[RefusalRow], wanted: str) -> dict[str, Any]:
    """Return the newest rows that hold this lower-case text, and the number of all that do."""
    matching = [row for row in rows if not wanted or wanted in _text_of(_describe(*row))]
    matching.sort(key=lambda row: row[0].time, reverse=True)
    return {"refusal_count": len(matching), "refusals": [_describe(*row) for row in matching[:_SHOWN]]}


def refused_producers(rows: list[RefusalRow], now: float) -> list[Problem]:
    """Give the latest refusal of each known producer that was refused lately, through no fault of ours.

    Strangers are refused all the time, and a source's own state tells of a sink that fails.
    """
    latest: dict[tuple[str, str], Problem] = {}
    for request, _ in sorted(rows, key=lambda row: row[0].time):
        refusal, name = request.refusal, request.producer
        if (
            refusal
            and name
            and now - request.time < RECENT_SECONDS
            and refusal.reason not in _NOT_THE_PRODUCERS
        ):
            message = f"{request.source} refused a request with {request.status}. {refusal.detail}"
            problem = Problem(Severity.WARNING, "refused", message, refusal.reason, request.time)
            latest[request.source, name] = problem.about("Producer", name)
    return [problem for _, problem in sorted(latest.items())]


def _fault_of(request: RequestFacts, refusal: RefusalFacts) -> str | None:
    """Return what tells apart the refusals with one reason that need different fixes."""
    if refusal.reason in _ABOUT_AN_EVENT_TYPE:
        return request.event.type if request.event else None
    return refusal.detail if refusal.reason in _ABOUT_THE_FORM else refusal.address


def _describe(request: RequestFacts, count: int) -> dict[str, Any]:
    refusal, event = request.refusal, request.event
    assert refusal
    return {
        "time": request.time,
        "count": count,
        "source": request.source,
        "producer": request.producer or None,
        "client": request.client,
        "status": request.status,
        "reason": refusal.reason.value,
        "detail": refusal.detail,
        "cause": refusal.cause,
        "address": refusal.address,
        "request_id": refusal.request_id,
        "event": event and {"id": event.id, "source": event.source, "type": event.type},
    }


def _text_of(row: dict[str, Any]) -> str:
    parts = [value for name, value in row.items() if name not in ("time", "count", "event")]
    return " ".join(str(part) for part in (*parts, *(row["event"] or {}).values()) if part).lower()
