"""Applies one expression of an EventTransform, within the memory and the time that a request may take."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from gateway.bounds.budget import Claim
from gateway.bounds.turns import Turn
from gateway.errors import Reason
from gateway.events.event import Event
from gateway.http.sinks.errors import NoResponse
from gateway.plan.model import Transform
from gateway.telemetry.transform_recorder import TransformRecorder
from gateway.transform.documents import JsonDocument, documents_in
from gateway.transform.errors import EvaluationFailed, TryLater
from gateway.transform.lane import CpuMeter
from gateway.transform.workers import WorkerPool
from gateway.values.quantities import KIB, MIB

_RESULTS_OF_A_REQUEST_BYTES = 96 * MIB
# The output, which an event's members keep alive, the event's data, and the envelope that is sent.
_COPIES_OF_A_RESULT = 3
_OBJECT_BYTES_OF_A_RESULT = 2 * KIB
_OBJECT_BYTES_OF_AN_ATTRIBUTE = 256


@dataclass(slots=True)
class Spending:
    """What one request has used. A `with` block holds the room of its results until the sink has them."""

    memory: Claim
    cpu: CpuMeter

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.memory.release()


@dataclass(frozen=True)
class Stage:
    """A transformation's expression for events, or the one for replies."""

    transform: Transform
    is_for_replies: bool
    must_give_events: bool
    """Whether the results go to a broker or are replies, so that plain JSON would be lost."""
    most_results: int
    workers: WorkerPool
    recorder: TransformRecorder

    def __str__(self) -> str:
        return (
            f"{'the reply expression of ' if self.is_for_replies else ''}EventTransform {self.transform.name}"
        )

    async def apply(self, given: JsonDocument, original: Event, spent: Spending) -> list[JsonDocument]:
        """Return what the expression makes of one document, and record that. Raises NoResponse."""
        transform = self.transform
        expression = transform.reply_expression if self.is_for_replies else transform.expression
        assert expression is not None
        results = []
        try:
            output = await self.workers.evaluate(transform.namespace, expression, given.as_input(), spent.cpu)
            turn = Turn()
            for result in documents_in(output, original, self.most_results):
                if self.must_give_events and result.event is None:
                    raise EvaluationFailed("its result has no specversion, but must be a CloudEvent here")
                _make_room(spent.memory, result)
                results.append(result)
                if turn.is_over():
                    await turn.next()
        except TryLater as error:
            raise NoResponse(Reason.OVERLOADED, f"{self} has to wait: {error}") from None
        except EvaluationFailed as error:
            self.recorder.failed()
            raise NoResponse(Reason.TRANSFORM_FAILED, f"{self} failed: {error}") from None
        self.recorder.gave(given.event or original, [each.event for each in results])
        return results


async def apply_in_order(
    stages: Iterable[Stage], documents: list[JsonDocument], original: Event, spent: Spending
) -> list[JsonDocument]:
    """Pass the documents through each stage in turn. Raises NoResponse."""
    for stage in stages:
        documents = [result for each in documents for result in await stage.apply(each, original, spent)]
    return documents


def _make_room(memory: Claim, result: JsonDocument) -> None:
    """Claim the memory of a result. That exists already, so it cannot wait for room."""
    attributes = len(result.event.attributes) if result.event else 0
    objects = _OBJECT_BYTES_OF_A_RESULT + attributes * _OBJECT_BYTES_OF_AN_ATTRIBUTE
    cost = len(result.json) * _COPIES_OF_A_RESULT + objects
    if memory.size + cost > _RESULTS_OF_A_REQUEST_BYTES:
        raise EvaluationFailed(
            f"the results of one request need over {_RESULTS_OF_A_REQUEST_BYTES // MIB} MiB of memory"
        )
    if not memory.try_to_grow(cost):
        raise TryLater("too many of its results are waiting for the sink")
