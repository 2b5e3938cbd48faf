"""The brokers of an instance, kept in step with each Plan."""

import asyncio
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import partial
from time import monotonic
from typing import NamedTuple

from gateway.broker.broker import Broker
from gateway.broker.services import BrokerServices
from gateway.broker.stores.classes import STORE_CLASSES, class_of
from gateway.broker.stores.data_dir import DataDirInUse
from gateway.broker.stores.store_class import StoreEnvironment
from gateway.errors import ConfigError
from gateway.plan.model import BrokerPlan, Endpoint
from gateway.sinks.sink import Sink
from gateway.telemetry.broker_recorder import BrokerRecorder
from gateway.telemetry.logs import log
from gateway.telemetry.outputs import Telemetry

_STOP_GRACE_SECONDS = 5
_FORMER_STORE_CHECK_SECONDS = 1
_FORMER_STORE_DOWN_SECONDS = 600


class StoreHealth(NamedTuple):
    """Whether one broker's store works."""

    plan: BrokerPlan
    was_tried: bool
    problem: str | None


class Brokers:
    """Starts, updates and stops the process's brokers to match each Plan.

    When a broker moves to another store, its former store stays open for as long as it holds events. So
    they stay in the metrics, and `gateway parked` can replay or drop them. A broker keeps one former store
    of each class.
    """

    def __init__(self, environment: StoreEnvironment, services: BrokerServices, telemetry: Telemetry) -> None:
        self.running: dict[str, Broker] = {}
        self.former: dict[str, Broker] = {}
        """By a label such as `broker/shop/default (former Embedded)`."""
        self.instance_name = environment.instance_name
        self._environment = environment
        self._wanted: Sequence[BrokerPlan] = ()
        self._names: set[str] = set()
        self._why_not_opened: dict[str, str] = {}
        self._services = services
        self._new_recorder = partial(BrokerRecorder, telemetry=telemetry)
        self._recorders: dict[str, BrokerRecorder] = {}
        self._tasks: dict[Hashable, asyncio.Task[None]] = {}

    def health(self) -> Iterator[StoreHealth]:
        """Describe the store of each broker that is Ready in the Plan."""
        for plan in self._wanted:
            if broker := self.running.get(plan.name):
                yield StoreHealth(plan, broker.monitor.loop.has_tried.is_set(), broker.monitor.problem)
            else:
                yield StoreHealth(plan, True, self._why_not_opened[plan.name])

    def is_locked_out(self) -> bool:
        """Claim the data folder, and return whether another process has it."""
        try:
            self._environment.data_dir.claim()
        except OSError as error:
            # Any other fault is reported by the stores that meet it.
            return isinstance(error, DataDirInUse)
        return False

    def apply(
        self,
        plans: Sequence[BrokerPlan],
        sink_at: Callable[[Endpoint], Sink | None],
        tasks: asyncio.TaskGroup,
        *,
        must_work: bool = False,
    ) -> None:
        """Start, update, pause, retire and end brokers, so that they match these plans.

        A broker that cannot run responds with 503. With `must_work`, it raises ConfigError instead.
        """
        wanted = {plan.name: plan for plan in plans}
        for label, broker in list(self.former.items()):
            if broker.plan.name not in wanted:
                self._end(self.former.pop(label), "the broker was removed")
        for name, broker in list(self.running.items()):
            if name not in wanted:
                self._end(self.running.pop(name), "the broker was removed")
            elif wanted[name].store is None:
                broker.pause()
            elif place_of(wanted[name]) != place_of(broker.plan):
                del self.running[name]
                # Resume first: retiring a store closes the former store of the same class.
                self._resume_former_store(wanted[name])
                self._retire(broker, tasks)
                self._recorders[name].store_was_replaced()
            elif wanted[name].store != broker.plan.store:
                if _groups(broker.plan).isdisjoint(_groups(wanted[name])):
                    # As after an edit of `redis.group`. Marked as removed, the old groups stay in sight.
                    broker.retire()
                self._end(self.running.pop(name), None)
        self._wanted = ready = [plan for plan in plans if plan.store]
        self._why_not_opened = {}
        for plan in ready:
            if plan.name not in self.running:
                self._start(plan, tasks, must_work)
        for plan in ready:
            if plan.name in self.running:
                _forget_failures_of_replaced_subscribers(self.running[plan.name], plan)
                self.running[plan.name].update(plan, sink_at)
        self._names = set(wanted)
        self._environment.data_dir.forget_marks_except(self._names)
        self._services.memory.divide_among([len(broker.plan.triggers) for broker in self.running.values()])

    async def finish_deliveries(self, seconds: float) -> None:
        """Let durable brokers end their attempts in flight, and memory brokers deliver what they hold.

        Every store still takes events.
        """
        deadline = monotonic() + seconds
        # Memory brokers come last, since the others' replies may still reach them.
        await _stop([broker for broker in self._all() if broker.is_durable], max(seconds, 0))
        volatile = [broker for broker in self._all() if not broker.is_durable]
        while monotonic() < deadline and await _any_deliveries_left(volatile):
            pass

    def turn_producers_away_from_memory(self) -> None:
        """Make the memory brokers refuse new events, which they might have no time left to deliver."""
        for broker in self._all():
            broker.is_closed_to_producers = not broker.is_durable

    async def drain(self, seconds: float) -> None:
        """Finish the deliveries within this time, and then stop every broker and close its store."""
        deadline = monotonic() + seconds
        await self.finish_deliveries(seconds)
        brokers = self._all()
        self.former = {}
        await _stop(brokers, max(deadline - monotonic(), 0))
        for broker in brokers:
            broker.close()
        await asyncio.gather(*self._tasks.values())
        self._environment.data_dir.release()

    def _all(self) -> list[Broker]:
        return [*self.running.values(), *self.former.values()]

    def _start(self, plan: BrokerPlan, tasks: asyncio.TaskGroup, must_work: bool) -> None:
        assert plan.store
        is_new = plan.name not in self._recorders
        if is_new:
            self._recorders[plan.name] = self._new_recorder(plan.name)
        if self._resume_former_store(plan):
            return
        if broker := self._open(plan, tasks, must_work=must_work):
            self.running[plan.name] = broker
        if is_new:
            self._open_stores_left_behind(plan, tasks)

    def _resume_former_store(self, plan: BrokerPlan) -> bool:
        """Run a former store again if the Plan goes back to it, and return whether it runs.

        If its settings have changed meanwhile, it is closed, to be opened anew.
        """
        former = self.former.get(_former_label(plan))
        if not former or place_of(former.plan) != place_of(plan):
            return False
        del self.former[_former_label(plan)]
        former.monitor.recorder.forget()
        if former.plan.store != plan.store:
            self._end(former, None)
            return False
        former.monitor.recorder = self._recorders[plan.name]
        self.running[plan.name] = former
        return True

    def _open_stores_left_behind(self, plan: BrokerPlan, tasks: asyncio.TaskGroup) -> None:
        """Open, as former stores, those that this broker used before the process started."""
        for store_class in STORE_CLASSES:
            config = store_class.left_behind(plan.name, self._environment)
            if config in (None, plan.store):
                continue
            former = BrokerPlan(plan.name, config, trigger_prefix=plan.trigger_prefix)
            if broker := self._open(former, tasks, must_work=False):
                self._retire(broker, tasks)

    def _open(self, plan: BrokerPlan, tasks: asyncio.TaskGroup, *, must_work: bool) -> Broker | None:
        assert plan.store
        recorder = self._recorders[plan.name]
        store_class = class_of(plan.store)
        try:
            if must_work and store_class.uses_data_dir:
                self._environment.data_dir.claim()
            store = store_class.open(plan.store, plan.name, self._environment, recorder.lost)
        except (ConfigError, OSError) as error:
            if must_work:
                raise ConfigError(f"{str(error).rstrip('.')}.") from None
            log.error("broker cannot run", broker=plan.name, problem=str(error))
            self._why_not_opened.setdefault(plan.name, str(error))
            return None
        broker = Broker(plan, store, self._services, recorder, is_durable=store_class.is_durable)
        self._tasks = {place: task for place, task in self._tasks.items() if not task.done()}
        place = place_of(plan)
        self._tasks[place] = tasks.create_task(self._run(broker, self._tasks.get(place)), name=plan.name)
        return broker

    async def _run(self, broker: Broker, predecessor: asyncio.Task[None] | None) -> None:
        assert broker.plan.store
        if predecessor and not class_of(broker.plan.store).is_shared:
            # The predecessor may have the same file open.
            await asyncio.wait([predecessor])
        await broker.run(predecessor)
        name, recorder = broker.plan.name, broker.monitor.recorder
        if name not in self._names:
            self._environment.data_dir.forget_marks_except(self._names)
        if name not in self.running and name in self._recorders:
            self._recorders.pop(name).forget()
        if recorder.label != name and recorder.label not in self.former:
            recorder.forget()

    def _retire(self, broker: Broker, tasks: asyncio.TaskGroup) -> None:
        label = _former_label(broker.plan)
        if earlier := self.former.pop(label, None):
            self._end(earlier, "a later store of its class was replaced too")
        # A new recorder would not know of the earlier store's metrics, and so would never remove them.
        broker.monitor.recorder = earlier.monitor.recorder if earlier else self._new_recorder(label)
        broker.retire()
        self.former[label] = broker
        tasks.create_task(self._end_when_unneeded(label, broker), name=label)

    async def _end_when_unneeded(self, label: str, broker: Broker) -> None:
        """Close a former store once it is empty, is in use elsewhere, or has been down for too long."""
        monitor, retired_at = broker.monitor, broker.monitor.retired_at
        # A store that was resumed and replaced again has a later task, which ignores earlier measurements.
        while self.former.get(label) is broker and retired_at and monitor.retired_at == retired_at:
            usage = monitor.usage if monitor.measured_at > retired_at else None
            is_empty = broker.dispatcher.is_idle and not monitor.trigger_states()
            if usage and (is_empty or usage.has_other_users):
                self._end(self.former.pop(label), None)
            elif monotonic() - max(monitor.measured_at, retired_at) > _FORMER_STORE_DOWN_SECONDS:
                self._end(self.former.pop(label), "it has not answered for ten minutes")
            else:
                await asyncio.sleep(_FORMER_STORE_CHECK_SECONDS)

    def _end(self, broker: Broker, reason: str | None) -> None:
        """Stop a broker and close its store. If a `reason` is given, log the events that remain in it."""
        if reason and broker.is_durable:
            broker.monitor.recorder.left_behind(broker.monitor.trigger_states(), reason)
        broker.stop(_STOP_GRACE_SECONDS)
        broker.close()


