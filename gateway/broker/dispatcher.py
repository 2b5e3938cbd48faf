"""Reads a broker's log, and offers each event to the triggers that match it."""

import asyncio
from collections import Counter
from collections.abc import Collection, Iterable, Sequence

from gateway.bounds.budget import Account, Claim
from gateway.bounds.turns import Turn
from gateway.broker.cap import Cap
from gateway.broker.delivery import BoundTrigger
from gateway.broker.filter_history import FilterHistory
from gateway.broker.message import Message
from gateway.broker.services import READ_BYTES, BrokerServices
from gateway.broker.trigger import EVENTS_PER_TURN, TriggerRunner
from gateway.events.context import HOPS_HEADER, REPLAY_TO_HEADER
from gateway.events.filters.index import FilterIndex, try_each
from gateway.events.filters.inspection import Inspection
from gateway.plan.model import TriggerPlan
from gateway.stores import records
from gateway.stores.errors import StoreError
from gateway.stores.store import UNTRIED, Entry, NextEntryTooLarge, Store
from gateway.telemetry.broker_recorder import BrokerRecorder

# For the attempts in flight when a trigger is edited or removed.
_GRACE_SECONDS = 5
_PAUSE_AFTER_A_CRASH_SECONDS = 1
_PAUSE_AFTER_A_STORE_ERROR_SECONDS = 0.25


