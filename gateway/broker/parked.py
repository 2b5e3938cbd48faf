"""Lists, replays and drops parked events and triggers' backlogs, a bounded step at a time."""

import asyncio
import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from weakref import WeakValueDictionary

from msgspec import structs

from gateway.broker.broker import Broker
from gateway.broker.brokers import Brokers
from gateway.broker.delivery import Park
from gateway.broker.message import Message, name_in_record
from gateway.broker.services import READ_BYTES, BrokerServices
from gateway.broker.trigger import TriggerRunner
from gateway.broker.workers import TriggerStopped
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
_STEP_SECONDS = 10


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

    def __init__(self, brokers: Brokers, services: BrokerServices) -> None:
        self._brokers = brokers
        self._clock = services.clock
        # No two replays may send the same event. So they take turns at each trigger's events, and each step
        # that is under way has a set of the events that were replayed since it began to read its page.
        self._turns: WeakValueDictionary[tuple[Broker, str], asyncio.Lock] = WeakValueDictionary()
        self._replayed_meanwhile: dict[object, set[tuple[Broker, str]]] = {}

    def broker_names(self) -> list[str]:
        """Name the brokers, and the former stores that are not down."""
        former = [label for label, each in self._brokers.former.items() if not each.monitor.why_down]
        return sorted([*self._brokers.running, *former])

    def trigger_names(self) -> dict[str, list[str]]:
        """Name the `configured` triggers, and the `removed` ones that still have events."""
        running, former = self._brokers.running.values(), self._brokers.former.values()
        configured = {trigger.name for broker in running for trigger in broker.plan.triggers}
        known = {name for broker in (*running, *former) for name in broker.monitor.trigger_states()}
        return {"configured": sorted(configured), "removed": sorted(known - configured)}

    async def step(self, action: str, query: Mapping[str, str]) -> dict[str, Any]:
        """Apply the action to one page, and return the events that were handled and where to go on.

        Raises KeyError or ValueError for a bad query, and StoreError if the store fails.
        """
        step = await self._step(action, query)
        if action.startswith("drop") and step["events"]:
            by_trigger = Counter(each["trigger"] for each in step["events"])
            log.warning("an operator dropped events", broker=query["broker"], events=dict(by_trigger))
        return step

    async def _step(self, action: str, query: Mapping[str, str]) -> dict[str, Any]:
        if "" in (query.get("trigger"), query.get("to")):
            raise ValueError("the trigger's name is empty")
        label = query["broker"]
        broker = self._brokers.running.get(label) or self._brokers.former.get(label)
        if broker is None and " (former " in label:
            # It was closed since it was listed, because it became empty.
            return {"events": [], "next": None}
        if broker is None:
            raise KeyError(label)
        if action == "drop backlog":
            return await self._drop_a_page_of_backlog(broker, query)
        if action == "replay":
            return await self._replay_a_page(broker, query)
        return await self._list_a_page(broker, query, drops=action == "drop")

    async def _drop_a_page_of_backlog(self, broker: Broker, query: Mapping[str, str]) -> dict[str, Any]:
        """Drop at most as many events as waited at the first step, or newer ones would go on for ever."""
        name, after = query["trigger"], query.get("after")
        runners = broker.dispatcher.runners.values()
        runner = next((each for each in runners if is_name_of(name, each.trigger.plan.name)), None)
        if runner is None:
            after = after if after and after.startswith(_STRANDED) else _STRANDED
            step = await self._list_a_page(broker, {**query, "after": after}, drops=True)
            return step if step["next"] else step | {"left": await _backlog_of(broker, name)}
        left = int(after) if after else await _backlog_of(broker, name)
        give_up = self._clock.steady() + _STEP_SECONDS
        # Events that the trigger has yet to read are part of its backlog, but can only be dropped after that.
        while not (
            entries := await runner.drop_oldest(Amount(left, READ_BYTES), _BY_AN_OPERATOR) if left else []
        ):
            stay = min(left, await _backlog_of(broker, name))
            if stay <= runner.attempts_in_flight or self._clock.steady() > give_up:
                return {"events": [], "next": None, "left": stay}
        dropped = [Parked(runner.trigger.plan.name, _WAITED, each.stored_at, each.record) for each in entries]
        return {"events": [_describe(_STRANDED, each) for each in dropped], "next": str(left - len(entries))}

    async def _list_a_page(self, broker: Broker, query: Mapping[str, str], *, drops: bool) -> dict[str, Any]:
        page = await _next_page(broker, query)
        if drops and page.selected:
            await page.listed.remove(list(page.selected))
            for parked in page.selected.values():
                recorder = broker.monitor.recorder.trigger(parked.trigger)
                recorder.dropped(name_in_record(parked.record), _BY_AN_OPERATOR)
        events = [_describe(page.prefix + entry, parked) for entry, parked in page.selected.items()]
        return {"events": events, "next": page.last}

    async def _replay_a_page(self, broker: Broker, query: Mapping[str, str]) -> dict[str, Any]:
        replayed = self._replayed_meanwhile[step := object()] = set()
        try:
            page, events = await _next_page(broker, query), []
            give_up = self._clock.steady() + _STEP_SECONDS
            for entry, parked in page.selected.items():
                async with self._turns.setdefault((broker, parked.trigger), asyncio.Lock()):
                    if (broker, page.prefix + entry) not in replayed:
                        events.append(await self._replay_and_remove(broker, page, entry, query.get("to")))
                if self._clock.steady() > give_up:
                    return {"events": events, "next": page.prefix + entry}
            return {"events": events, "next": page.last}
        finally:
            del self._replayed_meanwhile[step]

    async def _replay_and_remove(
        self, broker: Broker, page: _Page, entry: str, to: str | None
    ) -> dict[str, Any]:
        """Replay one event, remove it if it was delivered, and describe the outcome."""
        parked = page.selected[entry]
        # Only an event that was parked by this very trigger has been through its filter.
        name, stays = await self._replay(broker, parked, to, must_match=bool(page.prefix or to))
        if stays is None:
            await page.listed.remove([entry])
            for replayed in self._replayed_meanwhile.values():
                replayed.add((broker, page.prefix + entry))
        failure = (stays.without_excerpts or stays.reason) if stays else None
        broker.monitor.recorder.trigger(name).replayed(name_in_record(parked.record), failure)
        outcome = {"failure": stays and stays.reason, "unmatched": isinstance(stays, _Unmatched)}
        return _describe(page.prefix + entry, parked) | outcome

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
            try:
                return name, await _replay_to(runner, parked.record, must_match=must_match)
            except TriggerStopped:
                # After an edit, the next version of the trigger sends it.
                stopped = runner
        why = f"there is no trigger {to}" if to else "its trigger is gone; name another with --to"
        return parked.trigger, Park(why)

    def _runner_for(self, broker: Broker, parked: Parked, to: str | None) -> TriggerRunner | None:
        """Find the trigger that the operator named, or else the one that parked the event."""
        own = self._brokers.running.get(broker.plan.name)
        # Its own broker comes first, since a trigger and a subscription may share a name.
        for each in filter(None, [own, *(self._brokers.running.values() if to else ())]):
            for runner in each.dispatcher.runners.values():
                name = runner.trigger.plan.name
                if is_name_of(to, name) if to else name == parked.trigger:
                    return runner
        return None


