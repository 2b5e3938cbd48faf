"""One step in the delivery of an event to a trigger, and what has to follow it."""

import base64
import random
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace

from msgspec import Struct, structs

from gateway.broker.attempt import ERROR_BYTES, FailedAttempt, Sender
from gateway.broker.excerpts import reason_with_excerpt
from gateway.broker.message import Message
from gateway.broker.pace import Pace
from gateway.broker.services import BrokerServices
from gateway.errors import Reason
from gateway.events.context import HOPS_HEADER
from gateway.http.sinks.sink import Sink
from gateway.http.sinks.traced import TracedSink
from gateway.plan.model import BrokerPlan, Delivery, Endpoint, TriggerPlan
from gateway.stores.store import UNTRIED, Entry, Failure, Progress
from gateway.telemetry.facts import EventName
from gateway.telemetry.tracing import conventions
from gateway.telemetry.tracing.span import Attributes, Span
from gateway.telemetry.trigger_recorder import TriggerRecorder
from gateway.values.urls import redacted

_PAUSE_AFTER_OUR_FAULT_SECONDS = 1
_NO_TARGET = Failure("the trigger has no target")
_RETRIED = frozenset({404, 408, 409, 425, 429})
_JITTER = 0.1
_DAY_SECONDS = 24 * 3600
# These three apply with `outlasts_outages`, where the user set no `retry` and no dead-letter sink.
_SHORTEST_SECONDS = 0.1
_LONGEST_SECONDS = 300
_LONGEST_SECONDS_IN_AN_OUTAGE = 10


@dataclass(frozen=True)
class BoundTrigger:
    """A trigger's plan with its sinks. Its runner lasts for as long as this stays equal."""

    plan: TriggerPlan
    broker: str
    is_paused: bool
    subscriber: Sink | None
    reply: Sink | None
    dead_letter: Sink | None
    max_hops: int

    @classmethod
    def of(
        cls, trigger: TriggerPlan, broker: BrokerPlan, sink_at: Callable[[Endpoint], Sink | None]
    ) -> "BoundTrigger":
        """Give the trigger its sinks. It is paused if `sink_at` lacks one of them."""
        endpoints = trigger.subscriber, trigger.reply, trigger.delivery.dead_letter
        subscriber, reply, dead_letter = sinks = [sink_at(each) if each else None for each in endpoints]
        has_all = all(sink or not each for sink, each in zip(sinks, endpoints, strict=True))
        is_paused = not (trigger.ready and has_all)
        return cls(
            trigger.without_secrets(), broker.name, is_paused, subscriber, reply, dead_letter, broker.max_hops
        )


class Job(Struct, gc=False):
    """One event on its way to one trigger's subscriber. Triggers share the entry and the message."""

    entry: Entry
    message: Message
    progress: Progress
    cost: int
    """The bytes that it takes of the trigger's memory budget."""
    lane: int = 0


@dataclass(frozen=True)
class Retry:
    """The event is to wait in the store for this long."""

    progress: Progress
    seconds: float


@dataclass(frozen=True)
class Park:
    """The event is to be parked, or to stay so."""

    reason: str
    without_excerpts: str | None = None
    """The reason for telemetry, where that differs. A sink's error may quote the event's data."""


