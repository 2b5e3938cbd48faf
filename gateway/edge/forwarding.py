"""The last phase of a request: send its events to the sink, and charge for those that the sink took."""

import asyncio
from collections.abc import Awaitable, Iterator
from time import monotonic

from gateway.bounds.turns import in_turns
from gateway.edge import recording
from gateway.edge.limits.deduplication import digest_of
from gateway.edge.producer import Caller
from gateway.edge.source import Marks, Source
from gateway.errors import BatchOutcome, BatchRefusal, Refusal
from gateway.events.batch import Batch
from gateway.events.errors import InvalidEvent
from gateway.events.event import Event
from gateway.http.server.messages import Request, Response
from gateway.http.server.problems import RequestStopped, refusal_of_invalid, refusal_of_stopped
from gateway.http.sinks.sink import BatchResult


def forward(
    request: Request, source: Source, caller: Caller, events: Event | Batch, marks: Marks = ()
) -> Awaitable[Response]:
    """Send the events to the sink, and return the response for the producer. Raises Refusal.

    Events with `marks` go to the refused sink instead, and are charged for in the same way.
    """
    # The usual request has nothing to charge, and is spared a coroutine.
    if isinstance(events, Event) and not (source.deduplicator or caller.producer.quota):
        return _send_event(request, source, caller, events, marks)
    return _send_and_charge(request, source, caller, events, marks)


async def _send_and_charge(
    request: Request, source: Source, caller: Caller, events: Event | Batch, marks: Marks
) -> Response:
    """Leave out duplicates, send the rest, and charge the quota for what the sink takes."""
    producer = caller.producer
    deduplicator = source.deduplicator
    digests: list[bytes] = []
    if deduplicator:
        each = in_turns([events] if isinstance(events, Event) else events)
        # Refused events are remembered apart, so that one is no duplicate once it is accepted.
        place = f"{source.name} refused" if marks else source.name
        digests = [digest_of(place, producer.name, event) async for event in each]
        if seen := await deduplicator.find(digests):
            if not marks:
                recording.left_out(request, source, [digest in seen for digest in digests])
            if isinstance(events, Event):
                return source.successes[202]
            events = events.only([digest not in seen for digest in digests])
            digests = [digest for digest in digests if digest not in seen]

    count = len(events) if isinstance(events, Batch) else 1
    spent_from = await source.spend_quota(producer, count)
    taken = 0
    # Events that the sink may have stay charged, or a producer could send for free by always hanging up.
    in_doubt = 0
    try:
        if isinstance(events, Event):
            response = await _send_event(request, source, caller, events, marks)
            taken = 1
            return response
        result = await _send_batch(request, source, caller, events, marks)
        taken = result.taken
        in_doubt = result.in_doubt if result.cancelled else 0
    except asyncio.CancelledError:
        in_doubt = count
        raise
    finally:
        if producer.quota and spent_from:
            await producer.quota.give_back(count - taken - in_doubt, spent_from)
        if deduplicator:
            await deduplicator.remember(digests[:taken], source.plan.deduplication_window)
    return source.successes[_status_of(result, events)]


async def _send_event(
    request: Request, source: Source, caller: Caller, event: Event, marks: Marks
) -> Response:
    sink = recording.sink_for(request, source, marks)
    event = source.stamped(caller, event)
    started, taken = monotonic(), 0
    try:
        status = await sink.send(event.with_attributes(marks[0]) if marks else event, request.context)
        taken = 1
    finally:
        recording.sent(source, caller, taken, monotonic() - started, marks)
    return source.successes[status]


async def _send_batch(
    request: Request, source: Source, caller: Caller, batch: Batch, marks: Marks
) -> BatchResult:
    sink = recording.sink_for(request, source, marks)
    charge = source.charge_for_batch(caller.producer, len(batch))
    started, taken = monotonic(), 0
    try:
        result = await sink.send_batch(_stamped_events(source, caller, batch, marks), request.context)
        taken = result.taken
    except Refusal as refusal:
        charge.settle(sent=0)
        if isinstance(refusal, BatchRefusal):
            raise BatchRefusal(refusal, batch.index_as_sent(refusal.index), refusal.outcome) from None
        raise
    finally:
        recording.sent(source, caller, taken, monotonic() - started, marks)
    # The event that was refused counts, as it does alone. After a hang-up, so do all those in doubt.
    charge.settle(sent=taken + (result.in_doubt if result.cancelled else 1))
    return result


def _stamped_events(source: Source, caller: Caller, batch: Batch, marks: Marks) -> Iterator[Event]:
    try:
        for index, event in enumerate(batch):
            stamped = source.stamped(caller, event)
            yield stamped.with_attributes(marks[batch.index_as_sent(index)]) if marks else stamped
    except InvalidEvent as error:
        # JSON that nests almost to Python's recursion limit can pass inspection and fail here.
        raise refusal_of_invalid(error) from None


def _status_of(result: BatchResult, batch: Batch) -> int:
    """Return the status of a batch that was taken whole. Otherwise raise, and say where it stopped."""
    if result.taken == len(batch):
        return result.status
    index = batch.index_as_sent(result.taken)
    outcome = BatchOutcome.REST_IN_DOUBT if result.in_doubt > 1 else BatchOutcome.PARTLY_FORWARDED
    if result.refusal:
        raise BatchRefusal(result.refusal, index, outcome)
    raise RequestStopped(BatchRefusal(refusal_of_stopped(), index, outcome))
