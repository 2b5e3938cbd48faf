"""Delivers one trigger's events. It holds a few in memory, and lets the others wait in the store.

A new event goes straight into the window if the trigger can get to it soon. Any other event, and one whose
attempt failed, is requeued in the store. So an event that waits costs no memory, and `offer` never blocks the
other triggers. The `Refill` loop brings the waiting events back into the window when they are due.

A replay from history comes through the log. That of a parked event stays parked until it has been delivered,
and takes turns with the window's jobs, for the same workers and the same rate.
"""

import asyncio
import contextlib
import math
from collections import deque
from collections.abc import Awaitable, Sequence

from gateway.bounds.budget import Account
from gateway.bounds.clock import Timer
from gateway.bounds.turns import Turn
from gateway.broker.delivery import BoundTrigger, Job, Park, Retry, TriggerDelivery
from gateway.broker.filter_history import FilterHistory
from gateway.broker.lanes import Lanes, lane_of
from gateway.broker.message import Message, name_in_record
from gateway.broker.pace import AttemptRate
from gateway.broker.refill import EVENTS_IN_A_PAGE, Refill
from gateway.broker.services import READ_BYTES, BrokerServices, cost_of
from gateway.broker.workers import Replay, TriggerStopped, Window, Work, Workers
from gateway.events.filters.dialects import compile_all
from gateway.events.filters.inspection import FilterError, Inspection
from gateway.stores import records
from gateway.stores.errors import StoreError
from gateway.stores.store import FIRST_POSITION, UNTRIED, Entry, NextEntryTooLarge, Progress, Store
from gateway.stores.usage import Amount
from gateway.telemetry.logs import log
from gateway.telemetry.trigger_recorder import TriggerRecorder

