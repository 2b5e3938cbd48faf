"""The latest refusals, as the status page shows them."""

from typing import Any

from gateway.admin.snapshot.problems import PageProblem, Severity
from gateway.errors import Reason
from gateway.telemetry.facts import RequestFacts
from gateway.telemetry.health import FORWARDING_FAILURES, RECENT_SECONDS
from gateway.telemetry.refusals import RefusalRow

_SHOWN = 100
_NOT_THE_PRODUCERS = {*FORWARDING_FAILURES, Reason.SOURCE_NOT_READY, Reason.CLIENT_GONE}


def search_refusals(rows: list[RefusalRow], wanted: str) -> dict[str, Any]:
    """Return the rows that hold this lower-case text, and their number: whole ids first, then the newest."""
    matching = [row for row in rows if not wanted or wanted in _text_of(_describe(*row))]
    matching.sort(key=lambda row: (_has_id(row[0], wanted), row[0].time), reverse=True)
    return {"refusal_count": len(matching), "refusals": [_describe(*row) for row in matching[:_SHOWN]]}


def refused_producers(rows: list[RefusalRow], now: float) -> list[PageProblem]:
    """Give the latest refusal of each known producer that was refused lately, through no fault of ours.

    Strangers are refused all the time, and a source's own state tells of a sink that fails.
    """
    latest: dict[tuple[str, str], PageProblem] = {}
    for request, _ in sorted(rows, key=lambda row: row[0].time):
        refusal, name = request.refusal, request.producer
        if (
            refusal
            and name
            and now - request.time < RECENT_SECONDS
            and refusal.reason not in _NOT_THE_PRODUCERS
        ):
            message = f"{request.source} refused a request with {request.status}. {refusal.detail}"
            problem = PageProblem(Severity.WARNING, "refused", message, refusal.reason, request.time)
            latest[request.source, name] = problem.about("Producer", name)
    return [problem for _, problem in sorted(latest.items())]


def _has_id(request: RequestFacts, wanted: str) -> bool:
    assert request.refusal
    return request.refusal.request_id.lower() == wanted or bool(
        request.event and request.event.id.lower() == wanted
    )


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
