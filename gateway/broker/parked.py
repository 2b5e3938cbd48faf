"""Lists, replays and drops parked events and triggers' backlogs, a bounded step at a time."""

import asyncio
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from time import monotonic
from typing import Any
from weakref import WeakValueDictionary

from msgspec import structs

from gateway.bounds.clock import Clock
from gateway.broker.broker import Broker
from gateway.broker.brokers import Brokers
from gateway.broker.delivery import Park
from gateway.broker.message import Message, name_in_record
from gateway.broker.replay import replay_mark
from gateway.broker.selection import (
    STEP_SECONDS,
    BadSelection,
    Selection,
    describe,
    find_trigger,
    running_broker,
)
from gateway.broker.services import READ_BYTES
from gateway.broker.trigger import TriggerRunner
from gateway.broker.workers import TriggerStopped
from gateway.events.context import REPLAY_HEADER, REPLAY_TO_HEADER
from gateway.events.event import Event
from gateway.events.filters.inspection import Inspection
from gateway.stores import records
from gateway.stores.records import Parked
from gateway.stores.store import ParkedList
from gateway.stores.usage import Amount
from gateway.telemetry.logs import log
from gateway.values.trigger_names import is_name_of

# Begins the id of an event in a removed trigger's backlog. Those are listed after the parked ones.
_STRANDED = "backlog:"
_BY_AN_OPERATOR = "an operator dropped it"
_WAITED = "it waited in the backlog"
_WAIT_FOR_A_BACKLOG_SECONDS = 10
_NOTHING: dict[str, Any] = {"events": [], "next": None}


@dataclass(frozen=True)
class _Page:
    """Some parked events, or some of the removed triggers' backlogs."""

    listed: ParkedList
    prefix: str
    """Begins the id that a caller gets for each entry."""
    selected: dict[str, Parked]
    """Those that the query selects, by their entries in the list."""
    last: str | None
    """The id of the last event that was read, or None at the end."""


class _Unmatched(Park):
    """An event stays parked because the filter of the trigger that was to get it does not match it."""