async def _replay_to(runner: TriggerRunner, record: bytes, *, must_match: bool) -> Park | None:
    name = runner.trigger.plan.name
    if runner.trigger.subscriber is None:
        return Park(f"{name} has no subscriber")
    try:
        message = Message.validated(record)
    except records.Unreadable as error:
        return Park(str(error))
    if must_match and not runner.matches(message.event):
        return _Unmatched(f"the filter of {name} does not match it")
    return await runner.replay(message)


async def _backlog_of(broker: Broker, name: str) -> int:
    """Measure the backlog of the trigger that an operator calls by this name, if the broker has it."""
    if any(is_name_of(name, each) for each in broker.monitor.trigger_states()):
        await broker.monitor.measure_again()
    states = broker.monitor.trigger_states()
    return sum(state.backlog for each, state in states.items() if is_name_of(name, each))


async def _next_page(broker: Broker, query: Mapping[str, str]) -> _Page:
    """Read on from the query's `after`: through the parked events, and then through the backlogs."""
    store, name, after = broker.store, query.get("trigger"), query.get("after") or ""
    since, until = float(query.get("since", 0)), float(query.get("until", math.inf))
    listed, prefix = (store.stranded, _STRANDED) if after.startswith(_STRANDED) else (store.parked, "")
    rows = await listed.page(after.removeprefix(prefix) or None)
    if not rows and not prefix:
        listed, prefix = store.stranded, _STRANDED
        rows = await listed.page(None)
    selected = {}
    for entry, stored in rows:
        parked = structs.replace(stored, trigger=broker.monitor.full_name(stored.trigger))
        if (name is None or is_name_of(name, parked.trigger)) and since <= parked.parked_at < until:
            selected[entry] = parked
    return _Page(listed, prefix, selected, prefix + rows[-1][0] if rows else None)


def _describe(entry: str, parked: Parked) -> dict[str, Any]:
    try:
        attributes = records.unpack(parked.record)[0].attributes
    except records.Unreadable:
        attributes = {}
    facts = {
        "entry": entry,
        "trigger": parked.trigger,
        "parked_at": parked.parked_at,
        "reason": parked.reason,
    }
    return (
        facts
        | {name: attributes.get(name) for name in ("id", "source", "type")}
        | {"size": len(parked.record)}
    )