class TriggerDelivery:
    """Makes an attempt, and decides whether the event is finished, retried, dead-lettered or parked."""

    def __init__(self, trigger: BoundTrigger, services: BrokerServices, recorder: TriggerRecorder) -> None:
        self.pace = Pace(trigger.plan.max_concurrency, tells_types_apart=not trigger.plan.keeps_order)
        self.sender = Sender(trigger.plan, trigger.broker, services, recorder)
        # Admission judges by `sender` whether the backlog is moving, of which a replay says nothing.
        self._replay_sender = Sender(trigger.plan, trigger.broker, services, recorder)
        self._trigger = trigger
        self._delivery = trigger.plan.delivery
        self._recorder = recorder
        self._clock = services.clock

    def step(self, job: Job) -> Awaitable[Retry | Park | None]:
        """Try the subscriber and, after its last attempt, the dead-letter sink. None means finished."""
        tracer = self._recorder.tracer
        if tracer and (span := tracer.resume(job.message.headers)):
            return self._traced_step(job, span)
        return self._step(job, self._trigger)

    async def replay(self, message: Message) -> Park | None:
        """Make one attempt, at the subscriber alone, as the first of a new chain. None means delivered."""
        trigger = self._trigger
        assert trigger.subscriber
        failed = await self._replay_sender.attempt(trigger.subscriber, trigger.reply, message, hops=1)
        return self._park(failed.failure) if failed else None

    async def _traced_step(self, job: Job, span: Span) -> Retry | Park | None:
        """Make the step inside this span, with a child span for each sink that it sends to."""
        trigger, plan, progress = self._trigger, self._trigger.plan, job.progress
        conventions.begin_delivery(
            span, self._recorder.broker, plan.name, job.message.name, progress == UNTRIED
        )

        def traced(
            role: str, sink: Sink | None, endpoint: Endpoint | None, resends: int
        ) -> TracedSink | None:
            attributes: Attributes = {"gateway.sink.role": role}
            if resends:
                attributes["http.request.resend_count"] = resends
            return TracedSink(sink, endpoint, span, attributes) if sink and endpoint else None

        letters_sent = progress.attempts if progress.last_failure else 0
        subscriber = traced("subscriber", trigger.subscriber, plan.subscriber, progress.attempts)
        reply = traced("reply", trigger.reply, plan.reply, 0)
        dead_letter = traced("dead_letter", trigger.dead_letter, plan.delivery.dead_letter, letters_sent)
        try:
            outcome = await self._step(
                job, replace(trigger, subscriber=subscriber, reply=reply, dead_letter=dead_letter)
            )
            if isinstance(outcome, Park):
                span.fail("parked", outcome.without_excerpts or outcome.reason)
            elif outcome:
                span.fail("retry", f"it will be tried again in {outcome.seconds:.1f} s")
            elif dead_letter and dead_letter.was_used:
                span.fail("dead_lettered", "it went to the dead-letter sink")
        finally:
            span.end()
        return outcome

    async def _step(self, job: Job, trigger: BoundTrigger) -> Retry | Park | None:
        progress = job.progress
        hops = job.message.headers.get(HOPS_HEADER)
        count = int(hops) if hops and hops.isdecimal() and len(hops) < 10 else 0
        if count >= trigger.max_hops:
            return Park(f"it has made {count} hops, which is the limit; it is probably in a loop")
        message = job.message.with_attributes(job.entry.extensions) if job.entry.extensions else job.message

        failure = progress.last_failure or _NO_TARGET
        is_for_the_subscriber = trigger.subscriber and not progress.last_failure
        if trigger.subscriber and is_for_the_subscriber:
            # Asked first, since an attempt that hangs can outlast the outage.
            seemed_down = (since := progress.first_failed_at) is not None and self.pace.seems_down(
                self._clock.steady(), since
            )
            failed = await self.sender.attempt(trigger.subscriber, trigger.reply, message, count + 1)
            self._tell_the_pace(job, failed)
            if failed is None:
                self._recorder.delivered(message.name, progress.attempts + 1, message.is_replay)
                return None
            is_outage = seemed_down and failed.may_be_an_outage
            if retry := self._count_failure(message.name, failed, progress, is_outage=is_outage):
                return retry
            failure, progress = failed.failure, Progress()
        if trigger.dead_letter is None:
            return self._park(failure)

        letter = message.with_attributes(self._dead_letter_extensions(failure))
        failed = await self.sender.attempt(trigger.dead_letter, None, letter, count + 1)
        if not is_for_the_subscriber:
            self._tell_the_pace(job, failed)
        if failed is None:
            self._recorder.dead_lettered(message.name, progress.attempts + 1, failure.reason)
            return None
        retry = self._count_failure(message.name, failed, structs.replace(progress, last_failure=failure))
        return retry or self._park(failure, failed.failure)

    def _park(self, *failures: Failure) -> Park:
        """Park for the subscriber's last failure, and then for the dead-letter sink's, if there is one."""
        joined = "; at the dead-letter sink, ".join
        return Park(
            joined(reason_with_excerpt(each, self._trigger.plan) for each in failures),
            joined(each.reason for each in failures),
        )

    def _tell_the_pace(self, job: Job, failed: FailedAttempt | None) -> None:
        """Pass on what the first attempt of a step showed."""
        now, event_type = self._clock.steady(), job.message.name.type
        if failed:
            hung = failed.cause is Reason.SINK_TIMEOUT
            pauses = failed.is_our_fault or (failed.may_be_an_outage and self._delivery.outlasts_outages)
            # With a set number of retries an outage is not waited out, but events that hang must leave room.
            if pauses or (hung and not self._trigger.plan.keeps_order):
                # A time-out is costly to repeat, and a 429 or a fault of ours leaves no doubt.
                is_strong = hung or failed.is_our_fault or failed.failure.status == 429
                retry_after = min(failed.retry_after or 0, self._delivery.retry_after_max)
                self.pace.failed(
                    event_type, job.progress, now, retry_after, is_strong=is_strong, pauses=pauses
                )
                return
        self.pace.responded(event_type, job.progress, now)

    def _count_failure(
        self, event: EventName, failed: FailedAttempt, progress: Progress, *, is_outage: bool = False
    ) -> Retry | None:
        """Count a failure, and return the retry that follows it, if there is one."""
        delivery, now = self._delivery, self._clock.steady()
        reason = ("at the dead-letter sink, " if progress.last_failure else "") + failed.failure.reason
        if failed.is_our_fault:
            self._recorder.put_off(event, reason)
            return Retry(progress, _PAUSE_AFTER_OUR_FAULT_SECONDS)

        attempts, first_failed_at = progress.attempts + 1, progress.first_failed_at or now
        self._recorder.failed(event, attempts, reason)
        # Our own credentials can be out of step for a while, as in a rotation. That is no fault of the event.
        sink = delivery.dead_letter if progress.last_failure else self._trigger.plan.subscriber
        refused_our_login = failed.failure.status == 401 and sink is not None and sink.login is not None
        is_retryable = refused_our_login or is_retried(failed.failure.status)
        if not (is_retryable and _has_retries_left(delivery, attempts, now - first_failed_at)):
            return None
        seconds = wait_before(attempts, delivery, failed.retry_after, random.random(), is_outage=is_outage)
        return Retry(Progress(attempts, first_failed_at, progress.last_failure), seconds)

    def _dead_letter_extensions(self, failure: Failure) -> dict[str, str]:
        subscriber = self._trigger.plan.subscriber
        return {
            "knativeerrordest": redacted(subscriber.url) if subscriber else "",
            "knativeerrorcode": str(failure.status or 500),
            "knativeerrordata": base64.b64encode(
                (failure.body or failure.reason.encode())[:ERROR_BYTES]
            ).decode(),
        }