EVENTS_PER_TURN = 64
"""After this many, the attempts that they have started get to run."""
_WINDOW_EVENTS = 1000
_REFILL_BELOW = 128
# A held or replayed event is not due at once, because Kafka's store stops reading while plenty are.
_HELD_SECONDS = 0.01
_PAUSE_AFTER_NOT_PARKING_SECONDS = 10
# Under the time for which `gateway parked` waits for a response.
_LONGEST_WAIT_OF_A_REPLAY_SECONDS = 600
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
        self.delivery = TriggerDelivery(trigger, services, recorder)
        self._pace = self.delivery.pace
        self._history = history
        self._clock = services.clock
        self._recorder = recorder

        self._predecessor = predecessor
        # The version of the trigger under which the attempts in the store were counted.
        self._counted_for: BoundTrigger | None = None
        self._is_open = self._is_delivering = False
        self._stopping = asyncio.Event()
        self._grace = 0.0

        # The jobs in memory: those that may start, and those behind them in their lanes.
        self._window = Window()
        self._lanes = Lanes(self._scan_is_due, services.rescan_seconds) if plan.keeps_order else None
        self._replays: deque[Replay] = deque()
        self._is_a_replays_turn = True
        self._memory = Account(services.memory.events)
        self._workers = Workers(
            plan.max_concurrency, Account(services.memory.attempts), self._next_job, self._deliver
        )
        self._rate = AttemptRate(plan.max_rate) if plan.max_rate else None
        self._rate_timer: Timer | None = None

        self.refill = Refill(self._memory, self._clock, self.seconds_until_refill, self._read_page)

    @property
    def attempts_in_flight(self) -> int:
        """How many events of the trigger's backlog are being sent."""
        return sum(isinstance(job, Job) for job in self._workers.jobs.values())

    def jobs_in_memory(self) -> tuple[list[Job], list[Job], list[Job]]:
        """Return the jobs being sent, those that may start, and those behind others in their lanes."""
        sending = [job for job in self._workers.jobs.values() if isinstance(job, Job)]
        return (
            sending,
            [*self._window.resumed, *self._window.new],
            self._lanes.jobs_behind() if self._lanes else [],
        )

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
            self.stop(0)
            self.has_ended.set()

    def stop(self, grace: float) -> None:
        """Give the attempts that have begun this long. All other events wait in the store."""
        self._grace = grace
        self._stopping.set()
        self._is_open = self._is_delivering = False
        self._requeue_unstarted()
        while self._replays:
            self._replays.pop().end(TriggerStopped())
        if self._rate_timer:
            self._rate_timer.cancel()

    async def _deliver_until_stopped(self) -> None:
        await self._restart_attempts_after_an_edit()
        async with asyncio.TaskGroup() as self._workers.owner:
            self._is_open = not self._stopping.is_set()
            self._is_delivering = self._is_open and not self.trigger.is_paused
            self._pace.sift_at(now := self._clock.steady())
            self._pace.sift_blindly(now, skips_a_period=True)
            refilling = self._workers.owner.create_task(self.refill.run())
            self._start_workers()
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
            if isinstance(job, Replay):
                job.end(TriggerStopped())
            else:
                self._requeue_job(job)
        self._requeue_unstarted()

    # New events

    def record_filter_errors(self, entry: Entry, message: Message, errors: Sequence[FilterError]) -> None:
        """Record the errors that the filters met, unless they have been tried on this event before."""
        if errors and entry.progress is None and message.replay_to is None and self.queue.covers(entry):
            self._recorder.filter_failed(message.name, errors)

    def offer(self, entry: Entry, message: Message, *, is_urgent: bool = False) -> None:
        """Take on a new event that the trigger matches. An urgent one goes first, unless order matters."""
        plan = self.trigger.plan
        lane = lane_of(entry, message, plan.order_by) if self._lanes else 0
        cost = cost_of(len(entry.record), len(message.headers))
        is_held = self._pace.holds(message.name.type, UNTRIED)
        gives_way = message.is_replay and not self._lanes and self._has_a_backlog()
        if (
            self._has_room_for_new(lane)
            and not gives_way
            and not (is_held and self._pace.seconds_until_probe(self._clock.steady(), is_new=True))
            and self._memory.try_to_take(cost)
        ):
            self.queue.mark_in_flight(entry)
            if is_held:
                self._pace.begin_probe(entry.position, self._clock.steady(), is_new=True)
            self._start(Job(entry, message, UNTRIED, cost, lane), is_urgent=is_urgent)
        else:
            self._recorder.queued(message.name)
            progress = entry.progress or (UNTRIED if plan.ready or plan.filters_while_paused else None)
            seconds = _HELD_SECONDS if gives_way or (is_held and not self._lanes) else 0
            self.requeue(entry, progress, seconds, lane, message.name.type)

    def requeue(
        self,
        entry: Entry,
        progress: Progress | None,
        seconds: float = 0,
        lane: int | None = None,
        event_type: str | None = None,
    ) -> None:
        """Let an event that is not in the window wait. `progress` is None until a filter has matched it."""
        self.queue.requeue(entry, progress, seconds)
        now = self._clock.steady()
        if not self._lanes:
            self._note_waiting(entry, event_type, progress or UNTRIED, now + seconds)
        elif lane is None:
            self._lanes.rescan_from(entry.position, now)
        else:
            self._lanes.new_event_waits(lane, entry.position, now)

    def _has_a_backlog(self) -> bool:
        """Whether enough resumed events are in the window, or others are due. A replay joins those."""
        return len(self._window.resumed) >= _REFILL_BELOW or self.refill.due_at <= self._clock.steady()

    def _has_room_for_new(self, lane: int) -> bool:
        has_room = self._is_delivering and len(self._window.new) < _WINDOW_EVENTS
        # New events would otherwise take all the memory that comes free, and starve the backlog.
        return has_room and (
            self._lanes.has_room_for_new(lane) if self._lanes else not self.refill.waits_for_memory
        )

    # Replays

    async def replay(self, message: Message) -> Park | None:
        """Send an event once, within `max-concurrency` and `max-rate`. Return why that failed, if it did.

        The trigger must have a subscriber. Neither an outage nor order holds the event back, and the caller
        keeps it until this returns. Raises TriggerStopped.
        """
        if self._stopping.is_set():
            raise TriggerStopped
        self._replays.append(replay := Replay(message))

        def withdraw() -> None:
            if replay in self._replays:
                self._replays.remove(replay)
                replay.end(Park("it waited ten minutes for the trigger's rate or concurrency"))

        timer = self._clock.call_later(_LONGEST_WAIT_OF_A_REPLAY_SECONDS, withdraw)
        self._workers.start_one()
        try:
            return await replay.outcome
        finally:
            timer.cancel()
            withdraw()

    # Attempts

    def _start(self, job: Job, *, is_urgent: bool = False) -> None:
        if not self._lanes or self._lanes.add(job):
            self._window.add(job, is_urgent=is_urgent)
            self._workers.start_one()

    def _next_job(self) -> Work | None:
        if self._rate_timer or not self._is_delivering:
            return None
        while self._pace.held and self._window and self._is_held_back(self._window.next):
            self._requeue_job(self._window.pop())
        if not (self._window or self._replays):
            return None
        if self._rate and (seconds := self._rate.take_turn(self._clock.steady())):
            self._rate_timer = self._clock.call_later(seconds, self._end_rate_pause)
            return None
        if self._replays and (self._is_a_replays_turn or not self._window):
            self._is_a_replays_turn = False
            return self._replays.popleft()
        self._is_a_replays_turn = True
        return self._window.pop()

    def _end_rate_pause(self) -> None:
        self._rate_timer = None
        self._start_workers()

    def _start_workers(self) -> None:
        while self._workers.start_one():
            pass

    async def _deliver(self, job: Work) -> None:
        """Make one step. The event is then finished or parked, or waits for its retry."""
        if isinstance(job, Replay):
            await self._deliver_replay(job)
            return
        try:
            outcome = await self.delivery.step(job) if self.queue.is_ours(job.entry) else None
        except Exception:
            outcome = self._crashed()
        if isinstance(outcome, Park):
            outcome = await self._park(job.entry, outcome)
        elif outcome is None:
            self.queue.finish(job.entry)
        if outcome:
            job.progress = outcome.progress
            self._requeue_job(job, outcome.seconds)
        else:
            self._release(job)
            if self._lanes and (following := self._lanes.finished(job, self._clock.steady())):
                self._window.add(following)
        if self.refill.due_at < math.inf:
            self.refill.wake()

    async def _deliver_replay(self, replay: Replay) -> None:
        try:
            replay.end(await self.delivery.replay(replay.message))
        except Exception:
            replay.end(self._crashed())

    def _crashed(self) -> Park:
        """Log a bug in a delivery. Ending the process would only bring the event back after each restart."""
        log.exception("delivery crashed", trigger=self.trigger.plan.name)
        return Park(_A_BUG)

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

    def _is_held_back(self, job: Job) -> bool:
        pace = self._pace
        return pace.holds(job.message.name.type, job.progress) and not pace.is_probe(job.entry.position)

    def _requeue_unstarted(self) -> None:
        while self._window:
            self._requeue_job(self._window.pop())

    def _requeue_job(self, job: Job, seconds: float = 0) -> None:
        """Let a job wait in the store, and with it those behind it in its lane."""
        due_at = self._clock.steady() + seconds
        for each in (job, *(self._lanes.hold_up(job, due_at) if self._lanes else ())):
            self.queue.requeue(each.entry, each.progress, seconds if each is job else 0)
            self._release(each)
        if not self._lanes:
            self._note_waiting(job.entry, job.message.name.type, job.progress, due_at)

    def _release(self, job: Job) -> None:
        self._memory.give_back(job.cost)
        self._pace.end_probe(job.entry.position)

    # Waiting events

    async def drop_oldest(self, most: Amount, why: str) -> list[Entry]:
        """Drop a page of the oldest events that are not being sent, and return them. Raises StoreError."""
        async with self.refill.reading:
            if not self._is_open:
                return []
            self._requeue_unstarted()
            # The window is empty now, and no attempt may be left whose end would ask for more.
            self.refill.wake()
            count = min(most.events, EVENTS_IN_A_PAGE)
            try:
                entries, is_at_end = await self.queue.scan(FIRST_POSITION, count, min(most.size, READ_BYTES))
            except NextEntryTooLarge as error:
                entries, is_at_end = await self.queue.scan(FIRST_POSITION, 1, error.size)
            if not self._is_open:
                return []
            for entry in entries:
                self.queue.finish(entry)
                self._recorder.dropped(name_in_record(entry.record), why)
            if is_at_end:
                # So that no lane goes on waiting for the retry of an event that is gone.
                self._rescan_from(FIRST_POSITION)
            return entries

    def _note_waiting(self, entry: Entry, event_type: str | None, progress: Progress, due_at: float) -> None:
        if self._pace.waits(entry.position, event_type, progress, due_at):
            self.refill.wake()
        self.refill.expect(due_at)

    def _scan_is_due(self, due_at: float) -> None:
        self.refill.expect(due_at)
        # Also if earlier events are due, since lanes are sorted while those wait for a probe.
        self.refill.wake()

    def _rescan_from(self, position: int) -> None:
        if self._lanes:
            self._lanes.rescan_from(position, self._clock.steady())
        else:
            self._pace.sift_blindly(self._clock.steady())
            self.refill.expect(self._clock.steady())

    def seconds_until_refill(self) -> float:
        """Return how long the refill should sleep. Infinity means until it is woken."""
        if not self._is_delivering or len(self._window.resumed) >= _REFILL_BELOW:
            return math.inf
        now, lanes = self._clock.steady(), self._lanes
        seconds = self.refill.due_at - now
        if self._pace.held:
            sorting_at = lanes.next_sorting_at() if lanes else self._pace.next_sifting_at
            return min(max(seconds, self._pace.seconds_until_probe(now)), sorting_at - now)
        return seconds

    def _read_page(self, count: int, size: int) -> Awaitable[None]:
        return self._scan(self._lanes, count, size) if self._lanes else self._take(count, size)

    async def _take(self, count: int, size: int) -> None:
        """Resume a page of due events. While some kinds are held back, this is a probe or a sifting."""
        began, pace = self._clock.steady(), self._pace
        is_probe = bool(pace.held) and not pace.seconds_until_probe(began)
        entries = await self._due_at_position(pace.next_probe, size) if is_probe else []
        seconds = 0.0
        if not entries:
            entries, seconds = await self.queue.take(1 if is_probe else count, size)
            pace.took_due_events(began, is_more_due=not seconds)
        self.refill.expect(self._clock.steady() + seconds)
        if self.refill.due_at == math.inf and not (entries or self.attempts_in_flight or self._window):
            pace.forget()
        held, turn = [], Turn(EVENTS_PER_TURN)
        for entry in entries:
            message = _message_in(entry)
            if isinstance(message, Park) or not pace.holds(message.name.type, entry.progress or UNTRIED):
                await self._resume(entry, message, lane=0)
            elif is_probe:
                await self._resume(entry, message, lane=0, is_probe=True)
            else:
                held.append((entry, message.name.type))
            if turn.is_over():
                await turn.next()
        if held:
            seconds = pace.seconds_to_put_off(began, self._clock.steady())
            for entry, event_type in held:
                self.requeue(entry, entry.progress, seconds, event_type=event_type)

    async def _due_at_position(self, position: int | None, size: int) -> list[Entry]:
        entries = [] if position is None else (await self.queue.scan(position, 1, size))[0]
        return [entry for entry in entries if not entry.due_in]

    async def _scan(self, lanes: Lanes, count: int, size: int) -> None:
        """Go through a page of the waiting events, and resume those whose turn it is in their lanes."""
        now, pace = self._clock.steady, self._pace
        may_start = not (pace.held and pace.seconds_until_probe(now()))
        if scan := lanes.begin_scan(now(), is_probing=bool(pace.held), may_start=may_start):
            entries, is_at_end = await self.queue.scan(scan.start, min(count, scan.count), size)
            after, turn = scan.start, Turn(EVENTS_PER_TURN)
            for entry in entries:
                may_start = may_start and not (pace.held and pace.seconds_until_probe(now()))
                message = _message_in(entry)
                lane = lane_of(entry, message, self.trigger.plan.order_by)
                if lanes.may_take(scan, entry, lane, now(), may_start=may_start):
                    job = await self._resume(entry, message, lane, is_probe=bool(pace.held))
                    if job and (job.progress != UNTRIED or pace.held):
                        lanes.try_alone(job)
                after = entry.position + 1
                if turn.is_over():
                    await turn.next()
            lanes.end_scan(scan, after, now(), is_at_end=is_at_end)
        self._scan_is_due(lanes.next_scan_at())

    async def _resume(
        self, entry: Entry, message: Message | Park, lane: int, *, is_probe: bool = False
    ) -> Job | None:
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
            if is_probe:
                self._pace.begin_probe(entry.position, self._clock.steady())
            self.queue.mark_in_flight(entry)
            self._start(job := Job(entry, verdict, entry.progress or UNTRIED, cost, lane))
            return job
        return None

    def _judge(self, entry: Entry, message: Message) -> Message | Park | None:
        """Apply the filter, which may have been edited while the event waited. None means unwanted."""
        plan = self.trigger.plan
        try:
            if message.replay_to not in (None, plan.group) or not self.queue.covers(entry):
                return None
            is_wanted = self.matches(inspection := Inspection(message.event))
            self.record_filter_errors(entry, message, inspection.errors)
            if is_wanted:
                return message
            if entry.progress is None and not self._history.matched_earlier(plan.group, entry, inspection):
                return None
        except Exception:
            log.exception("filtering crashed", trigger=plan.name)
            return Park(_A_BUG)
        return Park("the trigger's filter was edited while it waited, and no longer matches it")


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
