"""One trigger at work: it holds a few events in memory, and lets the others wait in the store.

A new event goes straight into the window if the trigger can get to it soon. Any other event, and one whose
attempt failed, is requeued in the store. So an event that waits costs no memory, and `offer` never blocks the
other triggers. One loop refills the window with the waiting events that are due.
"""

import asyncio
import contextlib
import math
from collections import deque
from collections.abc import Callable

from gateway.broker.attempt import Sender
from gateway.broker.delivery import BoundTrigger, Job, Park, Retry, TriggerDelivery
from gateway.broker.filter_history import FilterHistory
from gateway.broker.lanes import Lanes, lane_of
from gateway.broker.loop_yielder import LoopYielder
from gateway.broker.memory import READ_BYTES, cost_of, record_bytes_for
from gateway.broker.message import Message, name_in_record
from gateway.broker.pace import RateLimit
from gateway.broker.services import BrokerServices
from gateway.broker.stores import records
from gateway.broker.stores.clock import Timer
from gateway.broker.stores.errors import StoreError
from gateway.broker.stores.progress import UNTRIED, Progress
from gateway.broker.stores.store import Entry, NextEntryTooLarge, Store
from gateway.broker.workers import Workers
from gateway.budget import Account
from gateway.filters.dialects import compile_all
from gateway.telemetry.logs import log
from gateway.telemetry.trigger_recorder import TriggerRecorder

_WINDOW_EVENTS = 1000
_REFILL_BELOW = 128
_TAKEN_AT_ONCE = 256
_SMALL_EVENT_BYTES = 1024
_MEMORY_FOR_A_REFILL = cost_of(READ_BYTES) + _TAKEN_AT_ONCE * cost_of(0)
_PAUSE_AFTER_NOT_PARKING_SECONDS = 10
_PAUSE_AFTER_A_STORE_ERROR_SECONDS = 0.25
_A_BUG = "a bug in the gateway; its log has the details"