def _forget_failures_of_replaced_subscribers(broker: Broker, plan: BrokerPlan) -> None:
    before = {each.name: each.subscriber.url for each in broker.plan.triggers if each.subscriber}
    for trigger in plan.triggers:
        if trigger.subscriber and before.get(trigger.name, trigger.subscriber.url) != trigger.subscriber.url:
            recorder = broker.monitor.recorder.trigger(trigger.name)
            recorder.health.forget()
            recorder.dead_letters.forget()


def place_of(plan: BrokerPlan) -> Hashable:
    """Identify where a broker's events are. A new password, say, changes the config but not the place."""
    assert plan.store
    store_class = class_of(plan.store)
    return plan.name, store_class.name, *store_class.exclusive_names(plan.store, in_cluster=False)


def _groups(plan: BrokerPlan) -> set[str]:
    return {trigger.group for trigger in plan.triggers}


def _former_label(plan: BrokerPlan) -> str:
    assert plan.store
    return f"{plan.name} (former {class_of(plan.store).name})"


async def _stop(brokers: Sequence[Broker], seconds: float) -> None:
    for broker in brokers:
        broker.stop(seconds)
    await asyncio.gather(*(broker.idle.wait() for broker in brokers))


async def _any_deliveries_left(brokers: Sequence[Broker]) -> bool:
    # Twice round, because an event can move on to a broker that has just been found empty.
    for broker in [*brokers, *brokers]:
        if await broker.has_deliveries_left():
            return True
    return False
