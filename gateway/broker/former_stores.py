"""Keeps the stores that no broker uses open, for as long as they hold events.

A former store runs as a `Broker` with all of its triggers removed. So its events stay in the metrics, and
`gateway parked` reaches them.
"""

import asyncio
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import count
from time import monotonic

from gateway.broker.broker import Broker
from gateway.plan.model import BrokerPlan
from gateway.stores.classes import class_of
from gateway.stores.inventory import Inventory, Place, namespace_of, place_of
from gateway.stores.usage import Usage
from gateway.telemetry.logs import log

CHECK_SECONDS = 1
LONGEST_DOWN_SECONDS = 600
# Each costs a thread or connections. One in memory also holds all of its events.
MOST_OPEN = 100
_MOST_IN_MEMORY = 8


class FormerStores:
    """Finds and opens former stores, and closes each once it is empty or cannot be kept."""

    def __init__(
        self, inventory: Inventory, open_store: Callable[[BrokerPlan, str, asyncio.TaskGroup], Broker | None]
    ) -> None:
        """`open_store` starts a broker under a label, or returns None if it cannot."""
        self.by_label: dict[str, Broker] = {}
        """The open ones, the oldest first. A label looks like `broker/shop/default (former Embedded)`."""
        self._inventory = inventory
        self._open_store = open_store
        # Those that wait for room among the open ones.
        self._unopened: list[BrokerPlan] = []
        # Those that are closing, and are then to be removed from the inventory.
        self._unneeded: set[Broker] = set()
        self._watching: asyncio.Task[None] | None = None

    @property
    def plans(self) -> list[BrokerPlan]:
        """The plans of all former stores, open or not."""
        return [*self._unopened, *(broker.plan for broker in self.by_label.values())]

    def add(self, broker: Broker) -> None:
        """Make this broker's store a former one."""
        label = self._new_label(broker.plan)
        broker.monitor.recorder.relabel(label)
        broker.retire()
        self.by_label[label] = broker

    def take_back(self, label: str) -> None:
        """Give up a store that a broker uses again, and leave it open."""
        del self.by_label[label]

    def find(self, plans: Sequence[BrokerPlan], in_use: Iterable[Place], tasks: asyncio.TaskGroup) -> None:
        """Open the stores of the inventory that are not in use, and watch all that are open."""
        open_places = {*in_use, *(place_of(broker.plan) for broker in self.by_label.values())}
        self._unopened = list(self._inventory.unused(plans, open_places))
        self._open_more(tasks)
        if self._unopened:
            log.warning("more former stores wait until others are empty", stores=len(self._unopened))
        if self.by_label and (self._watching is None or self._watching.done()):
            self._watching = tasks.create_task(self._watch(tasks), name="former stores")

    def stop_watching(self) -> None:
        """Forget every store. The caller closes those that are open."""
        self.by_label, self._unopened = {}, []

    def closed(self, broker: Broker, *, has_successor: bool) -> None:
        """Note that a broker has ended. Forget its store if that is unneeded, and delete it if empty."""
        if broker in self._unneeded and not has_successor:
            # `run` has measured once more. Nothing here awaits, so no broker can open the store meanwhile.
            self._inventory.remove(broker.plan, is_empty=_is_empty(broker))
        self._unneeded.discard(broker)

    def _new_label(self, plan: BrokerPlan) -> str:
        assert plan.store
        start = f"{plan.name} (former {class_of(plan.store).name}"
        labels = (f"{start} {number})" if number > 1 else f"{start})" for number in count(1))
        return next(label for label in labels if label not in self.by_label)

    def _open_more(self, tasks: asyncio.TaskGroup) -> None:
        while self._unopened and len(self.by_label) < MOST_OPEN:
            plan = self._unopened.pop()
            if broker := self._open_store(plan, self._new_label(plan), tasks):
                self.add(broker)

    async def _watch(self, tasks: asyncio.TaskGroup) -> None:
        """Close each store once it is empty, is in use elsewhere, or has been down for too long."""
        while self.by_label:
            await asyncio.sleep(CHECK_SECONDS)
            for label, broker in list(self.by_label.items()):
                monitor, usage = broker.monitor, _usage_since_retired(broker)
                if monotonic() - max(monitor.measured_at, monitor.retired_at or 0) > LONGEST_DOWN_SECONDS:
                    self._give_up(label, "it has not answered for ten minutes")
                elif _is_empty(broker):
                    self.by_label.pop(label).end()
                    self._unneeded.add(broker)
                elif usage and usage.has_other_users:
                    self._give_up(label, "another broker or process runs its triggers")
                    self._unneeded.add(broker)
            self._close_the_surplus(_MOST_IN_MEMORY, lambda broker: not broker.is_durable)
            self._close_the_surplus(MOST_OPEN, lambda _: True)
            self._open_more(tasks)

    def _close_the_surplus(self, most: int, counts: Callable[[Broker], bool]) -> None:
        """Close the oldest stores of the namespace with the most, so that no team closes another's."""
        namespaces = {
            label: namespace_of(broker.plan.name)
            for label, broker in self.by_label.items()
            if counts(broker) and broker.monitor.trigger_states()
        }
        while len(namespaces) > most:
            ((largest, _),) = Counter(namespaces.values()).most_common(1)
            oldest = next(label for label, namespace in namespaces.items() if namespace == largest)
            del namespaces[oldest]
            self._give_up(oldest, f"there are more than {most} former stores")

    def _give_up(self, label: str, why: str) -> None:
        """Close a store that may have events. One in memory counts them as lost."""
        broker = self.by_label.pop(label)
        if broker.is_durable:
            broker.monitor.recorder.left_behind(broker.monitor.trigger_states(), why)
        broker.end()


def _usage_since_retired(former: Broker) -> Usage | None:
    monitor = former.monitor
    return monitor.usage if monitor.retired_at and monitor.measured_at > monitor.retired_at else None


def _is_empty(former: Broker) -> bool:
    usage = _usage_since_retired(former)
    is_known = usage and usage.is_complete and not former.monitor.why_down
    return bool(is_known) and former.dispatcher.is_idle and not former.monitor.trigger_states()
