"""One worker, and the inputs that wait for it. Namespaces take turns by the CPU time that they have used."""

import asyncio
import signal
from collections import deque
from collections.abc import Callable

from msgspec import Struct

from gateway.bounds.bounded_dict import BoundedDict
from gateway.bounds.budget import Budget, Claim
from gateway.bounds.clock import Clock, Timer
from gateway.transform.errors import TryLater
from gateway.transform.process import WorkerDied, WorkerProcess
from gateway.transform.worker_program import OUT_OF_TIME, Allowance, NoResult, WorkOrder
from gateway.values.quantities import KIB

_WAIT_SECONDS = 10
_STUCK_SECONDS = 60
_SECONDS_BETWEEN_STARTS_THAT_FAIL = 1
_COST_OF_A_DEATH_SECONDS = 0.5
INPUTS_OF_A_TURN = 32
BYTES_OF_A_TURN = 256 * KIB
# Each input counts as this much more than its size, so the budget bounds their number too.
_OVERHEAD_BYTES = 2 * KIB
_MOST_REMEMBERED = 4096


class CpuMeter(Struct):
    """The CPU time that the evaluations of one request have taken."""

    seconds: float = 0


class _Job(Struct):
    document: bytes
    meter: CpuMeter
    outcome: asyncio.Future[bytes | NoResult]
    claim: Claim
    arrived: float
    is_suspect: bool = False
    """A worker died while it had this input. So it goes alone, and another death is put down to it."""

    def finish(self, outcome: bytes | NoResult | TryLater) -> None:
        self.claim.release()
        if self.outcome.done():
            return
        if isinstance(outcome, TryLater):
            self.outcome.set_exception(outcome)
        else:
            self.outcome.set_result(outcome)