class ParkedEvents:
    """Carries out `gateway parked`, for the brokers and former stores of an instance."""

    def __init__(self, brokers: Brokers, clock: Clock) -> None:
        self._brokers = brokers
        self._clock = clock
        # No two replays may send the same event. So they take turns at each trigger's events, and each step
        # that is under way has a set of the events that were replayed since it began to read its page.
        self._turns: WeakValueDictionary[tuple[Broker, str], asyncio.Lock] = WeakValueDictionary()
        self._replayed_meanwhile: dict[object, set[tuple[Broker, str]]] = {}

    async def list_a_page(self, selection: Selection) -> dict[str, Any]:
        """Describe the next events, and say where to go on. Each step raises BadSelection and StoreError."""
        return await self._list_a_page(selection, drops=False)

    async def drop_a_page(self, selection: Selection) -> dict[str, Any]:
        return await self._list_a_page(selection, drops=True)

    async def drop_a_page_of_backlog(self, selection: Selection) -> dict[str, Any]:
        """Drop at most as many events as waited at the first step, or newer ones would go on for ever."""
        name, after = selection.trigger, selection.after
        if name is None or selection.goes_by_attributes:
            raise BadSelection("A backlog is dropped for one trigger, and whole.")
        if not (broker := self._broker_for(selection)):
            return _NOTHING
        if not (runner := find_trigger(broker, name)):
            after = after if after and after.startswith(_STRANDED) else _STRANDED
            step = await self.drop_a_page(structs.replace(selection, after=after))
            return step if step["next"] else step | {"left": await _backlog_of(broker, name)}
        left = int(after) if after else await _backlog_of(broker, name)
        give_up = self._clock.steady() + _WAIT_FOR_A_BACKLOG_SECONDS
        # Events that the trigger has yet to read are part of its backlog, but can only be dropped after that.
        while not (
            entries := await runner.drop_oldest(Amount(left, READ_BYTES), _BY_AN_OPERATOR) if left else []
        ):
            stay = min(left, await _backlog_of(broker, name))
            if stay <= runner.attempts_in_flight or self._clock.steady() > give_up:
                return _NOTHING | {"left": stay}
        dropped = [Parked(runner.trigger.plan.name, _WAITED, each.stored_at, each.record) for each in entries]
        _log_drop(selection, dropped)
        events = [_describe(_STRANDED, each, selection) for each in dropped]
        return {"events": events, "next": str(left - len(entries))}

    async def replay_a_page(self, selection: Selection) -> dict[str, Any]:
        if not (broker := self._broker_for(selection)):
            return _NOTHING
        replayed = self._replayed_meanwhile[step := object()] = set()
        try:
            page, events = await _next_page(broker, selection), []
            give_up = self._clock.steady() + STEP_SECONDS
            for entry, parked in page.selected.items():
                async with self._turns.setdefault((broker, parked.trigger), asyncio.Lock()):
                    if (broker, page.prefix + entry) not in replayed:
                        events.append(await self._replay_and_remove(broker, page, entry, selection))
                if self._clock.steady() > give_up:
                    return {"events": events, "next": page.prefix + entry}
            return {"events": events, "next": page.last}
        finally:
            del self._replayed_meanwhile[step]

    def _broker_for(self, selection: Selection) -> Broker | None:
        """Return None for a former store that was closed since it was listed, because it became empty."""
        if " (former " in selection.broker:
            return self._brokers.former.get(selection.broker)
        return running_broker(self._brokers, selection.broker)

    async def _list_a_page(self, selection: Selection, *, drops: bool) -> dict[str, Any]:
        if not (broker := self._broker_for(selection)):
            return _NOTHING
        page = await _next_page(broker, selection)
        if drops and page.selected:
            await page.listed.remove(list(page.selected))
            _log_drop(selection, page.selected.values())
            for parked in page.selected.values():
                recorder = broker.monitor.recorder.trigger(parked.trigger)
                recorder.dropped(name_in_record(parked.record), _BY_AN_OPERATOR)
        events = [
            _describe(page.prefix + entry, parked, selection) for entry, parked in page.selected.items()
        ]
        return {"events": events, "next": page.last}

    async def _replay_and_remove(
        self, broker: Broker, page: _Page, entry: str, selection: Selection
    ) -> dict[str, Any]:
        """Replay one event, remove it if it was delivered, and describe the outcome."""
        parked, to = page.selected[entry], selection.to
        # Only an event that was parked by this very trigger has been through its filter.
        name, stays = await self._replay(broker, parked, to, must_match=bool(page.prefix or to))
        if stays is None:
            await page.listed.remove([entry])
            for replayed in self._replayed_meanwhile.values():
                replayed.add((broker, page.prefix + entry))
        failure = (stays.without_excerpts or stays.reason) if stays else None
        broker.monitor.recorder.trigger(name).replayed(name_in_record(parked.record), failure)
        outcome = {"failure": stays and stays.reason, "unmatched": isinstance(stays, _Unmatched)}
        return _describe(page.prefix + entry, parked, selection) | outcome

    async def _replay(
        self, broker: Broker, parked: Parked, to: str | None, *, must_match: bool
    ) -> tuple[str, Park | None]:
        """Have a trigger send the event once. Return its name, and why the event stays parked, if it does."""
        stopped = None
        while runner := self._runner_for(broker, parked, to):
            name = runner.trigger.plan.name
            if runner.trigger.is_paused:
                return parked.trigger, Park(f"{name} is not Ready")
            if runner is stopped:
                return name, Park(f"{name} is stopping")
            if parked.reason == records.STRANDED_REASON and _is_a_copy_for_another(broker, parked):
                return name, _Unmatched("it is a replay for another trigger")
            try:
                return name, await _replay_to(runner, parked.record, self._clock, must_match=must_match)
            except TriggerStopped:
                # After an edit, the next version of the trigger sends it.
                stopped = runner
        why = f"there is no trigger {to}" if to else "its trigger is gone; name another with --to"
        return parked.trigger, Park(why)

    def _runner_for(self, broker: Broker, parked: Parked, to: str | None) -> TriggerRunner | None:
        """Find the trigger that the operator named, or else the one that parked the event."""
        own = self._brokers.running.get(broker.plan.name)
        # Its own broker comes first, since a trigger and a subscription may share a name.
        brokers = filter(None, [own, *(self._brokers.running.values() if to else ())])
        return next(filter(None, (find_trigger(each, to or parked.trigger) for each in brokers)), None)