class TriggerRunner:
    """Runs one version of a trigger, from its predecessor's end to its own.

    After an edit, the new version requeues events at once. It delivers only when the old version has ended,
    so that no event is in flight in both.
    """

    def __init__(
        self,
        trigger: BoundTrigger,
        predecessor: "TriggerRunner | None",
        store: Store,
        history: FilterHistory,
        services: BrokerServices,
        recorder: TriggerRecorder,
    ) -> None:
        plan = trigger.plan
        self.trigger = trigger
        self.matches = compile_all(plan.filters)
        self.has_ended = asyncio.Event()
        self.queue = store.queue(plan, self._rescan_from)
        sender = Sender(plan.delivery, services.limits, services.memory.replies)
        self.delivery = TriggerDelivery(trigger, sender, recorder, services.clock)
        self.pace = self.delivery.pace
        self._history = history
        self._clock = services.clock
        self._recorder = recorder

        self._predecessor = predecessor
        # The version of the trigger under which the attempts in the store were counted.
        self._counted_for: BoundTrigger | None = None
        self._is_delivering = False
        self._stopping = asyncio.Event()
        self._grace = 0.0

        # The window: jobs that may start, those behind them in their lanes, and one that is kept for a probe.
        self._startable: deque[Job] = deque()
        self._lanes = Lanes(self._due) if plan.keeps_order else None
        self._newest: Job | None = None
        self._memory = Account(services.memory.events)
        self._workers = Workers(
            plan.max_concurrency, Account(services.memory.attempts), self._next_job, self._deliver
        )
        self._rate = RateLimit(plan.max_rate) if plan.max_rate else None
        self._rate_timer: Timer | None = None

        # When a waiting event may next be due. Infinite if none waits, or until a refill finds out.
        self._due_at = -math.inf
        self._may_refill = asyncio.Event()
        self._is_refilling = False
        # The size of the next waiting record. It is a guess until the store reports a larger one.
        self._next_size = _SMALL_EVENT_BYTES

    @property
    def is_at_rest(self) -> bool:
        """Whether nothing more will happen before an event arrives or time passes."""
        is_busy = self._is_refilling or self._workers.jobs or self._startable
        return not is_busy and self._seconds_until_refill() > 0

    # From start to stop

    async def run(self) -> None:
        try:
            if self._predecessor:
                await self._predecessor.has_ended.wait()
                self._counted_for, self._predecessor = self._predecessor._counted_for, None
            async with self.queue.open():
                try:
                    await self._deliver_until_stopped()
                finally:
                    self.stop(0)
                    await self._end_attempts()
        finally:
            self.has_ended.set()

    def stop(self, grace: float) -> None:
        """Give the attempts that have begun this long. All other events wait in the store."""
        self._grace = grace
        self._stopping.set()
        self._is_delivering = False
        self._requeue_unstarted(lambda _: True)
        self._save_for_a_probe(None)
        if self._rate_timer:
            self._rate_timer.cancel()

    async def _deliver_until_stopped(self) -> None:
        await self._restart_attempts_after_an_edit()
        async with asyncio.TaskGroup() as self._workers.owner:
            self._is_delivering = not (self.trigger.is_paused or self._stopping.is_set())
            refilling = self._workers.owner.create_task(self._refill())
            await self._stopping.wait()
            refilling.cancel()
            await self._end_attempts()

    async def _restart_attempts_after_an_edit(self) -> None:
        """If the subscriber or `delivery` was edited, make every waiting event due, with all its retries."""
        if self.trigger.is_paused or self._stopping.is_set():
            return
        plan, before = self.trigger.plan, (self._counted_for or self.trigger).plan
        if (before.subscriber, before.delivery) != (plan.subscriber, plan.delivery):
            # With the store down, the events merely keep their counts.
            with contextlib.suppress(StoreError):
                await self.queue.restart_attempts()
        self._counted_for = self.trigger

    async def _end_attempts(self) -> None:
        for job in await self._workers.finish(self._grace):
            self._requeue_job(job)
        self._requeue_unstarted(lambda _: True)

    # New events

    def offer(self, entry: Entry, message: Message, *, is_urgent: bool = False) -> None:
        """Take on a new event that the trigger matches. An urgent one goes first, unless order matters."""
        plan = self.trigger.plan
        lane = lane_of(entry, message, plan.order_by) if self._lanes else 0
        cost = cost_of(len(entry.record), len(message.headers))
        if self._has_room_for_new(lane, is_urgent=is_urgent) and self._memory.try_to_take(cost):
            job = Job(entry, message, UNTRIED, cost, lane)
            self.queue.mark_in_flight(entry)
            if self.pace.tries_new_events_at_once:
                self._start(job, is_urgent=is_urgent)
            else:
                self._recorder.queued(message.name)
                self._save_for_a_probe(job)
        else:
            self._recorder.queued(message.name)
            has_matched = plan.ready or plan.filters_while_paused
            self.requeue(entry, entry.progress or (UNTRIED if has_matched else None), lane=lane)

    def requeue(
        self, entry: Entry, progress: Progress | None, seconds: float = 0, lane: int | None = None
    ) -> None:
        """Let an event that is not in the window wait. `progress` is None until a filter has matched it."""
        self.queue.requeue(entry, progress, seconds)
        now = self._clock.steady()
        if not self._lanes:
            self._due(now + seconds)
        elif lane is None:
            self._lanes.rescan_from(entry.position, now)
        else:
            self._lanes.new_event_waits(lane, entry.position, now)

    def _has_room_for_new(self, lane: int, *, is_urgent: bool) -> bool:
        if not self._is_delivering:
            return False
        if not self.pace.tries_new_events_at_once:
            return not self._lanes
        if self._lanes:
            return len(self._startable) < _WINDOW_EVENTS and self._lanes.has_room_for_new(lane)
        if self._due_at == math.inf and not self._is_refilling:
            return len(self._startable) < _WINDOW_EVENTS
        has_backlog = self._is_refilling or self._due_at <= self._clock.steady()
        # The rest of the window is for the backlog, which new events would otherwise starve.
        return len(self._startable) < (
            _REFILL_BELOW // 2 if has_backlog and not is_urgent else _WINDOW_EVENTS
        )

    def _save_for_a_probe(self, job: Job | None) -> None:
        """Keep this job, or none, as the newest event to probe with. Requeue the job kept before."""
        if self._newest:
            self._requeue_job(self._newest)
        self._newest = job
        self._may_refill.set()

    # Attempts

    def _start(self, job: Job, *, is_urgent: bool = False) -> None:
        if self._lanes and not self._lanes.add(job):
            return
        if is_urgent:
            self._startable.appendleft(job)
        else:
            self._startable.append(job)
        self._workers.start_one()

    def _next_job(self) -> Job | None:
        if not self._startable or self._rate_timer or not self._is_delivering:
            return None
        if self._rate and (seconds := self._rate.take_turn(self._clock.steady())):
            self._rate_timer = self._clock.call_later(seconds, self._end_rate_pause)
            return None
        return self._startable.popleft()

    def _end_rate_pause(self) -> None:
        self._rate_timer = None
        while self._workers.start_one():
            pass

    async def _deliver(self, job: Job) -> None:
        """Make one step. The event is then finished or parked, or waits for its retry."""
        try:
            outcome = await self.delivery.step(job) if self.queue.is_ours(job.entry) else None
        except Exception:
            # Ending the process would only bring the same event back after each restart.
            log.exception("delivery crashed", trigger=self.trigger.plan.name)
            outcome = Park(_A_BUG)
        if isinstance(outcome, Park):
            outcome = await self._park(job.entry, outcome)
        elif outcome is None:
            self.queue.finish(job.entry)
        if outcome:
            self._retry_later(job, outcome)
        else:
            self._memory.give_back(job.cost)
            if self._lanes and (following := self._lanes.finished(job, self._clock.steady())):
                self._startable.append(following)
        if self._due_at < math.inf or self._newest:
            self._may_refill.set()

    async def _park(self, entry: Entry, park: Park) -> Retry | None:
        """Park an event. If the store refuses, return a retry for the caller to schedule instead."""
        event = name_in_record(entry.record)
        try:
            await self.queue.park(entry, park.reason)
        except Exception as error:
            self._recorder.not_parked(event, str(error) if isinstance(error, StoreError) else repr(error))
            return Retry(entry.progress or UNTRIED, _PAUSE_AFTER_NOT_PARKING_SECONDS)
        self._recorder.parked(event, park.without_excerpts or park.reason)
        return None

    def _retry_later(self, job: Job, retry: Retry) -> None:
        """Requeue a failed event. While the trigger probes, the jobs that have to wait for a probe go too."""
        job.progress = retry.progress
        self._requeue_job(job, retry.seconds)
        if self.pace.is_probing:
            keeps_new = self.pace.tries_new_events_at_once
            if not keeps_new and self._startable and not self._lanes:
                self._save_for_a_probe(self._startable.pop())
            self._requeue_unstarted(lambda other: bool(other.progress.attempts) or not keeps_new)

    def _requeue_unstarted(self, is_unwanted: Callable[[Job], bool]) -> None:
        jobs, self._startable = self._startable, deque()
        for job in jobs:
            if is_unwanted(job):
                self._requeue_job(job)
            else:
                self._startable.append(job)

    def _requeue_job(self, job: Job, seconds: float = 0) -> None:
        """Let a job wait in the store, and with it those behind it in its lane."""
        due_at = self._clock.steady() + seconds
        for each in (job, *(self._lanes.hold_up(job, due_at) if self._lanes else ())):
            self.queue.requeue(each.entry, each.progress, seconds if each is job else 0)
            self._memory.give_back(each.cost)
        self._due(due_at)

    # Waiting events

    def _due(self, due_at: float) -> None:
        """Note when a waiting event is due, and wake the refill if that is the earliest."""
        # Lanes are sorted also while earlier events wait for a probe.
        if due_at < self._due_at or self._lanes:
            self._due_at = min(due_at, self._due_at)
            self._may_refill.set()

    def _rescan_from(self, position: int) -> None:
        if self._lanes:
            self._lanes.rescan_from(position, self._clock.steady())
        self._due(self._clock.steady())

    def _seconds_until_refill(self) -> float:
        """Return how long the refill should sleep. Infinity means until it is woken."""
        now = self._clock.steady()
        if not self._is_delivering or len(self._startable) >= _REFILL_BELOW:
            return math.inf
        seconds = 0 if self._newest else self._due_at - now
        sorting = self._lanes.next_sorting_at() - now if self._lanes else math.inf
        return min(max(seconds, self._seconds_until_start(now)), sorting)

    def _seconds_until_start(self, now: float) -> float:
        """Return how long a waiting event has to wait for its turn as a probe, or 0."""
        if not self.pace.is_probing:
            return 0
        if self._startable or self._workers.are_all_busy:
            return math.inf
        return self.pace.seconds_until_probe(now, is_busy=bool(self._workers.jobs))

    async def _refill(self) -> None:
        """Move due events from the queue into the window as room and memory allow, until cancelled."""
        memory, pace = self._memory, self.pace
        try:
            while True:
                self._may_refill.clear()
                if (seconds := self._seconds_until_refill()) > 0:
                    memory.leave_queue()
                    await self._sleep(seconds)
                    continue
                # The newest event and the waiting ones take turns as the probe.
                is_due = self._due_at <= self._clock.steady()
                if not (pace.is_probing and pace.last_probe_was_new and is_due) and self._try_newest():
                    continue
                reserved = max(min(memory.room, _MEMORY_FOR_A_REFILL), cost_of(self._next_size))
                if not memory.take_or_queue(reserved, self._may_refill.set):
                    # The newest event may be what holds the memory, and only its attempt would free that.
                    if not self._try_newest():
                        await self._sleep(math.inf)
                    continue
                try:
                    pause = await self._refill_once(reserved)
                finally:
                    memory.give_back(reserved)
                await asyncio.sleep(pause)
        finally:
            memory.leave_queue()

    def _try_newest(self) -> bool:
        """Start the new event that was saved for a probe, and return whether there was one."""
        if self._newest is None:
            return False
        job, self._newest = self._newest, None
        self.pace.probed(self._clock.steady(), is_new=True)
        self._start(job)
        return True

    async def _refill_once(self, memory: int) -> float:
        """Move due events that fit in this much memory into the window. Return the seconds to pause for."""
        # About half of the memory is for each event's fixed cost, and the rest for the records' bytes.
        count = min((memory - cost_of(self._next_size)) // (2 * cost_of(0)) + 1, _TAKEN_AT_ONCE)
        size = max(record_bytes_for(memory - count * cost_of(0)), self._next_size)
        self._due_at, self._next_size, self._is_refilling = math.inf, _SMALL_EVENT_BYTES, True
        try:
            await (self._scan(self._lanes, count, size) if self._lanes else self._take(count, size))
        except (NextEntryTooLarge, StoreError) as error:
            self._due(self._clock.steady())
            if isinstance(error, StoreError):
                return _PAUSE_AFTER_A_STORE_ERROR_SECONDS
            self._next_size = error.size
        finally:
            self._is_refilling = False
        return 0

    async def _take(self, count: int, size: int) -> None:
        is_probe = self.pace.is_probing
        entries, seconds = await self.queue.take(1 if is_probe else count, size)
        self._due(self._clock.steady() + seconds)
        yielder = LoopYielder()
        for entry in entries:
            if self.pace.is_probing and not is_probe:
                self.requeue(entry, entry.progress)
            else:
                await self._resume(entry, _message_in(entry), lane=0)
            if yielder.should_yield():
                await yielder.yield_now()

    async def _scan(self, lanes: Lanes, count: int, size: int) -> None:
        """Go through a page of the waiting events, and resume those whose turn it is in their lanes."""
        now, pace = self._clock.steady, self.pace
        may_start = not self._seconds_until_start(now())
        if scan := lanes.begin_scan(now(), is_probing=pace.is_probing, may_start=may_start):
            entries, is_at_end = await self.queue.scan(scan.start, min(count, scan.count), size)
            after, yielder = scan.start, LoopYielder()
            for entry in entries:
                may_start = may_start and not self._seconds_until_start(now())
                message = _message_in(entry)
                lane = lane_of(entry, message, self.trigger.plan.order_by)
                if lanes.may_take(scan, entry, lane, now(), may_start=may_start):
                    job = await self._resume(entry, message, lane)
                    if job and (job.progress != UNTRIED or pace.is_probing):
                        lanes.try_alone(job)
                after = entry.position + 1
                if yielder.should_yield():
                    await yielder.yield_now()
            lanes.end_scan(scan, after, now(), is_at_end=is_at_end)
        self._due(lanes.next_scan_at())

    async def _resume(self, entry: Entry, message: Message | Park, lane: int) -> Job | None:
        """Start a waiting event if the trigger wants it, and else finish or park it. Memory is reserved."""
        verdict = message if isinstance(message, Park) else self._judge(entry, message)
        if verdict is None:
            self.queue.finish(entry)
        elif isinstance(verdict, Park):
            if retry := await self._park(entry, verdict):
                self.requeue(entry, retry.progress, retry.seconds, lane)
        else:
            cost = cost_of(len(entry.record), len(verdict.headers))
            self._memory.take(cost)
            if self.pace.is_probing:
                self.pace.probed(self._clock.steady(), is_new=False)
            self.queue.mark_in_flight(entry)
            self._start(job := Job(entry, verdict, entry.progress or UNTRIED, cost, lane))
            return job
        return None

    def _judge(self, entry: Entry, message: Message) -> Message | Park | None:
        """Apply the filter, which may have been edited while the event waited. None means unwanted."""
        plan = self.trigger.plan
        try:
            if not self.queue.covers(entry):
                return None
            if self.matches(message.event):
                return message
            if entry.progress is None and not self._history.matched_earlier(plan.group, entry, message):
                return None
        except Exception:
            log.exception("filtering crashed", trigger=plan.name)
            return Park(_A_BUG)
        return Park("the trigger's filter was edited while it waited, and no longer matches it")

    async def _sleep(self, seconds: float) -> None:
        """Wait this long, or until a refill may be due."""
        timer = self._clock.call_later(seconds, self._may_refill.set) if seconds < math.inf else None
        try:
            await self._may_refill.wait()
        finally:
            if timer:
                timer.cancel()


def _message_in(entry: Entry) -> Message | Park:
    """Decode a waiting entry, or say why it has to be parked."""
    try:
        message = Message.in_entry(entry)
        _ = message.event
    except records.Unreadable as error:
        return Park(f"it cannot be read. {error}")
    except Exception:
        log.exception("decoding crashed")
        return Park(_A_BUG)
    return message
