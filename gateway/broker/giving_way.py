"""Drops the oldest events of expendable triggers, when the cap needs their room."""

from collections.abc import Callable, Mapping

from gateway.broker.dispatcher import Dispatcher
from gateway.broker.message import name_in_record
from gateway.broker.stores.store import ParkedList
from gateway.broker.stores.usage import Amount
from gateway.broker.trigger import TriggerRunner
from gateway.telemetry.broker_recorder import BrokerRecorder

_WHY = "the store was nearly full, and the trigger has when-full: drop-oldest"


class GivingWay:
    """Drops what the cap asks of each expendable trigger: its parked events first, and then its backlog."""

    def __init__(
        self,
        dispatcher: Dispatcher,
        parked: ParkedList,
        full_name: Callable[[str], str],
        recorder: BrokerRecorder,
    ) -> None:
        self._dispatcher = dispatcher
        self._parked = parked
        self._full_name = full_name
        self._recorder = recorder
        # By group, how far the list has been searched. Other triggers' events stay in it.
        self._searched_to: dict[str, str | None] = {}

    async def drop(self, excess: Mapping[str, Amount], parked: Mapping[str, Amount]) -> None:
        """Drop this much of each group. `parked` is by the triggers' names. Raises StoreError."""
        self._searched_to = {group: self._searched_to.get(group) for group in self._dispatcher.runners}
        for group, amount in excess.items():
            if (runner := self._dispatcher.runners.get(group)) is None:
                continue
            name, left = runner.trigger.plan.name, amount
            if name in parked:
                left = await self._drop_parked(runner, left, parked[name].events)
            while left.is_positive and (entries := await runner.drop_oldest(left, _WHY)):
                left -= Amount(len(entries), sum(len(each.record) for each in entries))
            if dropped := amount.events - left.events:
                self._recorder.trigger(name).gave_way(dropped)

    async def _drop_parked(self, runner: TriggerRunner, left: Amount, parked_events: int) -> Amount:
        """Drop up to this much of the trigger's parked events, and return how much is still to drop."""
        plan = runner.trigger.plan
        while left.is_positive and parked_events > 0:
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
            for record in records.values():
                self._recorder.trigger(plan.name).dropped(name_in_record(record), _WHY)
            parked_events = parked_events - len(records) if page else 0
        return left
