"""Runs scheduled sources, such as PingSource, which send an event at each tick of a cron schedule."""

import asyncio
import time
import uuid
from collections.abc import Callable, Sequence
from datetime import UTC, datetime

from msgspec import structs

from gateway.bounds.clock import Clock
from gateway.errors import Reason, Refusal
from gateway.events.event import Event
from gateway.http.sinks.sink import Sink
from gateway.http.sinks.traced import TracedSink
from gateway.plan.model import Endpoint, SchedulePlan
from gateway.telemetry.facts import Outcome, Step, name_of, printable
from gateway.telemetry.health import Health
from gateway.telemetry.logs import log
from gateway.telemetry.outputs import Telemetry
from gateway.telemetry.tracing import conventions
from gateway.values.cron import Cron

_WAITS_BEFORE_RETRIES = (0.2, 0.5, 1, 2, 4, 8, 16)
_NOT_RETRIED = (Reason.SINK_REFUSED, Reason.TRANSFORM_FAILED)
# Sleeps are short, so that a task notices when the clock is set or a laptop wakes.
_LONGEST_SLEEP_SECONDS = 10


class ScheduleRecord:
    """What one schedule has sent from this instance, for the status page."""

    def __init__(self) -> None:
        self.sent = 0
        self.dropped = 0
        self.last_sent: float | None = None
        self.health = Health(lambda: self.sent)

    def succeeded(self) -> None:
        self.sent += 1
        self.last_sent = time.time()


class Schedules:
    """Keeps one task running for each schedule in the Plan.

    A task sleeps until the next tick, and sends if `may_send` allows, which among replicas only the leader's
    does. A send that fails is retried, but not beyond the following tick.
    """

    def __init__(self, may_send: Callable[[], bool], telemetry: Telemetry, clock: Clock) -> None:
        self.records: dict[str, ScheduleRecord] = {}
        """One for each schedule that runs."""
        self._may_send = may_send
        self._telemetry = telemetry
        self._metrics = telemetry.metrics
        self._clock = clock
        self._running: dict[str, tuple[tuple[SchedulePlan, Sink], asyncio.Task[None]]] = {}

    def apply(
        self,
        plans: Sequence[SchedulePlan],
        sink_at: Callable[[Endpoint], Sink | None],
        tasks: asyncio.TaskGroup,
    ) -> None:
        """Start new schedules, restart changed ones and stop the rest."""
        wanted = {
            plan.name: (structs.replace(plan, sink=plan.sink.without_secrets()), sink)
            for plan in plans
            if (sink := sink_at(plan.sink))
        }
        for name, (running, task) in list(self._running.items()):
            if running != wanted.get(name):
                task.cancel()
                del self._running[name], self.records[name]
                self._metrics.forget(schedule=name)
        for name in wanted.keys() - self._running.keys():
            self.records[name] = ScheduleRecord()
            self._running[name] = wanted[name], tasks.create_task(self._run(*wanted[name]), name=name)

    async def _run(self, plan: SchedulePlan, sink: Sink) -> None:
        """Send at each tick. A failure stops only this schedule, until it next changes."""
        try:
            await self._tick(plan, sink)
        except Exception:
            log.exception("schedule stopped", schedule=plan.name)
            self.records[plan.name].health.failed("a bug in the gateway stopped it; the log has the details")

    async def _tick(self, plan: SchedulePlan, sink: Sink) -> None:
        cron, clock = Cron(plan.schedule, plan.timezone), self._clock
        tick = cron.next_after(datetime.fromtimestamp(clock.wall(), UTC))
        while True:
            while (wait := tick.timestamp() - clock.wall()) > 0:
                await clock.sleep(min(wait, _LONGEST_SLEEP_SECONDS))
            # Ticks that passed while the process could not run are not made up for.
            following = cron.next_after(datetime.fromtimestamp(clock.wall(), UTC))
            if self._may_send():
                await self._send_traced(plan, sink, event_at(plan, tick), following.timestamp())
            tick = following

    async def _send_traced(self, plan: SchedulePlan, sink: Sink, event: Event, give_up: float) -> None:
        """Send the event, as the start of a trace if that is recorded."""
        context: dict[str, str] = {}
        tracer = self._telemetry.tracer
        span = tracer.begin(context, is_from_inside=True) if tracer else None
        if span:
            span.name = f"tick {plan.name}"
            span.attributes |= conventions.of_event(name_of(event.attributes))
            sink = TracedSink(sink, plan.sink, span, {})
        try:
            await self._send(plan, sink, event, context, give_up)
        finally:
            if span:
                span.end()

    async def _send(
        self, plan: SchedulePlan, sink: Sink, event: Event, context: dict[str, str], give_up: float
    ) -> None:
        name, record_step = name_of(event.attributes), self._telemetry.record_step
        record = self.records[plan.name]
        for attempt, wait in enumerate((*_WAITS_BEFORE_RETRIES, None), 1):
            try:
                await sink.send(event, context)
            except Refusal as refusal:
                cause = printable(refusal.cause or refusal.detail)
                record.health.failed(cause)
                if wait and refusal.reason not in _NOT_RETRIED and self._clock.wall() + wait < give_up:
                    record_step(Step(name, None, plan.name, Outcome.FAILED, attempt, cause))
                    await self._clock.sleep(wait)
                    continue
                record_step(Step(name, None, plan.name, Outcome.DROPPED, attempt, cause))
                record.dropped += 1
                self._metrics.scheduled_events.labels(plan.name, "failed").inc()
                if self._telemetry.throttle.allows(plan.name):
                    log.warning(
                        "scheduled event not sent", schedule=plan.name, **name.as_fields(), cause=cause
                    )
            else:
                record_step(Step(name, None, plan.name, Outcome.DELIVERED, attempt))
                record.succeeded()
                self._metrics.scheduled_events.labels(plan.name, "sent").inc()
            return


def event_at(plan: SchedulePlan, tick: datetime) -> Event:
    """Make the event of this tick. Its id is the same on every attempt, so a receiver can deduplicate."""
    moment = tick.strftime("%Y-%m-%dT%H:%M:%SZ")
    event_id = str(uuid.uuid5(uuid.NAMESPACE_URL, f"{plan.name}@{moment}"))
    return Event({"specversion": "1.0", "id": event_id, "time": moment, **plan.attributes}, plan.data)
