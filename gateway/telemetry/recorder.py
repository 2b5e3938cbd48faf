"""Records requests: all of them in the metrics, and a sample of the refusals in the log."""

import logging
from dataclasses import dataclass, field
from functools import cached_property

from prometheus_client import Counter

from gateway.errors import Reason, Refusal
from gateway.telemetry.activity import Activity
from gateway.telemetry.logs import LogThrottle, log
from gateway.telemetry.metrics import Metrics
from gateway.telemetry.plain_metrics import Count, Durations
from gateway.telemetry.refusals import LatestRefusals, RefusedRequest


@dataclass(frozen=True)
class Telemetry:
    """Where an instance records what happens."""

    metrics: Metrics = field(default_factory=Metrics)
    throttle: LogThrottle = field(default_factory=LogThrottle)
    refusals: LatestRefusals = field(default_factory=LatestRefusals)


class Recorder:
    """Records the requests to one source. With an empty name, it records those that reach no source.

    A metric's series appears when it is first used.
    """

    def __init__(self, source: str, telemetry: Telemetry) -> None:
        self.activity = Activity()
        self._source = source
        self._metrics = telemetry.metrics
        self._throttle = telemetry.throttle
        self._latest = telemetry.refusals
        self._requests: dict[int, Count] = {}
        self._refusals: dict[Reason, Counter] = {}
        self._unlogged: dict[Reason, int] = {}

    @cached_property
    def events(self) -> Count:
        return self._metrics.events.labels(self._source)

    @cached_property
    def sink_seconds(self) -> Durations:
        return self._metrics.sink_seconds.labels(self._source)

    @cached_property
    def duplicates(self) -> Counter:
        return self._metrics.duplicates.labels(self._source)

    def responded(self, status: int, started: float, now: float) -> None:
        """Count a response, whether it is a success or a refusal."""
        counter = self._requests.get(status)
        if counter is None:
            counter = self._requests[status] = self._metrics.requests.labels(self._source, str(status))
        counter.value += 1
        self._metrics.request_seconds.observe(now - started)
        self.activity.add(status < 300, now - started, now)

    def refused(
        self, refusal: Refusal, status: int, request: RefusedRequest, bug: BaseException | None = None
    ) -> None:
        """Record why a request was refused. `bug` is the unexpected exception behind a 500."""
        reason = refusal.reason
        counter = self._refusals.get(reason)
        if counter is None:
            counter = self._refusals[reason] = self._metrics.refusals.labels(self._source, reason)
        counter.inc()
        self._latest.add(self._source, refusal, status, request)

        if not self._throttle.allows((self._source, reason)):
            self._unlogged[reason] = self._unlogged.get(reason, 0) + 1
            return
        fields = {
            "source": self._source,
            "status": status,
            "reason": reason.value,
            "client": request.client,
            "producer": request.producer,
            "detail": str(refusal),
            "cause": refusal.cause,
            "not_logged": self._unlogged.pop(reason, None),
            "exc_info": bug,
        }
        level = logging.WARNING if status >= 500 else logging.INFO
        log.log(level, "request refused", **{name: value for name, value in fields.items() if value})
