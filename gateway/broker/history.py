"""Finds events in a broker's log, where finished ones stay for its `retention`."""

from contextlib import suppress
from time import monotonic
from typing import Any, NamedTuple

from gateway.bounds.clock import Clock
from gateway.bounds.turns import Turn, in_turns
from gateway.broker.broker import Broker
from gateway.broker.brokers import Brokers
from gateway.broker.message import Message
from gateway.broker.selection import STEP_SECONDS, Selection, describe, running_broker, trigger_of
from gateway.broker.trigger import TriggerRunner
from gateway.events.filters.inspection import Inspection
from gateway.stores import records
from gateway.stores.errors import StoreError
from gateway.stores.store import HistoryQuery

# A producer's request takes several turns of the event loop, and waits for these in each.
_DECODED_PER_TURN = 16


class Accepted(NamedTuple):
    """An event in history, and the time at which its broker accepted it."""

    message: Message
    at: float
    record_bytes: int


class HistoryReader:
    """Reads the selected events of one broker, a page at a time. A replay's copies are left out."""

    def __init__(self, broker: Broker, selection: Selection, clock: Clock) -> None:
        self.is_at_end = False
        self.reached = selection.since
        """The time up to which history has been read."""
        self.unreadable = 0
        self._store = broker.store
        self._selection = selection
        until, self._after = selection.until, None
        if selection.after:
            written, _, self._after = selection.after.partition(" ")
            until = float(written)
        elif not (selection.id or selection.newest_first):
            # It could otherwise follow the producers for ever.
            until = min(until, clock.wall())
        self._query = HistoryQuery(
            selection.since, until, selection.newest_first, selection.text_in_each_record
        )

    @property
    def next(self) -> str | None:
        """The `after` with which another reader goes on from here."""
        return None if self.is_at_end else f"{self.until!r} {self._after}"

    @property
    def until(self) -> float:
        return self._query.until

    async def read(self, trigger: TriggerRunner | None) -> list[Accepted]:
        """Return the next page's events that are selected and match the trigger. Raises StoreError."""
        page = await self._store.history(self._query, self._after)
        self._after, self.reached, self.is_at_end = page.next, page.reached, page.next is None
        found, turn = [], Turn(_DECODED_PER_TURN)
        for stored in page.events:
            if turn.is_over():
                await turn.next()
            if self._query.containing not in stored.record:
                continue
            try:
                message = Message.validated(stored.record)
            except records.Unreadable:
                self.unreadable += 1
                continue
            is_selected = message.replay_to is None and self._selection.matches(message.event)
            if is_selected and (trigger is None or trigger.matches(Inspection(message.event))):
                found.append(Accepted(message, stored.stored_at, len(stored.record)))
        return found


async def search(brokers: Brokers, selection: Selection, clock: Clock) -> dict[str, Any]:
    """Read on until some events are found, and describe them. Raises BadSelection and StoreError."""
    broker = running_broker(brokers, selection.broker)
    reader = HistoryReader(broker, selection, clock)
    of_trigger = running_broker(brokers, selection.to_broker or selection.broker)
    trigger = trigger_of(of_trigger, selection.trigger) if selection.trigger else None
    step = {} if selection.after else {"begins": await broker.store.history_begins()}
    found: list[Accepted] = []
    give_up = monotonic() + STEP_SECONDS
    while not (found or reader.is_at_end or monotonic() > give_up):
        found = await reader.read(trigger)
    if found and selection.id:
        with suppress(StoreError):
            await broker.monitor.measure_again()
    events = [
        {"accepted_at": each.at, **describe(each.message.event, selection), "size": each.record_bytes}
        | ({"triggers": _matching_triggers(broker, each)} if selection.id else {})
        async for each in in_turns(found)
    ]
    return step | {
        "events": events,
        "next": reader.next,
        "reached": reader.reached,
        "unreadable": reader.unreadable,
    }


def _matching_triggers(broker: Broker, accepted: Accepted) -> list[dict[str, str]]:
    """Name the triggers whose filters match now. A store knows only how old each one's backlog is."""
    states = {} if broker.monitor.why_down else broker.monitor.trigger_states()

    def standing(name: str) -> dict[str, str]:
        state = states.get(name)
        if state is None or (state.backlog and (state.oldest or 0) <= accepted.at):
            return {"state": "may_wait", "detail": "Its filter matches, and its backlog goes back that far."}
        detail = "Its filter matches now. The store does not record whether it got the event."
        return {"state": "not_waiting", "detail": detail}

    runners, inspection = broker.dispatcher.runners.values(), Inspection(accepted.message.event)
    names = sorted(each.trigger.plan.name for each in runners if each.matches(inspection))
    return [{"name": name, **standing(name)} for name in names]
