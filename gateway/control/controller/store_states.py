"""Turns the broker pods' reports into the condition StoreReady. No I/O.

Only statuses follow from it, and never a Plan. So a store's outage stops no source and no trigger.
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

import msgspec
from msgspec import structs

from gateway.control.feeds.store_reports import StoreReport, store_id
from gateway.control.resolver.kinds.hubs import HubKind
from gateway.control.resolver.kinds.table import kind_named
from gateway.control.resolver.status import Problem, Status
from gateway.plan.model import Plan

STORE_READY = "StoreReady"
# Longer than a renewal plus a watch that has gone silent, and than a pod's drain.
REPORT_LIFE_SECONDS = 45

_NOT_REPORTED = "StoreNotReported"
_NOT_TRIED = Problem(STORE_READY, _NOT_REPORTED, "No broker pod has tried the store yet.", is_unknown=True)
_NO_POD = Problem(
    STORE_READY,
    "NoBrokerPod",
    f"No broker pod has reported for {REPORT_LIFE_SECONDS} s. "
    "Check that one is running and ready, and that it reaches the API server.",
)
_UNREADABLE = Problem(
    STORE_READY,
    _NOT_REPORTED,
    "The controller cannot read the broker pods' reports. Restore its Role with helm upgrade.",
    is_unknown=True,
)


class StoreStates(NamedTuple):
    """The state of every store."""

    reported: Mapping[str, Problem | None]
    """By `store_id`. None stands for a store that works."""
    otherwise: Problem

    def added_to(self, statuses: Iterable[Status], plan: Plan) -> list[Status]:
        """Return the statuses, with each store's problem first among those of its broker or channel."""
        stores = {broker.name: store_id(broker) for broker in plan.brokers if broker.store}
        # By address, because a Channel may only show the state of another channel, whose address it has.
        problems = {
            source.url: self.reported.get(stores[source.name], self.otherwise)
            for source in plan.sources
            if source.is_ingress and source.name in stores
        }
        return [
            replace(status, problems=(problem, *status.problems))
            if (problem := problems.get(status.url)) and has_a_store(status)
            else status
            for status in statuses
        ]


UNREADABLE = StoreStates({}, _UNREADABLE)


def has_a_store(status: Status) -> bool:
    """Whether this is the status of a broker or channel that the broker pods are to run."""
    return bool(status.url) and isinstance(kind_named(status.key.group, status.key.kind), HubKind)


class _Received(NamedTuple):
    text: str
    report: StoreReport | None
    """Without its time. None if it cannot be read."""
    at: float


class ReceivedReports:
    """The broker pods' reports. One that has not changed for a while, by our own clock, has expired."""

    def __init__(self, now: float) -> None:
        self._received: dict[str, _Received] = {}
        self._silent_since = now

    def update(self, texts: Mapping[str, str], now: float) -> None:
        """Take the reports that the Lease has now, by their annotations."""
        self._received = {key: each for key, each in self._received.items() if each.text == texts.get(key)}
        for key in texts.keys() - self._received.keys():
            self._received[key] = _Received(texts[key], _decoded(texts[key]), now)
            self._silent_since = now

    def restart_timeouts(self, now: float) -> None:
        """Count every report as just renewed, because no renewal could arrive until now."""
        self._received = {key: each._replace(at=now) for key, each in self._received.items()}
        self._silent_since = now

    def expect_no_report(self, now: float) -> None:
        """Note that there is no store yet. A pod reports only once it has had one."""
        self._silent_since = now

    def expired(self, now: float) -> list[str]:
        """Name the annotations of the pods that are gone."""
        return [key for key, each in self._received.items() if now - each.at >= REPORT_LIFE_SECONDS]

    def states(self, now: float) -> StoreStates:
        expired = self.expired(now)
        reports = [each.report for key, each in self._received.items() if each.report and key not in expired]
        of_stopped_pods = _problems_by_store(report for report in reports if report.is_last)
        current = _problems_by_store(report for report in reports if not report.is_last)
        is_silent = now - self._silent_since >= REPORT_LIFE_SECONDS
        return StoreStates(of_stopped_pods | current, _NO_POD if is_silent else _NOT_TRIED)


def _decoded(text: str) -> StoreReport | None:
    try:
        return structs.replace(msgspec.json.decode(text, type=StoreReport), written_at="")
    except (msgspec.DecodeError, RecursionError):
        return None


def _problems_by_store(reports: Iterable[StoreReport]) -> dict[str, Problem | None]:
    """Judge each store that these pods have tried. It works only if it does in all of them."""
    causes: dict[str, dict[str, str | None]] = {}
    for report in reports:
        for cause, stores in ((None, report.working), *report.failing.items()):
            for store in stores:
                causes.setdefault(store, {})[report.pod] = cause
    return {store: _problem(by_pod) for store, by_pod in causes.items()}


def _problem(causes: Mapping[str, str | None]) -> Problem | None:
    failures = sorted((pod, cause) for pod, cause in causes.items() if cause is not None)
    if not failures:
        return None
    pod, cause = failures[0]
    where = ""
    if len(failures) < len(causes):
        where = f" in {len(failures)} of {len(causes)} broker pods, such as {pod}"
    message = f"The store fails{where}: {cause.rstrip('.')}. Events get 503 until it works again."
    return Problem(STORE_READY, "StoreUnavailable", message)