async def _replay_to(runner: TriggerRunner, record: bytes, clock: Clock, *, must_match: bool) -> Park | None:
    name = runner.trigger.plan.name
    if runner.trigger.subscriber is None:
        return Park(f"{name} has no subscriber")
    try:
        message = Message.validated(record)
    except records.Unreadable as error:
        return Park(str(error))
    if must_match and not runner.matches(Inspection(message.event)):
        return _Unmatched(f"the filter of {name} does not match it")
    message.headers[REPLAY_HEADER] = replay_mark(clock)
    return await runner.replay(message)


def _is_a_copy_for_another(broker: Broker, parked: Parked) -> bool:
    """Whether this is a replay's copy for some other trigger. An unfiltered backlog can hold those."""
    try:
        group = records.unpack(parked.record)[1].get(REPLAY_TO_HEADER)
    except records.Unreadable:
        return False
    if group is None:
        return False
    removed = broker.monitor.usage.removed.get(group) if broker.monitor.usage else None
    return removed is None or broker.monitor.full_name(removed.trigger) != parked.trigger


async def _backlog_of(broker: Broker, name: str) -> int:
    """Measure the backlog of the trigger that an operator calls by this name, if the broker has it."""
    if any(is_name_of(name, each) for each in broker.monitor.trigger_states()):
        await broker.monitor.measure_again()
    states = broker.monitor.trigger_states()
    return sum(state.backlog for each, state in states.items() if is_name_of(name, each))


async def _next_page(broker: Broker, selection: Selection) -> _Page:
    """Read on until some events are selected: through the parked events, and then through the backlogs."""
    store, after, give_up = broker.store, selection.after or "", monotonic() + STEP_SECONDS
    while True:
        listed, prefix = (store.stranded, _STRANDED) if after.startswith(_STRANDED) else (store.parked, "")
        rows = await listed.page(after.removeprefix(prefix) or None)
        selected = {}
        for entry, stored in rows:
            parked = structs.replace(stored, trigger=broker.monitor.full_name(stored.trigger))
            if _is_selected(parked, selection):
                selected[entry] = parked
        if prefix and not rows:
            return _Page(listed, prefix, {}, None)
        after = prefix + rows[-1][0] if rows else _STRANDED
        if selected or monotonic() > give_up:
            return _Page(listed, prefix, selected, after)


def _is_selected(parked: Parked, selection: Selection) -> bool:
    if selection.trigger and not is_name_of(selection.trigger, parked.trigger):
        return False
    if not selection.since <= parked.parked_at < selection.until:
        return False
    return not selection.goes_by_attributes or bool((event := _event_in(parked)) and selection.matches(event))


def _event_in(parked: Parked) -> Event | None:
    try:
        return records.unpack(parked.record)[0]
    except records.Unreadable:
        return None


def _describe(entry: str, parked: Parked, selection: Selection) -> dict[str, Any]:
    facts = {
        "entry": entry,
        "trigger": parked.trigger,
        "parked_at": parked.parked_at,
        "reason": parked.reason,
    }
    return facts | describe(_event_in(parked), selection) | {"size": len(parked.record)}


def _log_drop(selection: Selection, dropped: Iterable[Parked]) -> None:
    by_trigger = Counter(each.trigger for each in dropped)
    log.warning("an operator dropped events", broker=selection.broker, events=dict(by_trigger))
