"""Brings one trigger's events from the store to its runner."""

import asyncio
import math
from collections.abc import Callable

from gateway.broker.clock import Clock
from gateway.broker.filter_history import FilterHistory
from gateway.broker.loop_yielder import LoopYielder
from gateway.broker.memory import cost_of, record_bytes_for
from gateway.broker.message import Message
from gateway.broker.reading import PAUSE_AFTER_FAILURE_SECONDS, READ_BYTES, Reads
from gateway.broker.stores import records
from gateway.broker.stores.errors import StoreError
from gateway.broker.stores.store import Entry, NextEntryTooLarge
from gateway.broker.trigger_runner import A_BUG, TriggerRunner
from gateway.filters.dialects import compile_all
from gateway.telemetry.logs import log

_TAKEN_AT_ONCE = 256
_SMALL_EVENT_BYTES = 1024
_MEMORY_FOR_A_REFILL = cost_of(READ_BYTES) + _TAKEN_AT_ONCE * cost_of(0)


class Intake:
    """Reads the new events that no shared log brings, and takes the waiting events that are due.

    Both loops apply the trigger's filter, since it may have been edited while an event waited.
    """

    def __init__(
        self,
        runner: TriggerRunner,
        history: FilterHistory,
        reads: Reads,
        clock: Clock,
        is_urgent: Callable[[Message], bool],
    ) -> None:
        self._runner = runner
        self._queue = runner.queue
        self._history = history
        self._group = runner.trigger.plan.group
        self._reads = reads
        self._clock = clock
        self._is_urgent = is_urgent
        self._matches = compile_all(runner.trigger.plan.filters)
        # One loop at a time has entries in hand, or an ordered trigger could get them out of order.
        self._handing_out = asyncio.Lock()
        # The size of the next waiting record. It is a guess until the store reports a larger one.
        self._next_size = _SMALL_EVENT_BYTES

    async def read_new(self) -> None:
        while True:
            await self._queue.wait()
            async with self._handing_out:
                await self._reads.run(self._read_and_offer)

    async def refill(self) -> None:
        """Move due events from the queue into the window as room and memory allow, until cancelled."""
        runner = self._runner
        try:
            while True:
                runner.may_refill.clear()
                if (seconds := runner.seconds_until_refill()) > 0:
                    runner.memory.leave_queue()
                    await self._sleep(seconds)
                    continue
                if not runner.is_a_waiting_events_turn() and runner.try_newest():
                    continue
                reserved = max(min(runner.memory.room, _MEMORY_FOR_A_REFILL), cost_of(self._next_size))
                if not runner.memory.take_or_queue(reserved, runner.may_refill.set):
                    # The newest event may be what holds the memory, and only its attempt would free that.
                    if not runner.try_newest():
                        await self._sleep(math.inf)
                    continue
                try:
                    async with self._handing_out:
                        has_failed = not await self._take_and_resume(reserved)
                finally:
                    runner.memory.give_back(reserved)
                await asyncio.sleep(PAUSE_AFTER_FAILURE_SECONDS if has_failed else 0)
        finally:
            runner.memory.leave_queue()

    async def _read_and_offer(self, size: int) -> None:
        yielder = LoopYielder()
        for entry in await self._queue.read(size):
            if message := await self._message_if_wanted(entry):
                self._runner.offer(entry, message, is_urgent=self._is_urgent(message))
            if yielder.should_yield():
                await yielder.yield_now()
        await yielder.yield_now()

    async def _take_and_resume(self, memory: int) -> bool:
        """Move due events that fit in this much memory into the window. Return False if the store failed."""
        runner = self._runner
        # About half of the memory is for each event's fixed cost, and the rest for the records' bytes.
        count = 1 if runner.pace.is_probing else (memory - cost_of(self._next_size)) // (2 * cost_of(0)) + 1
        count = min(count, _TAKEN_AT_ONCE)
        size = max(record_bytes_for(memory - count * cost_of(0)), self._next_size)
        resets = runner.resets
        runner.due_at = math.inf
        runner.is_refilling = True
        try:
            entries, seconds = await self._queue.take(count, size)
            self._next_size = _SMALL_EVENT_BYTES
            runner.expect_waiting(seconds)
            yielder = LoopYielder()
            for entry in entries:
                if message := await self._message_if_wanted(entry):
                    if runner.resets == resets:
                        runner.resume(entry, message)
                    else:
                        runner.put_back(entry, entry.progress, 0)
                if yielder.should_yield():
                    await yielder.yield_now()
        except NextEntryTooLarge as error:
            self._next_size = error.size
            runner.expect_waiting(0)
        except StoreError:
            runner.expect_waiting(0)
            return False
        finally:
            runner.is_refilling = False
        return True

    async def _message_if_wanted(self, entry: Entry) -> Message | None:
        """Return the entry's message if the trigger wants it. Otherwise finish or park the entry."""
        try:
            event, context = records.unpack(entry.record)
            if self._matches(event):
                return Message.of(event, context)
            if entry.progress is None and not self._history.matched_before_an_edit(self._group, entry, event):
                self._queue.finish(entry)
                return None
            reason = "the trigger's filter was edited while it waited, and no longer matches it"
        except records.Unreadable as error:
            reason = f"it cannot be read. {error}"
        except Exception:
            log.exception("filtering crashed", trigger=self._runner.trigger.plan.name)
            reason = A_BUG
        if retry := await self._runner.park(entry, reason):
            self._runner.put_back(entry, retry.progress, retry.seconds)
        return None

    async def _sleep(self, seconds: float) -> None:
        """Wait this long, or until the runner says that a refill may be due."""
        woken = self._runner.may_refill
        timer = self._clock.call_later(seconds, woken.set) if seconds < math.inf else None
        try:
            await woken.wait()
        finally:
            if timer:
                timer.cancel()
