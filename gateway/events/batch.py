from collections.abc import Iterator

from gateway.errors import Reason, Refusal
from gateway.events import raw_json, structured
from gateway.events.event import Event


class Batch:
    """Each pass decodes the events anew. Kept decoded, they could take thirty times the size of the body."""

    def __init__(self, text: bytes, at_most: int) -> None:
        self._envelopes = raw_json.elements(text, at_most + 1)
        if len(self._envelopes) > at_most:
            raise Refusal(Reason.BATCH_TOO_LARGE, f"A batch may hold at most {at_most} events. Split it.")

    def __len__(self) -> int:
        return len(self._envelopes)

    def __iter__(self) -> Iterator[Event]:
        for index, envelope in enumerate(self._envelopes):
            try:
                event = structured.decode(envelope)
            except Refusal as refusal:
                refusal.locate(index, "none of its events was forwarded")
                raise
            yield event
