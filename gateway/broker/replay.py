"""Sends events from a broker's history again.

A replay appends a copy of each event to the log, addressed to one trigger. From there on it is an event like
any other: it survives a restart, and has that trigger's filter, order, rate, retries and dead-letter sink.
"""

import math
import secrets
from datetime import UTC, datetime
from time import monotonic
from typing import Any

from gateway.bounds.clock import Clock, Timer
from gateway.broker.broker import Broker
from gateway.broker.brokers import Brokers
from gateway.broker.history import Accepted, HistoryReader
from gateway.broker.replay_pacing import ReplayPacing
from gateway.broker.selection import STEP_SECONDS, BadSelection, Selection, running_broker, trigger_of
from gateway.broker.trigger import TriggerRunner
from gateway.events.context import HOPS_HEADER, REPLAY_HEADER, REPLAY_TO_HEADER
from gateway.stores import records
from gateway.stores.errors import RecordRefused, RecordTooLarge, StoreError
from gateway.telemetry.logs import log

MOST_REPLAYS = 16
_FORGOTTEN_AFTER_SECONDS = 60
# A producer's request waits for the copies that are being written and delivered, so they go a few at a time.
_APPENDED_AT_ONCE = 32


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
        step = await replay.step(is_first=selection.after is None)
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
        self._began_at = clock.wall()
        self._source = running_broker(brokers, selection.broker)
        self._group: str | None = None
        self._reader = HistoryReader(self._source, selection, clock)
        self._mark = replay_mark(clock)
        self._unsent: list[Accepted] = []
        self._is_logged = False
        self._step: dict[str, Any] = {}
        """What the present step has to report."""
        self._begins: float | None = None
        """Where history began before the first page was read."""
        self._pacing = ReplayPacing()

    async def step(self, *, is_first: bool) -> dict[str, Any]:
        """Queue events for a moment. A failure ends the replay, and is reported with what was queued."""
        selection, reader = self._selection, self._reader
        self._destination()
        self._step = step = {"count": 0, "left_out": []}
        reader.unreadable = 0
        if is_first:
            step["begins"] = self._begins = await self._source.store.history_begins()
        give_up = monotonic() + STEP_SECONDS
        try:
            while not self.has_ended and monotonic() < give_up:
                await (self._queue_some() if self._unsent else self._read_a_page())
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

    async def _read_a_page(self) -> None:
        """Read on, and note the time that is missed if history has given way beyond the last page."""
        reader = self._reader
        unread_since = max(reader.reached, self._begins or math.inf)
        self._unsent = await reader.read(self._destination()[1])
        begins = await self._source.store.history_begins()
        if unread_since < (end := min(begins or math.inf, reader.until, self._began_at)):
            self._step["missed"] = self._step.get("missed", [unread_since])[0], end

    async def _queue_some(self) -> None:
        """Append as many of the next events as there is room for."""
        destination, trigger = self._destination()
        if self._selection.dry_run:
            self._step["count"] += len(self._unsent)
            self._unsent = []
            return
        sizes = [each.record_bytes for each in self._unsent[:_APPENDED_AT_ONCE]]
        if count := await self._pacing.admit(sizes, destination, trigger.trigger.plan if trigger else None):
            await self._append(destination, self._unsent[:count])

    async def _append(self, destination: Broker, events: list[Accepted]) -> None:
        """Append copies of the first unsent events. One that the store will never take is left out."""
        headers = {REPLAY_HEADER: self._mark} | ({REPLAY_TO_HEADER: self._group} if self._group else {})
        try:
            await destination.add_copies(
                [_copy_of(each, headers) for each in events], is_history=not self._group
            )
            self._step["count"] += len(events)
        except (RecordRefused, RecordTooLarge) as error:
            if len(events) > 1:
                for each in events:
                    await self._append(destination, [each])
                return
            self._step["left_out"].append({"id": events[0].message.name.id, "why": str(error)})
        except StoreError:
            # If the broker was deleted meanwhile, that is the better explanation.
            self._destination()
            raise
        del self._unsent[: len(events)]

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
