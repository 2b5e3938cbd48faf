"""The sink that transforms each event before it sends it on, and each reply on the way back."""

import asyncio
from bisect import bisect_right
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from msgspec import structs

from gateway.bounds.budget import Budget, Claim
from gateway.errors import BatchOutcome, BatchRefusal, Reason, Refusal
from gateway.events import http
from gateway.events.errors import InvalidEvent
from gateway.events.event import Event
from gateway.http.server.limits import Limits
from gateway.http.sinks.authenticator import ORIGIN
from gateway.http.sinks.errors import NoResponse
from gateway.http.sinks.sink import BatchResult, Room, Sink, SinkResponse
from gateway.plan.model import Endpoint, Transform
from gateway.plan.partition import is_a_broker_pod
from gateway.telemetry.outputs import Telemetry
from gateway.telemetry.transform_recorder import TransformRecorder
from gateway.transform.documents import JsonDocument
from gateway.transform.groups import transformed_in_groups
from gateway.transform.lane import CpuMeter
from gateway.transform.replies import Replies
from gateway.transform.stage import Spending, Stage, apply_in_order
from gateway.transform.workers import WorkerPool
from gateway.values.quantities import MIB

# One request at a time may overdraw this, up to the limit for a request.
_ALL_RESULTS_BYTES = 64 * MIB
_DETAILS = {
    Reason.TRANSFORM_FAILED: "The event could not be transformed. Ask the operator what it must hold.",
    Reason.OVERLOADED: "Too many events are waiting to be transformed. Send again later.",
}


class Transforms:
    """Makes the transforming sinks of an instance. They share its workers, and a budget for their results."""

    def __init__(self, workers: WorkerPool, telemetry: Telemetry, limits: Limits) -> None:
        self._workers = workers
        self._telemetry = telemetry
        self._limits = limits
        self._memory = Budget(_ALL_RESULTS_BYTES)
        self._recorders: dict[str, TransformRecorder] = {}
        self._in_use: set[Transform] = set()

    def sink_at(self, endpoint: Endpoint, plain_sink_at: Callable[[Endpoint], Sink | None]) -> Sink | None:
        """Return the sink of an endpoint with transformations, or None while their own sink is missing."""
        chain = endpoint.transforms
        self._in_use.update(chain)
        sink = None
        if not endpoint.only_replies:
            sink = plain_sink_at(structs.replace(endpoint, transforms=()))
            if sink is None:
                return None
        is_a_broker = bool(endpoint.broker) or is_a_broker_pod(endpoint)
        for_replies = [each for each in reversed(chain) if each.reply_expression]
        ends_in_events = is_a_broker or (sink is None and not for_replies)
        return TransformingSink(
            stages=self._stages(chain, are_for_replies=False, must_end_in_events=ends_in_events),
            reply_stages=self._stages(for_replies, are_for_replies=True, must_end_in_events=True),
            discards_replies=any(each.discards_reply for each in chain),
            sink=sink,
            is_before_a_broker=is_a_broker,
            is_signed=bool(endpoint.login and endpoint.login.signing_key),
            memory=self._memory,
        )

    def keep_only_those_in_use(self) -> None:
        """Share the workers and the memory among the transformations that `sink_at` has met.

        Call it once for each Plan, after its sinks are made. It forgets the transformations of earlier Plans.
        """
        in_use, self._in_use = self._in_use, set()
        names = {each.name for each in in_use}
        for name in self._recorders.keys() - names:
            del self._recorders[name]
            self._telemetry.metrics.forget(transform=name)
        self._memory.divide_among(len(names))
        self._workers.divide_among(len({each.namespace for each in in_use}))

    def _stages(
        self, chain: Sequence[Transform], *, are_for_replies: bool, must_end_in_events: bool
    ) -> tuple[Stage, ...]:
        for each in chain:
            if each.name not in self._recorders:
                self._recorders[each.name] = TransformRecorder(each.name, self._telemetry)
        return tuple(
            Stage(
                transform=each,
                is_for_replies=are_for_replies,
                must_give_events=must_end_in_events and each is chain[-1],
                most_results=self._limits.batch_events,
                workers=self._workers,
                recorder=self._recorders[each.name],
            )
            for each in chain
        )


