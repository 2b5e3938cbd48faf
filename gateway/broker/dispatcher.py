"""Keeps a runner for each of a broker's triggers, and offers each new event to those that match it."""

import asyncio
from collections.abc import Callable, Iterable, Mapping, Sequence

from gateway.broker.filter_history import FilterHistory
from gateway.broker.intake import Intake
from gateway.broker.loop_yielder import LoopYielder
from gateway.broker.message import Message
from gateway.broker.reading import Reads
from gateway.broker.services import BrokerServices
from gateway.broker.stores import records
from gateway.broker.stores.store import Entry, SharedLog, Store
from gateway.broker.trigger_delivery import BoundTrigger
from gateway.broker.trigger_runner import TriggerRunner
from gateway.broker.trigger_task import TriggerTask
from gateway.events.context import HOPS_HEADER
from gateway.filters.index import FilterIndex
from gateway.plan.model import TriggerPlan
from gateway.telemetry.broker_recorder import BrokerRecorder

# For the attempts in flight when a trigger is edited or removed.
_GRACE_SECONDS = 5
_PAUSE_AFTER_A_CRASH_SECONDS = 1


class Dispatcher:
    """Owns a broker's trigger runners: it starts them, and replaces them after an edit or a crash.

    Where the store has a shared log, it also reads each event once and offers it to the runners that match.
    """

    def __init__(self, store: Store, services: BrokerServices, recorder: BrokerRecorder) -> None:
        self.runners: dict[str, TriggerRunner] = {}
        """By group."""
        self.is_store_full: Callable[[], bool] = lambda: False
        self._store = store
        self._services = services
        self._recorder = recorder
        self._reads = Reads(services.memory.large_reads)
        self._index: FilterIndex[TriggerRunner] = FilterIndex(())
        # The latest task of each group, until it ends. A removed trigger's task stays for its grace period.
        self._tasks: dict[str, TriggerTask] = {}
        self._unstarted: asyncio.Queue[TriggerTask] = asyncio.Queue()
        self._history = FilterHistory()
        # The groups whose filter changed ahead of the shared log's reader.
        self._edited: set[str] = set()
        self._has_filters = False
        self._is_stopping = False

    @property
    def is_idle(self) -> bool:
        return not self._tasks

    def update(self, triggers: Sequence[BoundTrigger]) -> None:
        """Swap in these triggers. Call the store's `configure` in the same turn of the event loop."""
        wanted = {trigger.plan.group: trigger for trigger in triggers}
        for group, runner in list(self.runners.items()):
            if runner.trigger != wanted.get(group):
                self._tasks[group].stop(_GRACE_SECONDS)
                del self.runners[group]
                self._remember_filter(runner.trigger.plan, wanted.get(group))
        for group in wanted.keys() - self.runners.keys():
            self._add(wanted[group])
        self._build_index()

    async def matching(self, packed: Iterable[bytes]) -> set[str]:
        """Return the groups of the triggers that match any of these records."""
        groups: set[str] = set()
        yielder = LoopYielder()
        for record in packed:
            try:
                runners: Iterable[TriggerRunner] = self._index.matching(records.unpack(record)[0])
            except records.Unreadable:
                runners = self.runners.values()
            groups.update(runner.trigger.plan.group for runner in runners)
            if yielder.should_yield():
                await yielder.yield_now()
        return groups

    async def run(self) -> None:
        """Run the triggers until cancelled. Call `stop` first, so that attempts in flight can finish."""
        async with asyncio.TaskGroup() as tasks:
            if log := self._store.shared_log:
                tasks.create_task(self._follow(log), name="read the log")
            while task := await self._unstarted.get():
                tasks.create_task(self._supervise(task), name=f"trigger {task.runner.trigger.plan.name}")

    async def stop(self, grace: float) -> None:
        """End every trigger's attempts. Events that still arrive wait in the store."""
        self._is_stopping = True
        tasks = list(self._tasks.values())
        for task in tasks:
            task.stop(grace)
        for task in tasks:
            await task.has_ended.wait()

    def _add(self, trigger: BoundTrigger) -> None:
        group = trigger.plan.group
        runner = TriggerRunner(
            trigger, self._store, self._services, self._recorder.trigger(trigger.plan.name)
        )
        intake = Intake(runner, self._history, self._reads, self._services.clock, self._is_urgent)
        self.runners[group] = runner
        self._tasks[group] = task = TriggerTask(runner, intake, self._tasks.get(group))
        self._unstarted.put_nowait(task)

    def _remember_filter(self, before: TriggerPlan, after: BoundTrigger | None) -> None:
        was_in_force = before.ready or before.filters_while_paused
        if was_in_force and (after is None or after.plan.filters != before.filters):
            self._history.add(before, self._store.stored_by_now())
            if after and self._store.shared_log:
                self._edited.add(before.group)

    def _build_index(self) -> None:
        self._has_filters = any(runner.trigger.plan.filters for runner in self.runners.values())
        self._index = FilterIndex((runner, runner.trigger.plan.filters) for runner in self.runners.values())

    def _is_urgent(self, message: Message) -> bool:
        """Whether this is a reply in a full store. It goes before the events that would bring others."""
        return HOPS_HEADER in message.headers and self.is_store_full()

    async def _supervise(self, task: TriggerTask) -> None:
        """Run a trigger, and start it again after a crash, which must not end the other brokers."""
        trigger = task.runner.trigger
        group = trigger.plan.group
        try:
            await task.run()
        except Exception:
            self._recorder.crashed(f"the trigger {trigger.plan.name}")
            await asyncio.sleep(_PAUSE_AFTER_A_CRASH_SECONDS)
        if self._tasks.get(group) is not task:
            return
        if group in self.runners and not self._is_stopping:
            self._add(trigger)
            self._build_index()
        else:
            del self._tasks[group]

    async def _follow(self, log: SharedLog) -> None:
        while True:
            await log.wait()
            try:
                await self._reads.run(lambda size: self._read_and_offer(log, size))
            except Exception:
                self._recorder.crashed("the reader of the log")
                await asyncio.sleep(_PAUSE_AFTER_A_CRASH_SECONDS)

    async def _read_and_offer(self, log: SharedLog, size: int) -> None:
        entries = await log.read(size)
        index = self._index
        yielder = LoopYielder()
        for entry in entries:
            self._offer(entry, log.starts)
            log.passed(entry)
            if yielder.should_yield():
                await yielder.yield_now()
                if self._index is not index:
                    # The triggers have changed, so the other entries must be read again.
                    return

    def _offer(self, entry: Entry, starts: Mapping[str, int]) -> None:
        try:
            message = Message.trusted(entry.record)
            runners = self._index.matching(message.event) if self._has_filters else self.runners.values()
        except Exception:
            # Each trigger meets the same fault when it takes the entry, and parks it with the reason.
            for group, runner in self.runners.items():
                if entry.position >= starts.get(group, 0):
                    runner.put_back(entry, None, 0)
            return
        if not runners:
            self._recorder.unmatched(message.name)
        is_urgent = self._is_urgent(message)
        for runner in runners:
            if not starts or entry.position >= starts.get(runner.trigger.plan.group, 0):
                runner.offer(entry, message, is_urgent=is_urgent)
        if self._edited:
            self._put_back_for_earlier_filters(
                entry, {runner.trigger.plan.group for runner in runners}, starts
            )

    def _put_back_for_earlier_filters(
        self, entry: Entry, offered: set[str], starts: Mapping[str, int]
    ) -> None:
        """Leave it to a trigger's intake to judge an event that was accepted before its filter was edited."""
        self._edited = {
            each for each in self._edited & self.runners.keys() if self._history.predates_an_edit(each, entry)
        }
        for group in self._edited - offered:
            if entry.position >= starts.get(group, 0):
                self.runners[group].put_back(entry, None, 0)
