"""Checks a request's events against `allow` and `schemas`, and keeps refused ones in the `refusedSink`.

At a source that has one, a 403 or a 422 means that it has every event of the request. If it cannot take them,
the producer gets 503 instead, since few producers send an event again after a 4xx.
"""

import asyncio
import re
from collections.abc import Mapping
from typing import NoReturn

from gateway.bounds.turns import in_turns
from gateway.edge import recording
from gateway.edge.forwarding import forward
from gateway.edge.producer import Caller
from gateway.edge.source import Marks, Source
from gateway.errors import BatchOutcome, BatchRefusal, Reason, Refusal
from gateway.events.batch import Batch
from gateway.events.event import Event
from gateway.http.server.messages import Request
from gateway.http.server.problems import RequestStopped

_KEPT_FOR = (Reason.NOT_ALLOWED, Reason.SCHEMA_MISMATCH, Reason.TRANSFORM_FAILED)
_OVER_THE_QUOTA = (Reason.QUOTA_EXCEEDED, Reason.BATCH_TOO_LARGE)
_REFUSED_WITH_ITS_BATCH = "batch_refused"
_LONGEST_DETAIL = 512
# With any of these, SDKs would disagree on the header's value, or the event would leave in another mode.
_UNFIT_FOR_A_HEADER = re.compile("[^ -~]|%")


async def authorise(request: Request, source: Source, caller: Caller, events: Event | Batch) -> None:
    """Raise Refusal unless the producer may send every event. None has been sent to the sink yet."""
    recording.decoded(request, events)
    if isinstance(events, Batch):
        await _authorise_batch(request, source, caller, events)
        return
    try:
        source.authorise(caller.producer, events)
    except Refusal as refusal:
        await refuse(request, source, caller, events, refusal)


async def _authorise_batch(request: Request, source: Source, caller: Caller, batch: Batch) -> None:
    refused: dict[int, Refusal] = {}
    async for index, event in in_turns(enumerate(batch)):
        source.recorder.batch_member(request.facts, request, index, event.attributes)
        try:
            source.authorise(caller.producer, event)
        except Refusal as refusal:
            if not _is_to_be_kept(source, refusal):
                raise BatchRefusal(refusal, index, BatchOutcome.NONE_FORWARDED) from None
            refusal.drop_frames()
            refused[index] = refusal
    if refused:
        await _keep_batch(request, source, caller, batch, refused)


async def refuse(
    request: Request, source: Source, caller: Caller, events: Event | Batch, refusal: Refusal
) -> NoReturn:
    """Raise the refusal, once the refused sink has the events if it is to keep them."""
    if not _is_to_be_kept(source, refusal):
        raise refusal
    if isinstance(events, Batch):
        assert isinstance(refusal, BatchRefusal)
        await _keep_batch(request, source, caller, events, {refusal.index: refusal})
    await _keep(request, source, caller, events, [_mark(refusal.reason, refusal.detail)], refusal)
    raise _kept(refusal, "the event") from None


async def _keep_batch(
    request: Request, source: Source, caller: Caller, batch: Batch, refused: Mapping[int, Refusal]
) -> NoReturn:
    """Refuse a batch whole. So its good events are kept too, or a producer that never retries loses them."""
    index, first = next(iter(refused.items()))
    marks = [_mark(_REFUSED_WITH_ITS_BATCH, f"The event at index {index} of its batch was refused.")]
    marks *= len(batch)
    async for at, each in in_turns(refused.items()):
        marks[at] = _mark(each.reason, each.detail)
    await _keep(request, source, caller, batch, marks, first)
    raise BatchRefusal(_kept(first, "the whole batch"), index, BatchOutcome.NONE_FORWARDED) from None


def _is_to_be_kept(source: Source, refusal: Refusal) -> bool:
    return source.plan.keeps_refused and refusal.reason in _KEPT_FOR


async def _keep(
    request: Request, source: Source, caller: Caller, events: Event | Batch, marks: Marks, refusal: Refusal
) -> None:
    """Send the events to the refused sink, within the producer's limits. Raises Refusal if that fails."""
    if source.refused_sink is None:
        raise _not_kept(refusal, "it is not Ready")
    try:
        await forward(request, source, caller, events, marks)
    except RequestStopped:
        # Its refusal would tell the producer that the source's own sink has a part of the batch.
        raise asyncio.CancelledError from None
    except Refusal as failure:
        if failure.reason in _OVER_THE_QUOTA:
            raise
        raise _not_kept(refusal, failure.cause or failure.detail, failure.retry_after) from None


def _kept(refusal: Refusal, what: str) -> Refusal:
    cause = f"{refusal.cause.rstrip('.')}. " if refusal.cause else ""
    return Refusal(refusal.reason, refusal.detail, cause=f"{cause}The refused sink has kept {what}.")


def _not_kept(refusal: Refusal, cause: str, retry_after: int | None = None) -> Refusal:
    detail = f"{refusal.detail} This source keeps what it refuses, and cannot do so now. Send again later."
    return Refusal(Reason.REFUSED_SINK_FAILED, detail, cause=cause, retry_after=retry_after)


def _mark(reason: str, detail: str) -> Mapping[str, str]:
    """Return the extensions that say why an event was refused, as short ASCII text."""
    text = _UNFIT_FOR_A_HEADER.sub(lambda found: f"\\u{ord(found[0]):04x}", detail.replace('"', "'"))
    return {"refusalreason": str(reason), "refusaldetail": text[:_LONGEST_DETAIL].rstrip()}
