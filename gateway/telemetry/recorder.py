"""The record of each request: all of them in the metrics, and a sample of the refusals in the log."""

import logging
from functools import cached_property

from prometheus_client import Counter, Histogram

from gateway.errors import Reason, Refusal
from gateway.telemetry.logs import LogThrottle, log
from gateway.telemetry.metrics import Metrics


class Recorder:
    """For one source, or with an empty name for requests that reach none. Series appear on first use."""

    def __init__(self, source: str, metrics: Metrics, throttle: LogThrottle) -> None:
        self._source = source
        self._metrics = metrics
        self._throttle = throttle
        self._requests: dict[int, Counter] = {}
        self._refusals: dict[Reason, Counter] = {}
        self._unlogged: dict[Reason, int] = {}

    @cached_property
    def events(self) -> Counter:
        return self._metrics.events.labels(self._source)

    @cached_property
    def sink_seconds(self) -> Histogram:
        return self._metrics.sink_seconds.labels(self._source)

    def answered(self, status: int, seconds: float) -> None:
        counter = self._requests.get(status)
        if counter is None:
            counter = self._requests[status] = self._metrics.requests.labels(self._source, status)
        counter.inc()
        self._metrics.request_seconds.observe(seconds)

    def refused(self, refusal: Refusal, status: int, client: str) -> None:
        reason = refusal.reason
        counter = self._refusals.get(reason)
        if counter is None:
            counter = self._refusals[reason] = self._metrics.refusals.labels(self._source, reason)
        counter.inc()

        if not self._throttle.allows((self._source, reason)):
            self._unlogged[reason] = self._unlogged.get(reason, 0) + 1
            return
        fields = {
            "source": self._source,
            "status": status,
            "reason": reason.value,
            "client": client,
            "detail": refusal.detail,
            "cause": refusal.cause,
            "not_logged": self._unlogged.pop(reason, None),
            "exc_info": refusal.__cause__ if reason is Reason.INTERNAL_ERROR else None,
        }
        level = logging.WARNING if status >= 500 else logging.INFO
        log.log(level, "request refused", **{name: value for name, value in fields.items() if value})