def is_retried(status: int | None) -> bool:
    """Whether an attempt with this status may be repeated. None is a network error or a time-out."""
    return status is None or status >= 500 or status in _RETRIED


def _has_retries_left(delivery: Delivery, attempts: int, seconds_since_first_failure: float) -> bool:
    if delivery.outlasts_outages:
        return seconds_since_first_failure < _DAY_SECONDS
    return attempts <= delivery.retries


def wait_before(
    retry: int, delivery: Delivery, retry_after: float | None, chance: float, *, is_outage: bool = False
) -> float:
    """Return the seconds before retry number `retry`, from 1. `chance`, from 0 to 1, sets the jitter.

    In an outage the waits stay short, so that every event is due soon after the subscriber's return.
    """
    delay, longest = delivery.delay, float(_DAY_SECONDS)
    if delivery.outlasts_outages:
        delay = max(delay, _SHORTEST_SECONDS)
        longest = (_LONGEST_SECONDS_IN_AN_OUTAGE if is_outage else _LONGEST_SECONDS) / (1 + _JITTER)
    factor = {"constant": 1, "linear": retry, "exponential": 2 ** min(retry - 1, 64)}[delivery.policy]
    backoff = min(delay * factor, longest) * (1 + _JITTER * chance)
    return float(max(backoff, min(retry_after or 0, delivery.retry_after_max)))
