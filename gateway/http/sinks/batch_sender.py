"""Sends a producer's batch over HTTP: whole to one of our own brokers, and one by one to any other sink.

A broker's address puts `BROKER_HEADER` on each successful response, and the sink remembers whether its last
response had it. While it did, events are collected into requests in the standard batch mode, which the broker
stores with one write. If such a request is refused for its form or its size, or something else accepts it,
the rest of the batch goes one by one, starting with that request's events.
"""

import asyncio
from collections.abc import Iterable, Mapping
from enum import Enum, auto
from typing import Protocol

import msgspec

from gateway.bounds.turns import Turn
from gateway.errors import Refusal
from gateway.events import binary, http, structured
from gateway.events.errors import InvalidEvent
from gateway.events.event import Event
from gateway.http.sinks.sink import BatchResult

BROKER_HEADER = ("gateway-broker", "1")

# Stamps can make a batch many times larger than it came, and that growth is in no memory budget.
_MAX_REQUEST_BYTES = 1024 * 1024


class Receipt(Enum):
    """What the response to a request in batch mode says about its events."""

    STORED = auto()
    """A broker has them all."""
    REJECTED = auto()
    """The sink has none, and may still take them one by one."""
    UNCONFIRMED = auto()
    """Something that is not our broker gave a 2xx, and may not have understood the batch."""


class BatchTarget(Protocol):
    """The part of an HttpSink that a BatchSender uses."""

    is_broker: bool

    async def send(self, event: Event, context: Mapping[str, str]) -> int: ...

    async def send_whole(self, body: bytes, context: Mapping[str, str]) -> Receipt: ...


class BatchSender:
    """Sends one batch in order, one request at a time, and keeps count of how far it got."""

    def __init__(self, sink: BatchTarget, context: Mapping[str, str]) -> None:
        self._sink = sink
        self._context = context
        self._taken = 0
        self._in_doubt = 0
        self._fell_back = False
        self._collected: list[bytes] = []
        self._collected_bytes = 0
        self._turn = Turn()

    async def send(self, events: Iterable[Event]) -> BatchResult:
        try:
            await self._send_all(events)
        except Refusal as refusal:
            refusal.drop_frames()
            return BatchResult(self._taken, refusal=refusal, in_doubt=self._in_doubt)
        except asyncio.CancelledError:
            return BatchResult(self._taken, cancelled=True, in_doubt=self._in_doubt)
        return BatchResult(self._taken)

    async def _send_all(self, events: Iterable[Event]) -> None:
        try:
            for event in events:
                await self._add(event)
        except Refusal:
            # If `events` raised, the refusal is about the event after the collected ones, so those go first.
            # If the sink raised, none are collected.
            await self._flush()
            raise
        await self._flush()

    async def _add(self, event: Event) -> None:
        envelope = _envelope_of(event) if self._sink.is_broker and not self._fell_back else None
        # The two bytes are the envelope's comma or closing bracket, and the opening bracket.
        if envelope is None or self._collected_bytes + len(envelope) + 2 > _MAX_REQUEST_BYTES:
            await self._flush()
        if envelope is None or self._fell_back:
            await self._send_alone(event)
            return
        self._collected.append(envelope)
        self._collected_bytes += len(envelope) + 1
        if self._turn.is_over():
            await self._turn.next()

    async def _flush(self) -> None:
        """Send the collected events, in one request if the sink takes that."""
        envelopes = self._collected
        self._collected = []
        self._collected_bytes = 0
        if len(envelopes) > 1:
            self._in_doubt = len(envelopes)
            receipt = await self._sink.send_whole(b"[%b]" % b",".join(envelopes), self._context)
            if receipt is not Receipt.UNCONFIRMED:
                self._in_doubt = 0
            if receipt is Receipt.STORED:
                self._taken += len(envelopes)
                return
            self._fell_back = True
        for envelope in envelopes:
            await self._send_alone(structured.decode(envelope))

    async def _send_alone(self, event: Event) -> None:
        self._in_doubt = max(self._in_doubt, 1)
        await self._sink.send(event, self._context)
        self._in_doubt -= 1
        self._taken += 1


def _envelope_of(event: Event) -> bytes | None:
    """Return the event as an element of a batch, with its values as written, or None if it must go alone."""
    # A value that was percent-encoded for a header would mean something else in an envelope.
    if len(event.data) > _MAX_REQUEST_BYTES or not (event.envelope or binary.can_carry(event.attributes)):
        return None
    envelope = msgspec.json.encode(http.with_envelope(event).envelope)
    # A stamp can change how an envelope is read, as `datacontentencoding` does, or make it invalid.
    try:
        read_back = structured.decode(envelope)
    except InvalidEvent:
        return None
    return envelope if (read_back.attributes, read_back.data) == (event.attributes, event.data) else None
