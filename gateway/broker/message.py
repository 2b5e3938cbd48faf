"""A stored event as the request that a subscriber gets."""

from gateway.events import http
from gateway.events.context import REPLAY_HEADER, REPLAY_TO_HEADER, STORED_HEADERS
from gateway.events.event import Event
from gateway.stores import records
from gateway.stores.store import Entry
from gateway.telemetry.facts import EventName, name_in, name_of


class Message:
    """The headers and body of a stored event. All matching triggers share one, so never change it.

    Most deliveries need only the headers and the body. The event is decoded when something asks for it.
    """

    __slots__ = ("_event", "body", "headers", "is_replay", "name", "replay_to")

    def __init__(self, headers: dict[str, str], body: bytes, event: Event | None = None) -> None:
        self.headers = headers
        self.body = body
        self.is_replay = is_replay = REPLAY_HEADER in headers
        self.replay_to = headers.pop(REPLAY_TO_HEADER, None) if is_replay else None
        """For a replay's copy, the group of the only trigger that is to get it."""
        self._event = event
        self.name = name_of(event.attributes) if event else name_in(headers) or name_of(self.event.attributes)

    @classmethod
    def of(cls, event: Event, context: dict[str, str]) -> "Message":
        headers, body = http.encode(event)
        return cls(headers | context, body, event)

    @classmethod
    def validated(cls, record: bytes) -> "Message":
        """Read a record that another program may have written. Raises Unreadable."""
        return cls.of(*records.unpack(record))

    @classmethod
    def in_entry(cls, entry: Entry) -> "Message":
        """Read an entry's record. Raises Unreadable."""
        return cls(*records.split(entry.record)) if entry.is_trusted else cls.validated(entry.record)

    @property
    def event(self) -> Event:
        if self._event is None:
            self._event = records.event_in(self.headers, self.body)
        return self._event

    @property
    def context(self) -> dict[str, str]:
        return {name: self.headers[name] for name in STORED_HEADERS if name in self.headers}

    def with_attributes(self, changes: dict[str, str]) -> "Message":
        return Message.of(self.event.with_attributes(changes), self.context)


def name_in_record(record: bytes) -> EventName | None:
    """Name the event in a record, or return None if the record cannot be read."""
    try:
        return name_of(records.unpack(record)[0].attributes)
    except Exception:
        # A record whose decoding meets a bug is being parked for that very reason, and must still be.
        return None
