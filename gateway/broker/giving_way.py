"""Near the cap, drops the oldest events of *expendable* triggers: those with `when-full: drop-oldest`.

From nine tenths of the cap, such a trigger drops what makes it backed up. If the store runs out of room
before it reaches the cap, the amount that it then holds takes the place of the cap.
"""

import asyncio
from collections.abc import Callable, Collection, Mapping, Sequence

from gateway.broker.cap import Cap
from gateway.broker.dispatcher import Dispatcher
from gateway.broker.message import name_in_record
from gateway.broker.trigger import TriggerRunner
from gateway.stores.store import ParkedList
from gateway.stores.usage import Amount
from gateway.telemetry.broker_recorder import BrokerRecorder

_WHY = "the store was nearly full, and the trigger has when-full: drop-oldest"
# Short of the cap, so that events rarely have to wait for the room.
_FROM_LEVEL = 0.9
# Appends that wait for a measurement wait for these too.
_PAGES_AFTER_A_MEASUREMENT = 16


class GivingWay:
    """Decides how much each expendable trigger drops, and drops it: parked events first, then the backlog.

    Each measurement drops a few pages. While more is left, an append first drops as much as it adds. So
    producers cannot outrun the dropping, and none has to wait for all of it.
    """

    def __init__(
        self,
        cap: Cap,
        dispatcher: Dispatcher,
        parked: ParkedList,
        full_name: Callable[[str], str],
        recorder: BrokerRecorder,
    ) -> None:
        self.excess: dict[str, Amount] = {}
        """By group, what is still to be dropped."""
        self.has_given_way = False
        """Whether an expendable trigger had something to drop when the store last ran out of room."""
        self._cap = cap
        self._dispatcher = dispatcher
        self._parked = parked
        self._full_name = full_name
        self._recorder = recorder
        self._dropping = asyncio.Lock()
        self._can_give_way = False
        # The part of the cap that the largest waiting append needs.
        self._wanted = 0.0
        self._has_run_out = False
        # The part of the cap that was freed since the last measurement, and that no append has used.
        self._freed = 0.0
        # By the triggers' names.
        self._parked_events: dict[str, int] = {}
        # By group, how far the list has been searched. Other triggers' events stay in it.
        self._searched_to: dict[str, str | None] = {}

    def ask_for_room(self, events: int, size: int, *, has_run_out: bool = False) -> bool:
        """Have the next measurement make room for these events. Return whether a trigger can give any."""
        self._has_run_out |= has_run_out
        self._wanted = max(self._wanted, self._cap.fraction_of_cap(events, size))
        return self._can_give_way

    async def measured(
        self, held: Mapping[str, Amount], expendable: Collection[str], parked: Mapping[str, Amount]
    ) -> None:
        """Begin to drop the excess, once the cap has the same measurement. Raises StoreError.

        `held` and `expendable` are by group, and `parked` is by the triggers' names.
        """
        excess = self._find_excess({group: held[group] for group in expendable})
        async with self._dropping:
            self.excess, self._freed = excess, 0
            self._parked_events = {name: amount.events for name, amount in parked.items()}
            self._searched_to = {group: self._searched_to.get(group) for group in self._dispatcher.runners}
            for _ in range(_PAGES_AFTER_A_MEASUREMENT):
                await self._drop_a_page_of_each()

    async def make_room(self, events: int, size: int) -> None:
        """Drop as much as these events take, as far as the excess goes. Raises StoreError."""
        # A producer that hangs up must not come between a drop and its count.
        await asyncio.shield(self._free(self._cap.fraction_of_cap(events, size)))

    def _find_excess(self, held: Mapping[str, Amount]) -> dict[str, Amount]:
        """Return, by group, how much of what they hold the expendable triggers have to drop."""
        cap = self._cap
        room = min(cap.level, 1) if self._has_run_out else 1
        allowance, excess = cap.allowance * room, cap.level + self._wanted - _FROM_LEVEL * room
        parts = {group: cap.fraction_of_cap(amount.events, amount.size) for group, amount in held.items()}
        backed_up = {group: part for group, part in parts.items() if part > allowance}
        self._can_give_way = bool(backed_up)
        if self._has_run_out:
            self.has_given_way = self._can_give_way
        self._wanted, self._has_run_out = 0, False
        if excess <= 0:
            return {}
        # Each drops all of it, because an event that several hold frees no room until all let it go.
        return {
            group: held[group].times(min(excess, part - allowance) / part)
            for group, part in backed_up.items()
        }

    async def _free(self, needed: float) -> None:
        async with self._dropping:
            while self.excess and self._freed < needed:
                await self._drop_a_page_of_each()
            self._freed = max(self._freed - needed, 0)

    async def _drop_a_page_of_each(self) -> None:
        most_freed = 0.0
        for group, left in list(self.excess.items()):
            runner = self._dispatcher.runners.get(group)
            if runner is None or (records := await self._drop_a_page(runner, left)) is None:
                del self.excess[group]
                continue
            dropped = Amount(len(records), sum(map(len, records)))
            self.excess[group] = left - dropped
            if not self.excess[group].is_positive:
                del self.excess[group]
            if records:
                self._recorder.trigger(runner.trigger.plan.name).gave_way(dropped.events)
            # Triggers may hold the same events, so what they drop does not add up.
            most_freed = max(most_freed, self._cap.fraction_of_cap(dropped.events, dropped.size))
        self._freed += most_freed

    async def _drop_a_page(self, runner: TriggerRunner, most: Amount) -> Sequence[bytes] | None:
        """Return the records that were dropped, or None if the trigger has no more to drop."""
        if not runner.trigger.plan.drops_oldest:
            # It was edited after the measurement.
            return None
        if self._parked_events.get(runner.trigger.plan.name, 0) > 0:
            return await self._drop_parked(runner, most)
        return [each.record for each in await runner.drop_oldest(most, _WHY)] or None

    async def _drop_parked(self, runner: TriggerRunner, left: Amount) -> Sequence[bytes]:
        plan = runner.trigger.plan
        page = await self._parked.page(self._searched_to.get(plan.group))
        after, records = None, {}
        for after, each in page:
            if self._full_name(each.trigger) == plan.name:
                records[after] = each.record
                left -= Amount(1, len(each.record))
                if not left.is_positive:
                    break
        if records:
            await self._parked.remove(list(records))
        self._searched_to[plan.group] = after
        self._parked_events[plan.name] = self._parked_events[plan.name] - len(records) if page else 0
        for record in records.values():
            self._recorder.trigger(plan.name).dropped(name_in_record(record), _WHY)
        return list(records.values())
