"""The sources, as the status page shows them."""

from collections.abc import Iterable
from typing import Any

from gateway.edge.limits.quota import QuotaCounter
from gateway.edge.producer import Caller, Producer
from gateway.edge.source import Source

_MOST_SHOWN = 50
_MOST_PRODUCERS = 100


def describe_sources(sources: Iterable[Source], wanted: str) -> dict[str, Any]:
    """Describe the sources that match the search text: those with a problem first, then the busiest."""
    matching = [
        source
        for source in sources
        if not wanted
        or any(wanted in text.lower() for text in (source.name, source.plan.url or "", *source.producers))
    ]
    matching.sort(
        key=lambda source: (
            source.plan.problem is None,
            -source.recorder.activity.recent_requests,
            source.name,
        )
    )
    return {
        "source_count": len(matching),
        "sources": [_describe(source) for source in matching[:_MOST_SHOWN]],
    }


def _describe(source: Source) -> dict[str, Any]:
    plan = source.plan
    producers = sorted(
        (each for each in source.producers.values() if each.name), key=lambda each: -each.usage.requests
    )
    return {
        "name": source.name,
        "state": _state_of(source),
        "problem": plan.problem,
        "url": plan.url,
        "sink": plan.sink and (plan.sink.broker or plan.sink.shown),
        "open": plan.access is None and plan.can_serve,
        "internal": not plan.public,
        "limit": plan.rate_limit and plan.rate_limit.per_second,
        "activity": source.recorder.activity.series(),
        "producers": [_describe_producer(each, source) for each in producers[:_MOST_PRODUCERS]],
    }


def _state_of(source: Source) -> str:
    if not (source.plan.can_serve and source.sink):
        return "broken"
    return "degraded" if source.plan.problem else "ready"


def _describe_producer(producer: Producer, source: Source) -> dict[str, Any]:
    usage, quota = producer.usage, producer.quota
    return {
        "name": producer.name,
        "requests": usage.requests,
        "refused": usage.refused,
        "events": usage.events,
        "last_login": usage.last_login,
        "limit": producer.limiter and producer.limiter.limit.per_second,
        "quota": quota and _describe_quota(quota),
        "credentials": [_describe_credential(each) for each in source.callers if each.producer is producer],
    }


def _describe_credential(caller: Caller) -> dict[str, Any]:
    latest = caller.use.latest
    return {
        "entry": caller.entry,
        "loaded_at": caller.use.loaded_at,
        "last_used": latest and latest.time,
        "last_client": latest and latest.client,
    }


def _describe_quota(counter: QuotaCounter) -> dict[str, int]:
    left, resets_in, _ = counter.standing()
    return {"size": counter.quota.events, "left": left, "resets_in": resets_in}
