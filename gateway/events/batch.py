"""Batch mode: a JSON array of envelopes."""

import copy
from collections.abc import Iterator, Sequence

from gateway.events import raw_json, structured
from gateway.events.errors import BatchTooLarge, InvalidEvent, InvalidEventInBatch
from gateway.events.event import Event


class Batch:
    """The events of a batch. Iterating decodes them, and raises InvalidEventInBatch at an invalid one.

    Each pass decodes them again, because decoded events could take thirty times the memory of the body.
    """

    def __init__(self, text: bytes, at_most: int) -> None:
        self._envelopes = raw_json.elements(text, at_most + 1)
        if len(self._envelopes) > at_most:
            raise BatchTooLarge(f"A batch may hold at most {at_most} events. Split it.")
        self._indexes: Sequence[int] = range(len(self._envelopes))

    def only(self, wanted: Sequence[bool]) -> "Batch":
        """Return a batch of the events whose flag in `wanted` is true."""
        part = copy.copy(self)
        part._indexes = [index for index, is_wanted in enumerate(wanted) if is_wanted]
        return part

    def index_as_sent(self, index: int) -> int:
        """Return the position that this batch's event had in the producer's request, before `only`."""
        return self._indexes[index]

    def as_sent(self, index: int) -> Event:
        """Decode the event at this position in the producer's request. Raises InvalidEvent."""
        return structured.decode(self._envelopes[index])

    def __len__(self) -> int:
        return len(self._indexes)

    def __iter__(self) -> Iterator[Event]:
        for index in self._indexes:
            try:
                event = structured.decode(self._envelopes[index])
            except InvalidEvent as error:
                raise InvalidEventInBatch(str(error), index) from None
            yield event
