"""The brokers of an instance, kept in step with each Plan."""

import asyncio
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import count
from time import monotonic
from typing import NamedTuple

from gateway.broker.broker import Broker
from gateway.broker.services import BrokerServices
from gateway.errors import ConfigError
from gateway.http.sinks.sink import Sink
from gateway.plan.model import BrokerPlan, Endpoint
from gateway.stores.classes import class_of
from gateway.stores.data_dir import DataDirInUse
from gateway.stores.inventory import Inventory, Place, namespace_of, place_of
from gateway.stores.store_class import StoreEnvironment
from gateway.stores.usage import Usage
from gateway.telemetry.broker_recorder import BrokerRecorder
from gateway.telemetry.logs import log
from gateway.telemetry.outputs import Telemetry

_STOP_GRACE_SECONDS = 5
_FORMER_STORE_CHECK_SECONDS = 1
_FORMER_STORE_DOWN_SECONDS = 600
# Each costs a thread or connections. One in memory also holds all of its events.
_MOST_FORMER_STORES = 100
_MOST_FORMER_STORES_IN_MEMORY = 8


class StoreHealth(NamedTuple):
    """Whether one broker's store works."""

    plan: BrokerPlan
    was_tried: bool
    problem: str | None


class Brokers:
    """Starts, updates and stops the process's brokers to match each Plan.

    A store that no broker of the Plan uses is a *former store*. It stays open, with all of its triggers
    removed, for as long as it holds events. So those stay in the metrics, and `gateway parked` reaches them.
    """

    def __init__(self, environment: StoreEnvironment, services: BrokerServices, telemetry: Telemetry) -> None:
        self.running: dict[str, Broker] = {}
        self.former: dict[str, Broker] = {}
        """By a label such as `broker/shop/default (former Embedded)`, the oldest first."""
        self.instance_name = environment.instance_name
        self._environment = environment
        self._inventory = Inventory(environment)
        self._wanted: dict[str, BrokerPlan] = {}
        """The brokers that are Ready."""
        self._unopened: list[BrokerPlan] = []
        """The former stores that wait for room among the open ones."""
        self._why_not_opened: dict[str, str] = {}
        self._services = services
        self._telemetry = telemetry
        self._tasks: dict[Place, asyncio.Task[None]] = {}
        self._tending: asyncio.Task[None] | None = None
        self._unneeded: set[Broker] = set()
        """The former stores that are closing, and are then to be forgotten."""

    def health(self) -> Iterator[StoreHealth]:
        """Describe the store of each broker that is Ready in the Plan."""
        for plan in self._wanted.values():
            if broker := self.running.get(plan.name):
                yield StoreHealth(plan, broker.monitor.has_tried.is_set(), broker.monitor.problem)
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
        self._wanted = {plan.name: plan for plan in plans if plan.store}
        not_ready = {plan.name for plan in plans if not plan.store}
        users = {place_of(plan): plan for plan in self._wanted.values()}
        recorders = {}
        for name, broker in list(self.running.items()):
            user = users.get(place_of(broker.plan))
            if user is None and name in not_ready:
                broker.pause()
            elif user is None:
                self._retire(self.running.pop(name))
            elif (user.name, user.store) != (name, broker.plan.store):
                if _groups(broker.plan).isdisjoint(_groups(user)):
                    # As after an edit of `redis.group`. Marked as removed, the old groups stay in sight.
                    broker.retire()
                recorders[user.name] = broker.monitor.recorder
                _end(self.running.pop(name))
        for label, broker in list(self.former.items()):
            if user := users.get(place_of(broker.plan)):
                del self.former[label]
                recorders[user.name] = broker.monitor.recorder
                if (user.name, user.store) == (broker.plan.name, broker.plan.store):
                    self.running[user.name] = broker
                else:
                    _end(broker)
        for name, recorder in recorders.items():
            recorder.relabel(name)
        self._why_not_opened = {}
        for name, plan in self._wanted.items():
            if name not in self.running and (
                opened := self._open(plan, name, tasks, recorders.get(name), must_work=must_work)
            ):
                self.running[name] = opened
            self._inventory.add(plan)
        for name, plan in self._wanted.items():
            if name in self.running:
                _forget_failures_of_replaced_subscribers(self.running[name], plan)
                self.running[name].update(plan, sink_at)
        open_places = {*users, *(place_of(broker.plan) for broker in self._all())}
        self._unopened = list(self._inventory.unused(plans, open_places))
        self._open_former_stores(tasks)
        if self._unopened:
            log.warning("more former stores wait until others are empty", stores=len(self._unopened))
        for broker in self._all():
            self._name_triggers(broker)
        with_stores = (*plans, *self._unopened, *(broker.plan for broker in self.former.values()))
        self._environment.data_dir.forget_marks_except(plan.name for plan in with_stores)
        if self.former and (self._tending is None or self._tending.done()):
            self._tending = tasks.create_task(self._tend_former_stores(tasks), name="former stores")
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
        self.former, self._unopened = {}, []
        await _stop(brokers, max(deadline - monotonic(), 0))
        for broker in brokers:
            broker.close()
        await asyncio.gather(*self._tasks.values())
        self._environment.data_dir.release()

    def _all(self) -> list[Broker]:
        return [*self.running.values(), *self.former.values()]

    def _open(
        self,
        plan: BrokerPlan,
        label: str,
        tasks: asyncio.TaskGroup,
        recorder: BrokerRecorder | None = None,
        *,
        must_work: bool = False,
    ) -> Broker | None:
        assert plan.store
        recorder = recorder or BrokerRecorder(label, self._telemetry)
        store_class = class_of(plan.store)
        try:
            if must_work and store_class.uses_data_dir:
                self._environment.data_dir.claim()
            store = store_class.open(plan.store, plan.name, self._environment, recorder.lost)
        except (ConfigError, OSError) as error:
            if must_work:
                raise ConfigError(f"{str(error).rstrip('.')}.") from None
            log.error("broker cannot run", broker=label, problem=str(error))
            self._why_not_opened[label] = str(error)
            recorder.closed(label, labels_in_use={*self.running, *self.former})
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
        if broker in self._unneeded and self._tasks[place_of(broker.plan)] is asyncio.current_task():
            # `run` has measured once more. Nothing here awaits, so no broker can open the store meanwhile.
            self._inventory.remove(broker.plan, is_empty=_is_empty(broker))
        self._unneeded.discard(broker)
        broker.monitor.recorder.closed(broker.plan.name, labels_in_use={*self.running, *self.former})

    def _name_triggers(self, broker: Broker) -> None:
        if plan := self._wanted.get(broker.plan.name):
            broker.monitor.name_triggers_as_in(plan)

    def _retire(self, broker: Broker) -> None:
        label = self._former_label(broker.plan)
        broker.monitor.recorder.relabel(label)
        broker.retire()
        self.former[label] = broker

    def _former_label(self, plan: BrokerPlan) -> str:
        assert plan.store
        start = f"{plan.name} (former {class_of(plan.store).name}"
        labels = (f"{start} {number})" if number > 1 else f"{start})" for number in count(1))
        return next(label for label in labels if label not in self.former)

    def _open_former_stores(self, tasks: asyncio.TaskGroup) -> None:
        while self._unopened and len(self.former) < _MOST_FORMER_STORES:
            plan = self._unopened.pop()
            assert plan.store
            if class_of(plan.store).uses_data_dir and self.is_locked_out():
                # The store is the other process's.
                continue
            if broker := self._open(plan, self._former_label(plan), tasks):
                self._retire(broker)
                self._name_triggers(broker)

    async def _tend_former_stores(self, tasks: asyncio.TaskGroup) -> None:
        """Close each former store once it is empty, is in use elsewhere, or has been down for too long."""
        while self.former:
            await asyncio.sleep(_FORMER_STORE_CHECK_SECONDS)
            for label, broker in list(self.former.items()):
                monitor, usage = broker.monitor, _usage_since_retired(broker)
                if (
                    monotonic() - max(monitor.measured_at, monitor.retired_at or 0)
                    > _FORMER_STORE_DOWN_SECONDS
                ):
                    self._give_up(label, "it has not answered for ten minutes")
                elif _is_empty(broker):
                    _end(self.former.pop(label))
                    self._unneeded.add(broker)
                elif usage and usage.has_other_users:
                    self._give_up(label, "another broker or process runs its triggers")
                    self._unneeded.add(broker)
            self._close_the_surplus(_MOST_FORMER_STORES_IN_MEMORY, lambda broker: not broker.is_durable)
            self._close_the_surplus(_MOST_FORMER_STORES, lambda _: True)
            self._open_former_stores(tasks)

    def _close_the_surplus(self, most: int, counts: Callable[[Broker], bool]) -> None:
        """Close the oldest former stores of the namespace with the most. So no team ends another's."""
        namespaces = {
            label: namespace_of(broker.plan.name)
            for label, broker in self.former.items()
            if counts(broker) and broker.monitor.trigger_states()
        }
        while len(namespaces) > most:
            ((largest, _),) = Counter(namespaces.values()).most_common(1)
            oldest = next(label for label, namespace in namespaces.items() if namespace == largest)
            del namespaces[oldest]
            self._give_up(oldest, f"there are more than {most} former stores")

    def _give_up(self, label: str, why: str) -> None:
        """Close a former store that may have events. One in memory counts them as lost."""
        broker = self.former.pop(label)
        if broker.is_durable:
            broker.monitor.recorder.left_behind(broker.monitor.trigger_states(), why)
        _end(broker)


def _end(broker: Broker) -> None:
    broker.stop(_STOP_GRACE_SECONDS)
    broker.close()


def _usage_since_retired(former: Broker) -> Usage | None:
    monitor = former.monitor
    return monitor.usage if monitor.retired_at and monitor.measured_at > monitor.retired_at else None


def _is_empty(former: Broker) -> bool:
    usage = _usage_since_retired(former)
    is_known = usage and usage.is_complete and not former.monitor.why_down
    return bool(is_known) and former.dispatcher.is_idle and not former.monitor.trigger_states()


def _forget_failures_of_replaced_subscribers(broker: Broker, plan: BrokerPlan) -> None:
    before = {each.name: each.subscriber.url for each in broker.plan.triggers if each.subscriber}
    for trigger in plan.triggers:
        if trigger.subscriber and before.get(trigger.name, trigger.subscriber.url) != trigger.subscriber.url:
            broker.monitor.recorder.trigger(trigger.name).subscriber_replaced()


def _groups(plan: BrokerPlan) -> set[str]:
    return {trigger.group for trigger in plan.triggers}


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