class Dispatcher:
    """Owns a broker's trigger runners, which it replaces after an edit or a crash, and feeds them."""

    def __init__(self, store: Store, cap: Cap, services: BrokerServices, recorder: BrokerRecorder) -> None:
        self.runners: dict[str, TriggerRunner] = {}
        """By group."""
        self.most_matches = 0
        """How many triggers one event can match."""
        self._store = store
        self._cap = cap
        self._services = services
        self._recorder = recorder
        self._index: FilterIndex[TriggerRunner] = FilterIndex(())
        # The latest runner of each group, until it ends. A removed trigger's stays for its grace period.
        self._unended: dict[str, TriggerRunner] = {}
        self._unstarted: asyncio.Queue[TriggerRunner] = asyncio.Queue()
        self._history = FilterHistory()
        self._needs_attributes = False
        self._is_stopping = False

    @property
    def is_idle(self) -> bool:
        return not self._unended

    def update(self, triggers: Sequence[BoundTrigger]) -> None:
        """Swap in these triggers. Call the store's `configure` in the same turn of the event loop."""
        wanted = {trigger.plan.group: trigger for trigger in triggers}
        for group, runner in list(self.runners.items()):
            if runner.trigger != wanted.get(group):
                runner.stop(_GRACE_SECONDS)
                del self.runners[group]
                self._remember_filter(runner.trigger.plan, wanted.get(group))
        for group in wanted.keys() - self.runners.keys():
            self._add(wanted[group])
        self._build_index()

    async def count_matches(self, packed: Iterable[bytes]) -> Counter[str]:
        """Count, by group, how many of these records each trigger matches."""
        groups = Counter[str]()
        turn = Turn(EVENTS_PER_TURN)
        for record in packed:
            try:
                event, context = records.unpack(record)
            except records.Unreadable:
                groups.update(self.runners.keys())
            else:
                matching = (runner.trigger.plan.group for runner in self._index.matching(event))
                groups.update([context[REPLAY_TO_HEADER]] if REPLAY_TO_HEADER in context else matching)
            if turn.is_over():
                await turn.next()
        return groups

    async def run(self) -> None:
        """Run the triggers until cancelled. Call `stop` first, so that attempts in flight can finish."""
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._follow_the_log(), name="read the log")
            while runner := await self._unstarted.get():
                tasks.create_task(self._supervise(runner), name=f"trigger {runner.trigger.plan.name}")

    async def stop(self, grace: float) -> None:
        """End every trigger's attempts. Events that still arrive wait in the store."""
        self._is_stopping = True
        runners = list(self._unended.values())
        for runner in runners:
            runner.stop(grace)
        for runner in runners:
            await runner.has_ended.wait()

    async def _follow_the_log(self) -> None:
        large_reads = Account(self._services.memory.large_reads)
        size = READ_BYTES
        while True:
            try:
                with Claim(large_reads) as room:
                    if size > READ_BYTES:
                        await room.grow(size)
                    await self._offer_each(await self._store.read(size))
            except NextEntryTooLarge as error:
                size = max(error.size, size + READ_BYTES)
                continue
            except StoreError:
                # The monitor reports a store that is down.
                await asyncio.sleep(_PAUSE_AFTER_A_STORE_ERROR_SECONDS)
            except Exception:
                self._recorder.crashed("the reader of the log")
                await asyncio.sleep(_PAUSE_AFTER_A_CRASH_SECONDS)
            size = READ_BYTES

    async def _offer_each(self, entries: Iterable[Entry]) -> None:
        index = self._index
        turn = Turn(EVENTS_PER_TURN)
        for entry in entries:
            self._offer(entry)
            self._store.passed(entry)
            if turn.is_over():
                await turn.next()
                if self._index is not index:
                    # The triggers have changed, so the other entries must be read again.
                    return

    def _offer(self, entry: Entry) -> None:
        candidates: Collection[TriggerRunner] = (
            self.runners.values() if entry.group is None else (self.runners[entry.group],)
        )
        try:
            message = Message.in_entry(entry)
            if message.replay_to is not None:
                candidates = [each for each in candidates if each.trigger.plan.group == message.replay_to]
            is_for_all = entry.group is None and message.replay_to is None
            matching: Collection[TriggerRunner] = candidates
            errors = None
            if not is_for_all:
                predicates = [(runner, runner.matches) for runner in candidates]
                matching, errors = try_each(predicates, Inspection(message.event))
            elif self._needs_attributes:
                matching, errors = self._index.try_on(message.event)
            matched_earlier = self._matched_earlier(entry, message, candidates, matching)
        except Exception:
            # Each trigger meets the same fault when it takes the entry, and parks it with the reason.
            for runner in candidates:
                if runner.queue.covers(entry):
                    runner.requeue(entry, entry.progress)
            return
        for runner, met in errors.items() if errors else ():
            runner.record_filter_errors(entry, message, met)
        if not matching and is_for_all:
            self._recorder.unmatched(message.name)
        # A reply in a full store goes before the events that would bring others.
        is_urgent = HOPS_HEADER in message.headers and self._cap.is_full
        for runner in matching:
            if runner.queue.covers(entry):
                runner.offer(entry, message, is_urgent=is_urgent)
        for runner in matched_earlier:
            # The trigger parks it when its turn comes.
            runner.requeue(entry, UNTRIED)

    def _matched_earlier(
        self,
        entry: Entry,
        message: Message,
        candidates: Collection[TriggerRunner],
        matching: Collection[TriggerRunner],
    ) -> Sequence[TriggerRunner]:
        """Return the triggers that matched the entry when it was stored, and no longer do."""
        if entry.progress is None and entry.position >= self._history.end:
            return ()
        inspection, history = Inspection(message.event), self._history
        return [
            runner
            for runner in set(candidates).difference(matching)
            if runner.queue.covers(entry)
            and (entry.progress or history.matched_earlier(runner.trigger.plan.group, entry, inspection))
        ]

    def _add(self, trigger: BoundTrigger) -> None:
        group, recorder = trigger.plan.group, self._recorder.trigger(trigger.plan.name)
        self.runners[group] = self._unended[group] = runner = TriggerRunner(
            trigger, self._unended.get(group), self._store, self._history, self._services, recorder
        )
        self._unstarted.put_nowait(runner)

    def _remember_filter(self, before: TriggerPlan, after: BoundTrigger | None) -> None:
        was_in_force = before.ready or before.filters_while_paused
        if was_in_force and (after is None or after.plan.filters != before.filters):
            self._history.add(before, self._store.end)

    def _build_index(self) -> None:
        plans = [runner.trigger.plan for runner in self.runners.values()]
        self._needs_attributes = any(plan.filters or plan.order_by for plan in plans)
        self._index = FilterIndex((runner, runner.trigger.plan.filters) for runner in self.runners.values())
        self.most_matches = self._index.most_candidates

    async def _supervise(self, runner: TriggerRunner) -> None:
        """Run a trigger, and start it again after a crash, which must not end the other brokers."""
        group = runner.trigger.plan.group
        try:
            await runner.run()
        except Exception:
            self._recorder.crashed(f"the trigger {runner.trigger.plan.name}")
            await asyncio.sleep(_PAUSE_AFTER_A_CRASH_SECONDS)
        if self._unended.get(group) is not runner:
            return
        if group in self.runners and not self._is_stopping:
            self._add(runner.trigger)
            self._build_index()
        else:
            del self._unended[group]
