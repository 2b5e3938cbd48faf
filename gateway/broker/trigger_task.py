"""The life of one trigger's runner, from its predecessor's end to its own."""

import asyncio
import contextlib

from gateway.broker.intake import Intake
from gateway.broker.stores.errors import StoreError
from gateway.broker.trigger_delivery import BoundTrigger
from gateway.broker.trigger_runner import TriggerRunner


class TriggerTask:
    """Runs one version of a trigger, from start to shutdown.

    After an edit, the new version queues events at once. It delivers only when the old version has ended,
    so that no event is in the hands of both.
    """

    def __init__(self, runner: TriggerRunner, intake: Intake, predecessor: "TriggerTask | None") -> None:
        self.runner = runner
        self.has_ended = asyncio.Event()
        self._intake = intake
        self._predecessor = predecessor
        self._stopping = asyncio.Event()
        self._grace = 0.0
        self._counted_for: BoundTrigger | None = None
        """The version of the trigger under which the attempts in the store were counted."""

    def stop(self, grace: float) -> None:
        """Give the attempts in flight this long. All other events wait in the store."""
        self._grace = grace
        self._stopping.set()
        self.runner.hold_back()

    async def run(self) -> None:
        runner = self.runner
        try:
            if self._predecessor:
                await self._predecessor.has_ended.wait()
                self._counted_for = self._predecessor._counted_for
                self._predecessor = None
            async with asyncio.TaskGroup() as tasks:
                writing = tasks.create_task(runner.queue.keep_up())
                await self._restart_attempts_after_an_edit()
                if not self._stopping.is_set():
                    runner.start(tasks)
                    loops = [
                        tasks.create_task(loop()) for loop in (self._intake.read_new, self._intake.refill)
                    ]
                    await self._stopping.wait()
                    for loop in loops:
                        loop.cancel()
                await runner.end_attempts(self._grace)
                writing.cancel()
        finally:
            try:
                runner.hold_back()
                await runner.end_attempts(0)
                await runner.queue.close()
            finally:
                self.has_ended.set()

    async def _restart_attempts_after_an_edit(self) -> None:
        """If the subscriber or `delivery` was edited, make every waiting event due, with all its retries."""
        trigger, before = self.runner.trigger, self._counted_for
        if trigger.is_paused or self._stopping.is_set():
            return
        if before and (before.plan.subscriber, before.plan.delivery) != (
            trigger.plan.subscriber,
            trigger.plan.delivery,
        ):
            # With the store down, the events merely keep their counts.
            with contextlib.suppress(StoreError):
                await self.runner.queue.restart_attempts()
        self._counted_for = trigger
