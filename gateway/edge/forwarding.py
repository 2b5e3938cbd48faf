"""The last step of a request: send its events to the sink, and account for those that the sink took."""

import asyncio
from collections.abc import Iterator, Mapping
from time import monotonic

from gateway.bounds.turns import in_turns
from gateway.edge.limits.deduplication import digest_of
from gateway.edge.producer import Caller
from gateway.edge.source import Source
from gateway.errors import BatchOutcome, BatchRefusal, Refusal
from gateway.events.batch import Batch
from gateway.events.errors import InvalidEvent
from gateway.events.event import Event
from gateway.http.server.problems import RequestStopped, refusal_of_invalid, refusal_of_stopped
from gateway.http.sinks.sink import BatchResult, Sink
from gateway.telemetry.facts import RequestFacts


async def forward(
    source: Source, sink: Sink, caller: Caller, load: Event | Batch, context: Mapping[str, str]
) -> int:
    """Send the events to the sink. Return the status for the producer, or raise Refusal."""
    if not isinstance(load, Event):
        return _status_of(await _send_batch(source, sink, caller, load, context), load)
    started = monotonic()
    try:
        status = await sink.send(source.stamped(caller, load), context)
    finally:
        source.recorder.sink_seconds.observe(monotonic() - started)
    source.recorder.events.value += 1
    caller.producer.usage.events += 1
    return status


async def forward_counted(
    source: Source,
    sink: Sink,
    caller: Caller,
    load: Event | Batch,
    context: Mapping[str, str],
    facts: RequestFacts,
) -> int:
    """Forward as `forward` does, but leave out duplicates, and charge the quota for what the sink takes."""
    producer = caller.producer
    deduplicator = source.deduplicator
    digests: list[bytes] = []
    if deduplicator:
        events = [load] if isinstance(load, Event) else load
        digests = [digest_of(source.name, producer.name, event) async for event in in_turns(events)]
        seen = await deduplicator.find(digests)
        if seen:
            facts.duplicates = int("".join("1" if each in seen else "0" for each in reversed(digests)), 2)
            source.recorder.duplicates.inc(facts.duplicates.bit_count())
            if isinstance(load, Event):
                return 202
            load = load.only([digest not in seen for digest in digests])
            digests = [digest for digest in digests if digest not in seen]

    count = len(load) if isinstance(load, Batch) else 1
    spent_from = await source.spend_quota(producer, count)
    taken = 0
    # Events that the sink may have stay charged, or a producer could send for free by always hanging up.
    in_doubt = 0
    try:
        if isinstance(load, Event):
            status = await forward(source, sink, caller, load, context)
            taken = 1
            return status
        result = await _send_batch(source, sink, caller, load, context)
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
    return _status_of(result, load)


async def _send_batch(
    source: Source, sink: Sink, caller: Caller, batch: Batch, context: Mapping[str, str]
) -> BatchResult:
    charge = source.charge_for_batch(caller.producer, len(batch))
    started = monotonic()
    try:
        result = await sink.send_batch(_stamped_events(source, caller, batch), context)
    except Refusal:
        charge.settle(sent=0)
        raise
    finally:
        source.recorder.sink_seconds.observe(monotonic() - started)
    # The event that was refused counts, as it does alone. After a hang-up, so do all those in doubt.
    charge.settle(sent=result.taken + (result.in_doubt if result.cancelled else 1))
    source.recorder.events.value += result.taken
    caller.producer.usage.events += result.taken
    return result


def _stamped_events(source: Source, caller: Caller, batch: Batch) -> Iterator[Event]:
    try:
        for event in batch:
            yield source.stamped(caller, event)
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
