"""Sends events from a broker's history again.

A replay appends a copy of each event to the log, addressed to one trigger. From there on it is an event like
any other: it survives a restart, and has that trigger's filter, order, rate, retries and dead-letter sink.
A replay stays only a little ahead of the trigger, so it can be stopped, and does not fill the store.
"""

import asyncio
import math
import secrets
from datetime import UTC, datetime
from time import monotonic
from typing import Any

from gateway.bounds.clock import Clock, Timer
from gateway.broker.broker import Broker
from gateway.broker.brokers import Brokers
from gateway.broker.history import Accepted, HistoryReader
from gateway.broker.selection import STEP_SECONDS, BadSelection, Selection, running_broker, trigger_of
from gateway.broker.trigger import TriggerRunner
from gateway.events.context import HOPS_HEADER, REPLAY_HEADER, REPLAY_TO_HEADER
from gateway.stores import records
from gateway.stores.errors import StoreError
from gateway.telemetry.logs import log

MOST_AHEAD = 5000
"""How many of a replay's events may be unfinished."""
MOST_AHEAD_IN_ORDER = 100
"""The same for a trigger that keeps order, whose new events have to wait for them."""
MOST_REPLAYS = 16
_FORGOTTEN_AFTER_SECONDS = 60
# A producer's request waits for the copies that are being written and delivered, so they go a few at a time.
_APPENDED_AT_ONCE = 32
_PAUSE_FOR_THE_TRIGGER_SECONDS = 0.05


class HistoryReplays:
    """The replays that are under way. Each moves only while its command asks for the next step."""

    def __init__(self, brokers: Brokers, clock: Clock) -> None:
        self._brokers = brokers
        self._clock = clock
        self._between_steps: dict[str, tuple[HistoryReplay, Timer]] = {}

    async def step(self, selection: Selection) -> dict[str, Any]:
        """Begin or go on with a replay, and say what this step did. Raises BadSelection and StoreError."""
        if selection.after in self._between_steps:
            replay, timer = self._between_steps.pop(selection.after)
            timer.cancel()
        elif selection.after:
            raise BadSelection(
                "This replay has ended, because the gateway restarted or nobody went on with it."
            )
        elif len(self._between_steps) >= MOST_REPLAYS:
            raise BadSelection(f"{MOST_REPLAYS} replays are under way. Try again in a minute.")
        else:
            replay = HistoryReplay(self._brokers, selection, self._clock)
        step = await replay.step()
        if replay.has_ended:
            return step | {"next": None}
        key = secrets.token_hex(8)
        timer = self._clock.call_later(_FORGOTTEN_AFTER_SECONDS, lambda: self._forget(key))
        self._between_steps[key] = replay, timer
        return step | {"next": key}

    def _forget(self, key: str) -> None:
        del self._between_steps[key]


