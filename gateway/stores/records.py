"""The stored forms of an event and of a parked event. The first byte is the version of the format.

An event is kept as the HTTP message that a sink would get, so every store gives back the same bytes.
"""

from collections.abc import Mapping

import msgspec
from msgspec import Struct

from gateway.events import http
from gateway.events.context import STORED_HEADERS
from gateway.events.errors import InvalidEvent
from gateway.events.event import Event
from gateway.events.header_text import in_latin1, texts_of

_FORMAT = b"\x01"
_FOREIGN = b"\x00"
_DAMAGED = b"\xff"
# MessagePack's strings are UTF-8. A header in Latin-1 is stored as its text, and this entry lists its name.
_IN_LATIN1 = "gateway-latin1"

STRANDED_REASON = "its trigger was removed, or moved to another store, before it was delivered"

_encode = msgspec.msgpack.Encoder().encode
_decode_message = msgspec.msgpack.Decoder(tuple[dict[str, str], bytes]).decode


class Unreadable(Exception):
    """A record is damaged, is no event, or has a format that this version does not know."""


class Parked(Struct, frozen=True):
    trigger: str
    reason: str
    parked_at: float
    record: bytes


def pack(event: Event, context: Mapping[str, str]) -> bytes:
    """Return the record of an event and its context headers. A value not in printable ASCII is left out."""
    headers, body = http.encode(event)
    for name, value in context.items():
        if value.isascii() and value.isprintable():
            headers[name] = value
    return join(headers, body)


def unpack(record: bytes) -> tuple[Event, dict[str, str]]:
    """Return a record's event and its context headers. Raises Unreadable.

    Other programs can write to a store too, so a record is validated as a request is.
    """
    headers, body = split(record)
    context = {
        name: headers[name] for name in STORED_HEADERS if name in headers and headers[name].isprintable()
    }
    return event_in(headers, body), context


def event_in(headers: dict[str, str], body: bytes) -> Event:
    """Decode the parts of a record. Raises Unreadable."""
    try:
        event = http.decode(headers, body, max_batch=1)
    except InvalidEvent as error:
        raise Unreadable(str(error)) from None
    if not isinstance(event, Event):
        raise Unreadable("A record holds one event, and this is a batch.")
    return event


def join(headers: dict[str, str], body: bytes) -> bytes:
    try:
        return _FORMAT + _encode((headers, body))
    except UnicodeEncodeError:
        texts, names = texts_of(headers)
        return _FORMAT + _encode((texts | {_IN_LATIN1: " ".join(names)}, body))


def split(record: bytes) -> tuple[dict[str, str], bytes]:
    try:
        headers, body = _decode_message(_payload(record))
    except (msgspec.DecodeError, UnicodeDecodeError):
        raise Unreadable("The record is damaged.") from None
    if _IN_LATIN1 in headers:
        names = headers.pop(_IN_LATIN1).split()
        headers |= {name: in_latin1(headers[name]) for name in names if name in headers}
    return headers, body


def foreign(raw: bytes) -> bytes:
    """Mark bytes that another program wrote and that are no event, so that they can be parked unchanged."""
    return _FOREIGN + raw


def damaged(raw: bytes) -> bytes:
    """Mark bytes that failed their checksum, so that they can be parked and are never delivered."""
    return raw if raw[:1] == _DAMAGED else _DAMAGED + raw


def pack_parked(parked: Parked) -> bytes:
    return _FORMAT + _encode(parked)


def unpack_parked(data: bytes) -> Parked:
    try:
        return msgspec.msgpack.decode(_payload(data), type=Parked)
    except (Unreadable, msgspec.DecodeError, UnicodeDecodeError):
        return Parked("", "This entry is not a parked event that this version can read.", 0, foreign(data))


def _payload(data: bytes) -> memoryview:
    if data[:1] in (_FOREIGN, b""):
        raise Unreadable("The entry is not a CloudEvent.")
    if data[:1] == _DAMAGED:
        raise Unreadable("The record is damaged: it fails its checksum.")
    if data[:1] != _FORMAT:
        raise Unreadable(
            f"The record has format {data[0]}, and this version reads {_FORMAT[0]}. Upgrade, then replay it."
        )
    return memoryview(data)[1:]
