"""Evaluates expressions in worker processes, so that costly evaluations do not hold up cheap ones.

There are three lanes, each with one worker that starts when it is first needed. An input begins in the first
lane that takes its size. If it needs more time or memory than that lane allows, it begins again in the next.
So it waits only for evaluations about as costly as its own, and the last lane's allowance is the limit.
An expression that often outgrows the first lane skips it, for a hundred times the time that it wasted there.
"""

import asyncio
from collections.abc import Sequence

from gateway.bounds.bounded_dict import BoundedDict
from gateway.bounds.clock import SYSTEM_CLOCK, Clock
from gateway.transform.errors import EvaluationFailed, TryLater
from gateway.transform.lane import CpuMeter, Lane
from gateway.transform.worker_program import Allowance
from gateway.values.quantities import KIB, MIB

ALLOWANCES = (
    Allowance(seconds=0.02, memory_mib=48, document_bytes=256 * KIB),
    Allowance(seconds=0.25, memory_mib=64, document_bytes=2 * MIB),
    Allowance(seconds=2, memory_mib=192, document_bytes=32 * MIB),
)
# A request may use this many times the CPU time of one evaluation.
_LONGEST_EVALUATIONS_OF_A_REQUEST = 10
_WAITING_BYTES_OF_A_LANE = 32 * MIB
_WAIT_FOR_EACH_WASTED_SECOND = 100
# So a few wasted attempts in a row bar nobody.
_WAIT_THAT_IS_FORGIVEN = 10
_MOST_REMEMBERED = 4096


class WorkerPool:
    """The lanes of one instance."""

    def __init__(self, allowances: Sequence[Allowance] = ALLOWANCES, clock: Clock = SYSTEM_CLOCK) -> None:
        self._clock = clock
        self._lanes = [
            Lane(allowances[0], _WAITING_BYTES_OF_A_LANE, clock, self._note_waste),
            *(Lane(each, _WAITING_BYTES_OF_A_LANE, clock) for each in allowances[1:]),
        ]
        self._barred_until: BoundedDict[int, float] = BoundedDict(_MOST_REMEMBERED)
        """When each transformation that wasted the first lane's time may use it again, by its hash."""
        self._is_closed = False

    async def evaluate(
        self, namespace: str, expression: str, document: bytes, meter: CpuMeter | None = None
    ) -> bytes:
        """Return the result as JSON, or b"" if it is undefined. Raises EvaluationFailed or TryLater.

        The evaluations of one request share a `meter`.
        """
        lanes, meter = self._lanes, meter or CpuMeter()
        if meter.seconds > (most := lanes[-1].allowance.seconds * _LONGEST_EVALUATIONS_OF_A_REQUEST):
            raise EvaluationFailed(f"the evaluations of one request took over {most:g} s of CPU time")
        if (
            self._barred_until
            and self._barred_until.get(hash((namespace, expression)), 0) > self._clock.steady()
        ):
            lanes = lanes[1:] or lanes
        failure = None
        for lane in lanes:
            if self._is_closed:
                raise TryLater("the gateway is stopping")
            if len(document) <= lane.allowance.document_bytes:
                outcome = await lane.submit(namespace, expression, document, meter)
                if isinstance(outcome, bytes):
                    return outcome
                failure = outcome
                if not failure.needs_more:
                    break
        failure = failure or lanes[-1].allowance.too_large("input")
        raise EvaluationFailed(failure.message, failure.excerpt)

    def divide_among(self, namespaces: int) -> None:
        """Tell how many namespaces have a transformation in use. With none, every worker ends."""
        for lane in self._lanes:
            lane.budget.divide_among(namespaces)
            lane.keep_the_worker(namespaces > 0)

    async def close(self) -> None:
        """End every worker."""
        self._is_closed = True
        await asyncio.gather(*(lane.close() for lane in self._lanes))

    def _note_waste(self, namespace: str, expression: str, seconds: float) -> None:
        key = hash((namespace, expression))
        since = max(self._barred_until.get(key, 0), self._clock.steady() - _WAIT_THAT_IS_FORGIVEN)
        self._barred_until.put(key, since + seconds * _WAIT_FOR_EACH_WASTED_SECOND)