class Lane:
    """Evaluates within one allowance. An input keeps its room until it is done, even if its caller leaves."""

    def __init__(
        self,
        allowance: Allowance,
        waiting_bytes: int,
        clock: Clock,
        on_waste: Callable[[str, str, float], None] = lambda *_: None,
    ) -> None:
        """`on_waste` is told the namespace, expression and seconds of each attempt that needed more."""
        self.allowance = allowance
        self.budget = Budget(waiting_bytes)
        self._clock = clock
        self._on_waste = on_waste
        self._worker = WorkerProcess(allowance)
        self._waiting: dict[str, dict[str, deque[_Job]]] = {}
        """By namespace and expression. A namespace's expressions take turns in this order."""
        self._used: BoundedDict[str, float] = BoundedDict(_MOST_REMEMBERED)
        self._floor = 0.0
        """What the last turn's namespace had used. No other counts as less, so idling saves nothing."""
        self._keeps_its_worker = True
        self._task: asyncio.Task[None] | None = None
        self._woken = asyncio.Event()
        self._watch: Timer | None = None
        self._busy_since: float | None = None

    def submit(
        self, namespace: str, expression: str, document: bytes, meter: CpuMeter
    ) -> asyncio.Future[bytes | NoResult]:
        """Queue an input. Raises TryLater, and so may the future."""
        claim = Claim(self.budget.account_of(namespace))
        while not claim.try_to_grow(len(document) + _OVERHEAD_BYTES):
            self._make_room(self._waiting.get(namespace, {}), expression)
        job = _Job(document, meter, asyncio.get_running_loop().create_future(), claim, self._clock.steady())
        self._queue_of(namespace, expression).append(job)
        self._woken.set()
        self._task = self._task or asyncio.create_task(self._run())
        self._watch = self._watch or self._clock.call_later(1, self._check_deadlines)
        return job.outcome

    def keep_the_worker(self, keeps: bool) -> None:
        """Say whether the worker stays when nothing waits."""
        self._keeps_its_worker = keeps
        self._woken.set()

    async def close(self) -> None:
        if self._task:
            self._task.cancel()
            await asyncio.wait([self._task])
        if self._watch:
            self._watch.cancel()
        self._refuse_waiting("the gateway is stopping")
        await self._worker.end()

    def _queue_of(self, namespace: str, expression: str) -> deque[_Job]:
        queues = self._waiting.setdefault(namespace, {})
        return queues[expression] if expression in queues else queues.setdefault(expression, deque())

    def _make_room(self, queues: dict[str, deque[_Job]], expression: str) -> None:
        """Refuse the newest input of the namespace's longest queue, which may be the one that arrives."""
        # An error in a variable would form a cycle with this frame, and keep the input until a collection.
        cause = "its namespace has too much waiting for a worker"
        longest = max(queues.values(), key=len, default=deque())
        if len(longest) <= len(queues.get(expression, ())) + 1:
            raise TryLater(cause)
        longest.pop().finish(TryLater(cause))

    def _refuse_waiting(self, cause: str, arrived_before: float = float("inf")) -> None:
        for queues in self._waiting.values():
            for queue in queues.values():
                while queue and queue[0].arrived < arrived_before:
                    queue.popleft().finish(TryLater(cause))

    def _check_deadlines(self) -> None:
        now = self._clock.steady()
        self._refuse_waiting(f"no worker was free for {_WAIT_SECONDS} s", now - _WAIT_SECONDS)
        if self._busy_since is not None and now - self._busy_since > _STUCK_SECONDS:
            self._worker.kill()
        has_work = self._waiting or self._busy_since is not None
        self._watch = self._clock.call_later(1, self._check_deadlines) if has_work else None

    async def _run(self) -> None:
        while True:
            self._woken.clear()
            while self._waiting:
                self._busy_since = self._clock.steady()
                await (self._take_a_turn() if self._worker.is_running else self._start())
            self._busy_since = None
            if not self._keeps_its_worker:
                await self._worker.end()
            await self._woken.wait()

    async def _start(self) -> None:
        try:
            await self._worker.start()
        except TryLater as error:
            self._refuse_waiting(str(error))
            self._waiting.clear()
            await self._clock.sleep(_SECONDS_BETWEEN_STARTS_THAT_FAIL)

    def _used_by(self, namespace: str) -> float:
        return max(self._used.get(namespace, 0), self._floor)

    async def _take_a_turn(self) -> None:
        namespace = min(self._waiting, key=self._used_by)
        self._floor = self._used_by(namespace)
        queues = self._waiting[namespace]
        expression, queue = next(iter(queues.items()))
        if jobs := _next_jobs(queue):
            try:
                seconds = await self._evaluate(namespace, expression, jobs)
            finally:
                queue.extendleft(reversed(jobs))
            self._used.put(namespace, self._floor + seconds)
        # Both go to the back, since a tie goes to the first.
        del queues[expression], self._waiting[namespace]
        if queue:
            queues[expression] = queue
        if queues:
            self._waiting[namespace] = queues

    async def _evaluate(self, namespace: str, expression: str, jobs: list[_Job]) -> float:
        """Finish some of the jobs, take those off the list, and return the seconds to charge."""
        try:
            answer = await self._worker.ask(WorkOrder(expression, [job.document for job in jobs]))
        except WorkerDied:
            status = await self._worker.end() or 0
            if len(jobs) == 1 and status == -OUT_OF_TIME:
                jobs[0].meter.seconds += self.allowance.seconds
            if len(jobs) == 1 and (jobs[0].is_suspect or status == -OUT_OF_TIME):
                jobs.pop().finish(self._outcome_of_a_death(status))
            for job in jobs:
                job.is_suspect = True
            if status != -signal.SIGKILL:
                self._on_waste(namespace, expression, _COST_OF_A_DEATH_SECONDS)
            return self.allowance.seconds + _COST_OF_A_DEATH_SECONDS
        for job, outcome in zip(jobs, answer.outcomes, strict=False):
            job.meter.seconds += answer.seconds / len(answer.outcomes)
            job.finish(outcome)
        del jobs[: len(answer.outcomes)]
        if isinstance(outcome, NoResult) and outcome.needs_more:
            self._on_waste(namespace, expression, answer.seconds)
        if answer.seconds > _COST_OF_A_DEATH_SECONDS:
            # A new worker costs little beside this, and only an exit gives back all of the memory.
            await self._worker.end()
        return answer.seconds

    def _outcome_of_a_death(self, status: int) -> NoResult | TryLater:
        if status == -OUT_OF_TIME:
            return self.allowance.out_of_time()
        if status == -signal.SIGKILL:
            return TryLater("its worker was killed twice, perhaps for lack of memory")
        # Python does not always survive a lack of memory.
        cause = f"probably at the limit of {self.allowance.memory_mib} MiB of memory"
        return NoResult(f"it crashed its worker with status {status}, {cause}", needs_more=True)


def _next_jobs(queue: deque[_Job]) -> list[_Job]:
    """Take the inputs of one turn off a queue."""
    jobs: list[_Job] = []
    size = 0
    while queue and len(jobs) < INPUTS_OF_A_TURN and size < BYTES_OF_A_TURN:
        job = queue.popleft()
        if job.outcome.cancelled():
            job.claim.release()
            continue
        jobs.append(job)
        size += len(job.document)
        # Suspects are at the front of their queue.
        if job.is_suspect:
            break
    return jobs
