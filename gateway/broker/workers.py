"""The tasks that make one trigger's attempts, and the jobs that wait for them."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable

from gateway.bounds.budget import Account
from gateway.broker.delivery import Job, Park
from gateway.broker.message import Message

# Waking a task costs much less than making one, so a busy trigger keeps its idle workers for a moment.
IDLE_SECONDS = 0.5


class TriggerStopped(Exception):
    """The trigger was edited, removed or stopped before a replay had its outcome."""


class Replay:
    """An event that an operator sends again. It is not in the trigger's queue, so it is never requeued."""

    def __init__(self, message: Message) -> None:
        self.message = message
        self.outcome: asyncio.Future[Park | None] = asyncio.get_running_loop().create_future()

    def end(self, outcome: Park | TriggerStopped | None) -> None:
        """Tell the caller, unless that has stopped waiting."""
        if self.outcome.done():
            return
        if isinstance(outcome, TriggerStopped):
            self.outcome.set_exception(outcome)
        else:
            self.outcome.set_result(outcome)


Work = Job | Replay


class Window:
    """The jobs that may start. New events take turns with resumed and replayed ones, so that none starve."""

    def __init__(self) -> None:
        self.new: deque[Job] = deque()
        self.resumed: deque[Job] = deque()
        self._is_a_new_ones_turn = True

    def __bool__(self) -> bool:
        return bool(self.new or self.resumed)

    def add(self, job: Job, *, is_urgent: bool = False) -> None:
        jobs = self.new if job.entry.due_in is None and not job.message.is_replay else self.resumed
        if is_urgent:
            jobs.appendleft(job)
        else:
            jobs.append(job)

    @property
    def next(self) -> Job:
        return self._whose_turn()[0]

    def pop(self) -> Job:
        jobs = self._whose_turn()
        self._is_a_new_ones_turn = jobs is self.resumed
        return jobs.popleft()

    def _whose_turn(self) -> deque[Job]:
        return self.new if not self.resumed or (self.new and self._is_a_new_ones_turn) else self.resumed


class Workers:
    """Up to `most` tasks, each with a slot from the process's budget. A worker does one job after another."""

    owner: asyncio.TaskGroup
    """The group in which the workers run. Set it before the first job."""

    def __init__(
        self,
        most: int,
        slots: Account,
        next_job: Callable[[], Work | None],
        do: Callable[[Work], Awaitable[None]],
    ) -> None:
        self.jobs: dict[int, Work] = {}
        """The jobs in flight, by their `id`."""
        self._is_finishing = False
        self._most = most
        self._slots = slots
        self._next_job = next_job
        self._do = do
        self._tasks: set[asyncio.Task[None]] = set()
        self._idle: list[asyncio.Future[Work | None]] = []
        self._dismissal: asyncio.TimerHandle | None = None

    def start_one(self) -> bool:
        """Start the next job, and return True, if there is one and a worker for it."""
        if not (self._idle or (self._slots.used < self._most and self._slots.try_to_take(1))):
            return False
        job = self._next_job()
        if job is None:
            if not self._idle:
                self._slots.give_back(1)
            return False
        self.jobs[id(job)] = job
        if self._idle:
            self._idle.pop().set_result(job)
        else:
            task = self.owner.create_task(self._work(job))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
        return True

    async def finish(self, grace: float) -> list[Work]:
        """Wait this long for the jobs in flight, and return those that had to be cancelled."""
        self._is_finishing = True
        self._dismiss_idle()
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=grace)
        for task in self._tasks:
            task.cancel()
        if self._tasks:
            await asyncio.wait(self._tasks)
        self._slots.give_back(self._slots.used)
        cancelled, self.jobs = self.jobs, {}
        return list(cancelled.values())

    async def _work(self, job: Work | None) -> None:
        loop = asyncio.get_running_loop()
        while job is not None:
            await self._do(job)
            del self.jobs[id(job)]
            if (job := self._next_job()) is not None:
                self.jobs[id(job)] = job
                continue
            if self._is_finishing:
                return
            self._idle.append(wakeup := loop.create_future())
            self._dismissal = self._dismissal or loop.call_later(IDLE_SECONDS, self._dismiss_idle)
            job = await wakeup

    def _dismiss_idle(self) -> None:
        if self._dismissal:
            self._dismissal.cancel()
            self._dismissal = None
        self._slots.give_back(len(self._idle))
        while self._idle:
            # A crash of the trigger cancels its workers, and with them what they wait for.
            if not (wakeup := self._idle.pop()).cancelled():
                wakeup.set_result(None)