class HistoryReplay:
    """One replay: to a trigger or, with only `to_broker`, to all that match in that broker."""

    def __init__(self, brokers: Brokers, selection: Selection, clock: Clock) -> None:
        if not selection.trigger and selection.to_broker in (None, selection.broker):
            raise BadSelection("A replay goes to one trigger, or to another broker.")
        self.has_ended = False
        self._brokers = brokers
        self._selection = selection
        self._source = running_broker(brokers, selection.broker)
        self._group: str | None = None
        self._reader = HistoryReader(self._source, selection, clock)
        self._mark = replay_mark(clock)
        self._unsent: list[Accepted] = []
        self._is_new, self._is_logged = True, False
        self._ahead = 0
        """How many copies may still be unfinished."""
        self._other_backlog = math.inf
        """The smallest backlog that the destination had, which is none of this replay's."""

    async def step(self) -> dict[str, Any]:
        """Queue events for a moment. A failure ends the replay, and is reported with what was queued."""
        selection, reader = self._selection, self._reader
        destination, trigger = self._destination()
        step: dict[str, Any] = {"count": 0}
        reader.unreadable = 0
        begins = await self._source.store.history_begins()
        if self._is_new:
            step["begins"], self._is_new = begins, False
            await self._recount_ahead(destination, trigger)
        elif begins and reader.has_more_before(begins):
            step["missed"] = reader.reached, begins
        give_up = monotonic() + STEP_SECONDS
        try:
            while not self.has_ended and monotonic() < give_up:
                step["count"] += await self._queue_some()
                self.has_ended = reader.is_at_end and not self._unsent
        except (BadSelection, StoreError) as error:
            step["problem"], self.has_ended = str(error), True
        if step["count"] and not (self._is_logged or selection.dry_run):
            self._is_logged = True
            log.warning("an operator replays events", replay=self._mark, **selection.given())
        return step | {
            "rest": {"since": self._unsent[0].at if self._unsent else reader.reached, "until": reader.until},
            "unreadable": reader.unreadable,
            "is_waiting": bool(self._unsent) and not step["count"],
        }

    async def _queue_some(self) -> int:
        """Append as many of the next events as there is room for, and return their number."""
        destination, trigger = self._destination()
        self._unsent = self._unsent or await self._reader.read(trigger)
        count = len(self._unsent)
        if count and not self._selection.dry_run:
            count = min(count, _APPENDED_AT_ONCE, await self._room(destination, trigger))
            headers = {REPLAY_HEADER: self._mark} | ({REPLAY_TO_HEADER: self._group} if self._group else {})
            if copies := [_copy_of(each, headers) for each in self._unsent[:count]]:
                await destination.add_copies(copies, is_history=trigger is None)
            self._ahead += count
        del self._unsent[:count]
        return count

    async def _room(self, destination: Broker, trigger: TriggerRunner | None) -> int:
        """Return how many more copies may be unfinished. Wait a little if that is none."""
        most = destination.room_for_a_replay(max(each.record_bytes for each in self._unsent))
        if trigger:
            most = min(most, MOST_AHEAD_IN_ORDER if trigger.trigger.plan.keeps_order else MOST_AHEAD)
        if self._ahead >= most:
            await self._recount_ahead(destination, trigger)
        if self._ahead >= most:
            await asyncio.sleep(_PAUSE_FOR_THE_TRIGGER_SECONDS)
        return max(most - self._ahead, 0)

    async def _recount_ahead(self, destination: Broker, trigger: TriggerRunner | None) -> None:
        """Tell from the backlog how many copies are unfinished, since another replica may deliver them."""
        await destination.monitor.measure_again()
        states = destination.monitor.trigger_states()
        name = trigger and trigger.trigger.plan.name
        backlog = max((state.backlog for each, state in states.items() if name in (each, None)), default=0)
        self._other_backlog = min(self._other_backlog, backlog)
        self._ahead = min(self._ahead, backlog - int(self._other_backlog))

    def _destination(self) -> tuple[Broker, TriggerRunner | None]:
        """Look up where the events go, which a new Plan can change. Raises BadSelection."""
        selection = self._selection
        if running_broker(self._brokers, selection.broker) is not self._source:
            raise BadSelection(f"{selection.broker} has moved to another store.")
        broker = running_broker(self._brokers, selection.to_broker or selection.broker)
        trigger = trigger_of(broker, selection.trigger) if selection.trigger else None
        if trigger and trigger.trigger.is_paused:
            raise BadSelection(f"{trigger.trigger.plan.name} is not Ready.")
        group = trigger.trigger.plan.group if trigger else None
        if self._group not in (None, group):
            raise BadSelection(f"Another trigger has taken the name {selection.trigger}.")
        self._group = group
        return broker, trigger


def replay_mark(clock: Clock) -> str:
    """Return the value of the header `gateway-replay`, for a replay that begins now."""
    return datetime.fromtimestamp(clock.wall(), UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def _copy_of(accepted: Accepted, more_headers: dict[str, str]) -> bytes:
    headers = accepted.message.headers | more_headers
    # The copy begins a new chain of replies.
    headers.pop(HOPS_HEADER, None)
    return records.join(headers, accepted.message.body)
