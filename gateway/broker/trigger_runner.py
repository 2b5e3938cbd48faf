"""Runs the attempts of one trigger."""

import asyncio
import math
from collections.abc import Callable

from gateway.broker.attempt import Sender
from gateway.broker.clock import Timer
from gateway.broker.memory import cost_of
from gateway.broker.message import Message, name_in_record
from gateway.broker.rate_limit import RateLimit
from gateway.broker.services import BrokerServices
from gateway.broker.stores.errors import StoreError
from gateway.broker.stores.progress import UNTRIED, Progress
from gateway.broker.stores.store import Entry, Store
from gateway.broker.trigger_delivery import BoundTrigger, Park, Retry, TriggerDelivery
from gateway.broker.window import Job, Window
from gateway.broker.workers import Workers
from gateway.budget import Account
from gateway.telemetry.logs import log
from gateway.telemetry.trigger_recorder import TriggerRecorder

_WINDOW_EVENTS = 1000
_REFILL_BELOW = 128
_PAUSE_AFTER_NOT_PARKING_SECONDS = 10
A_BUG = "a bug in the gateway; its log has the details"


class TriggerRunner:
    """Holds a few of a trigger's events in memory, and lets the others wait in the store.

    A new event goes straight into the window if the trigger can get to it soon. Any other event, and one
    whose attempt failed, is put back in the trigger's queue in the store. So an event that waits costs no
    memory, and `offer` never blocks the other triggers. The intake refills the window from that queue.
    """

    def __init__(
        self, trigger: BoundTrigger, store: Store, services: BrokerServices, recorder: TriggerRecorder
    ) -> None:
        self.trigger = trigger
        self.memory = Account(services.memory.events)
        self.may_refill = asyncio.Event()
        """Set whenever `seconds_until_refill` may have become smaller."""
        self.due_at = -math.inf
        """When the queue may next have a due event. Infinite if it has none, or until a refill finds out."""
        self.is_refilling = False
        self.resets = 0
        """Grows whenever jobs go back from the window to the store. If it changes during a refill, the intake
        puts its entries back too, so that they cannot overtake those jobs."""
        plan = trigger.plan
        self._clock = services.clock
        self._recorder = recorder
        self._is_delivering = False
        # A shared log knows no trigger's bounds, so the queue has to check each event against them.
        self._needs_the_queue = store.shared_log is not None and plan.start.bounds is not None
        self._window = Window(is_ordered=plan.ordered)
        self._workers = Workers(
            plan.max_concurrency, Account(services.memory.attempts), self._next_job, self._deliver
        )
        self._newest: Job | None = None
        self._rate = RateLimit(plan.max_rate) if plan.max_rate else None
        self._rate_timer: Timer | None = None
        sender = Sender(plan.delivery, services.limits, services.memory.replies)
        self.delivery = TriggerDelivery(trigger, sender, recorder, services.clock)
        self.pace = self.delivery.pace
        self.queue = store.queue(plan, lambda: self.expect_waiting(0))

    def start(self, tasks: asyncio.TaskGroup) -> None:
        """Begin to deliver, unless the trigger is paused. Until now, every event was put back."""
        self._workers.owner = tasks
        self._is_delivering = not self.trigger.is_paused

    def hold_back(self) -> None:
        """Begin no more attempts, and put back the events that have not begun."""
        self._is_delivering = False
        self._return_to_queue(lambda _: True)
        self._save_for_a_probe(None)
        if self._rate_timer:
            self._rate_timer.cancel()

    async def end_attempts(self, grace: float) -> None:
        """Give the attempts in flight this long, and then put their events back."""
        for job in await self._workers.finish(grace):
            self._put_job_back(job)

    def offer(self, entry: Entry, message: Message, *, is_urgent: bool = False) -> None:
        """Take on a new event that the trigger matches. An urgent one goes first, unless order matters."""
        plan = self.trigger.plan
        is_urgent = is_urgent and not plan.ordered
        cost = cost_of(len(entry.record), len(message.headers))
        if self._has_room_for_new(is_urgent=is_urgent) and self.memory.try_to_take(cost):
            job = Job(entry, message, entry.progress or UNTRIED, cost)
            self.queue.keep(entry)
            if self.pace.tries_new_events_at_once:
                self._start(job, is_urgent=is_urgent)
            else:
                self._recorder.queued(message.name)
                self._save_for_a_probe(job)
        else:
            self._recorder.queued(message.name)
            has_matched = plan.ready or plan.filters_while_paused
            self.put_back(entry, entry.progress or (UNTRIED if has_matched else None), 0)

    def resume(self, entry: Entry, message: Message) -> None:
        """Take on an event from the queue. The intake has reserved its memory."""
        cost = cost_of(len(entry.record), len(message.headers))
        self.memory.take(cost)
        if self.pace.is_probing:
            self.pace.probed(self._clock.monotonic(), is_new=False)
        self.queue.keep(entry)
        self._start(Job(entry, message, entry.progress or UNTRIED, cost))

    def is_a_waiting_events_turn(self) -> bool:
        """Whether the next probe should be an event from the queue, rather than the newest one."""
        pace = self.pace
        return pace.is_probing and pace.last_probe_was_new and self.due_at <= self._clock.monotonic()

    def try_newest(self) -> bool:
        """Start the new event that was saved for a probe, and return whether there was one.

        Call this only when a refill is due.
        """
        if self._newest is None:
            return False
        job, self._newest = self._newest, None
        self.pace.probed(self._clock.monotonic(), is_new=True)
        self._start(job)
        return True

    def put_back(self, entry: Entry, progress: Progress | None, seconds: float) -> None:
        """Let an event wait in the store for this long. `progress` is None until a filter has matched it."""
        self.queue.put_back(entry, progress, seconds)
        self.expect_waiting(seconds)

    def expect_waiting(self, seconds: float) -> None:
        """Note that a waiting event is due in this many seconds. Wake the intake if that is the earliest."""
        if (due_at := self._clock.monotonic() + seconds) < self.due_at:
            self.due_at = due_at
            self.may_refill.set()

    def seconds_until_refill(self) -> float:
        """Return how long the intake should sleep. Infinity means until `may_refill` is set."""
        now = self._clock.monotonic()
        if not self._is_delivering or len(self._window) >= _REFILL_BELOW:
            return math.inf
        seconds = 0 if self._newest else self.due_at - now
        if not self.pace.is_probing:
            return seconds
        if self._window or self._workers.are_all_busy:
            return math.inf
        return max(seconds, self.pace.seconds_until_probe(now, is_busy=bool(self._workers.jobs)))

    async def park(self, entry: Entry, reason: str, without_excerpts: str | None = None) -> Retry | None:
        """Park an event. If the store refuses, return a retry for the caller to schedule instead."""
        event = name_in_record(entry.record)
        try:
            await self.queue.park(entry, reason)
        except Exception as error:
            self._recorder.not_parked(event, str(error) if isinstance(error, StoreError) else repr(error))
            return Retry(entry.progress or UNTRIED, _PAUSE_AFTER_NOT_PARKING_SECONDS)
        self._recorder.parked(event, without_excerpts or reason)
        return None

    def _has_room_for_new(self, *, is_urgent: bool) -> bool:
        if not self._is_delivering or self._needs_the_queue:
            return False
        if not self.pace.tries_new_events_at_once:
            return not self.trigger.plan.ordered
        room = _WINDOW_EVENTS
        if self.due_at < math.inf or self.is_refilling:
            if self.trigger.plan.ordered:
                return False
            if not is_urgent and (self.is_refilling or self.due_at <= self._clock.monotonic()):
                # The rest of the window is for the backlog, which new events would otherwise starve.
                room = _REFILL_BELOW // 2
        return len(self._window) < room

    def _start(self, job: Job, *, is_urgent: bool = False) -> None:
        self._window.add(job, is_urgent=is_urgent)
        self._workers.start_one()

    def _save_for_a_probe(self, job: Job | None) -> None:
        """Keep this job, or none, as the newest event to probe with. Put back the job kept before."""
        if self._newest:
            self._put_job_back(self._newest)
        self._newest = job
        self.may_refill.set()

    def _next_job(self) -> Job | None:
        if not self._window.startable or self._rate_timer:
            return None
        if self._rate and (seconds := self._rate.take_turn(self._clock.monotonic())):
            self._rate_timer = self._clock.call_later(seconds, self._end_rate_pause)
            return None
        return self._window.startable.popleft()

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
            outcome = Park(A_BUG)
        if isinstance(outcome, Park):
            outcome = await self.park(job.entry, outcome.reason, outcome.without_excerpts)
        elif outcome is None:
            self.queue.finish(job.entry)
        if outcome:
            self._let_wait(job, outcome)
        self._window.ended(job)
        self.memory.give_back(job.cost)
        if self.due_at < math.inf or self._newest:
            self.may_refill.set()

    def _let_wait(self, job: Job, retry: Retry) -> None:
        """Put a failed event back, with the events in the window that must not be tried before it."""
        self.put_back(job.entry, retry.progress, retry.seconds)
        if self.trigger.plan.ordered:
            self._return_to_queue(lambda other: other.entry.lane == job.entry.lane)
        elif self.pace.is_probing:
            keeps_new = self.pace.tries_new_events_at_once
            if not keeps_new and self._window.startable:
                self._save_for_a_probe(self._window.startable.pop())
            self._return_to_queue(lambda other: bool(other.progress.attempts) or not keeps_new)

    def _return_to_queue(self, is_unwanted: Callable[[Job], bool]) -> None:
        self.resets += 1
        for job in self._window.remove(is_unwanted):
            self._put_job_back(job)

    def _put_job_back(self, job: Job) -> None:
        self.put_back(job.entry, job.progress, 0)
        self.memory.give_back(job.cost)