@dataclass(frozen=True)
class TransformingSink:
    """A chain of transformations, with the sink at its end.

    All of a request's events are transformed before any result is sent. It has no state of its own and is
    compared by value, so a reload restarts only the triggers whose chain has changed.
    """

    stages: tuple[Stage, ...]
    reply_stages: tuple[Stage, ...]
    discards_replies: bool
    sink: Sink | None
    """None if the results are the reply. Only a trigger sends to such a chain."""
    is_before_a_broker: bool
    is_signed: bool
    memory: Budget

    async def send(self, event: Event, context: Mapping[str, str]) -> int:
        assert self.sink
        with self._spending() as spent:
            results = await self._for_a_producer(event, spent)
            if len(results) == 1:
                return await self.sink.send(results[0], context)
            sent = await self.sink.send_batch(results, context)
        if sent.cancelled:
            raise asyncio.CancelledError
        if sent.refusal:
            raise sent.refusal
        return sent.status

    async def send_batch(self, events: Iterable[Event], context: Mapping[str, str]) -> BatchResult:
        assert self.sink
        results: list[Event] = []
        ends = []
        with self._spending() as spent:
            async for each in transformed_in_groups(partial(self._in_a_batch, spent), events, spent.cpu):
                results += each
                ends.append(len(results))
            sent = await self.sink.send_batch(results, context)
        # An event is taken once the sink has all of its results.
        taken = bisect_right(ends, sent.taken)
        in_doubt = sent.in_doubt and bisect_right(ends, sent.taken + sent.in_doubt - 1) + 1 - taken
        return sent._replace(taken=taken, in_doubt=in_doubt)

    async def exchange(
        self, headers: dict[str, str], body: bytes, timeout: float | None, keep: int, room: Room, /
    ) -> SinkResponse:
        try:
            event = http.decode(headers, body, max_batch=1)
        except InvalidEvent as error:
            # A dead letter's extensions, or a trigger's `format`, can take an envelope past its limits.
            raise NoResponse(Reason.TRANSFORM_FAILED, f"{self.stages[0]} cannot read it: {error}") from None
        assert isinstance(event, Event)
        context = {name: headers[name] for name in headers if name[:3] != "ce-" and name != "content-type"}
        if self.discards_replies:
            context.pop("prefer", None)
        most = self.stages[0].most_results
        replies = Replies(self.reply_stages, event, keep, most, room) if "prefer" in context else None
        with self._spending() as spent:
            results = await apply_in_order(self.stages, [JsonDocument.of(event)], event, spent)
            for index, result in enumerate(results):
                if self.sink is None:
                    if replies:
                        await replies.add(result, spent)
                    continue
                own, body = http.encode(self._outgoing(result, event, index))
                response = await self.sink.exchange(context | own, body, timeout, keep, room)
                if response.status >= 300 or (replies and len(results) == 1 and not self.reply_stages):
                    return response
                if replies:
                    await replies.add_those_in(response, spent)
        return replies.as_a_response() if replies else SinkResponse({}, bytearray(), 202)

    def _spending(self) -> Spending:
        return Spending(Claim(self.memory.account_of(self.stages[0].transform.name)), CpuMeter())

    async def _for_a_producer(self, event: Event, spent: Spending) -> list[Event]:
        """Return what the sink is to be sent for this event. Raises Refusal."""
        try:
            results = await apply_in_order(self.stages, [JsonDocument.of(event)], event, spent)
        except NoResponse as error:
            raise Refusal(error.reason, _DETAILS[error.reason], cause=str(error)) from None
        return [self._outgoing(each, event, index) for index, each in enumerate(results)]

    async def _in_a_batch(self, spent: Spending, index: int, event: Event) -> list[Event]:
        try:
            return await self._for_a_producer(event, spent)
        except Refusal as refusal:
            raise BatchRefusal(refusal, index, BatchOutcome.NONE_FORWARDED) from None

    def _outgoing(self, result: JsonDocument, original: Event, index: int) -> Event:
        """Return the event for a broker. Any other sink is posted the result's JSON, as Knative does."""
        if self.is_before_a_broker and result.event:
            return result.event
        # In binary mode, this is the body with no header but its content type.
        attributes = {"datacontenttype": result.content_type}
        if self.is_signed and not result.event:
            attributes[ORIGIN] = ascii((original.attributes["source"], original.attributes["id"], index))
        return Event(attributes, result.json)
