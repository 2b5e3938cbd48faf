"""Several events in one request, and batch mode, in which they are a JSON array of envelopes."""

import copy
from collections.abc import Callable, Iterator, Sequence

from gateway.events import raw_json, structured
from gateway.events.errors import BatchTooLarge, InvalidEvent, InvalidEventInBatch
from gateway.events.event import Event


class Batch:
    """The events of one request. Iterating decodes them, and raises InvalidEventInBatch at an invalid one.

    Each pass decodes them again, because decoded events could take thirty times the memory of the body.
    """

    def __init__(self, size: int, as_sent: Callable[[int], Event]) -> None:
        self.as_sent = as_sent
        """Decodes the event at a position in the request, the same each time. Raises InvalidEvent."""
        self._indexes: Sequence[int] = range(size)

    def only(self, wanted: Sequence[bool]) -> "Batch":
        """Return a batch of the events whose flag in `wanted` is true."""
        part = copy.copy(self)
        part._indexes = [index for index, is_wanted in enumerate(wanted) if is_wanted]
        return part

    def index_as_sent(self, index: int) -> int:
        """Return the position that this batch's event had in the producer's request, before `only`."""
        return self._indexes[index]

    def __len__(self) -> int:
        return len(self._indexes)

    def __iter__(self) -> Iterator[Event]:
        for index in self._indexes:
            try:
                event = self.as_sent(index)
            except InvalidEvent as error:
                raise InvalidEventInBatch(str(error), index) from None
            yield event


def decode(text: bytes, at_most: int) -> Batch:
    """Return the batch in a JSON array of envelopes, which are not validated yet. Raises InvalidEvent."""
    envelopes = raw_json.elements(text, at_most + 1)
    if len(envelopes) > at_most:
        raise BatchTooLarge(f"A batch may hold at most {at_most} events. Split it.")
    return Batch(len(envelopes), lambda index: structured.decode(envelopes[index]))
