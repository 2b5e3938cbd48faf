"""Entries of a Redis stream: ours, TriggerMesh's, and their ids."""

import zlib

import msgspec

from gateway.events import media_types, raw_json, structured
from gateway.events.errors import InvalidEvent
from gateway.events.event import Event
from gateway.stores import records

FIELD = b"record"
_CHECKSUM_FIELD = b"crc"
_TRIGGERMESH_FIELD = b"ce"

EntryId = int
"""An id's milliseconds and sequence number as one number, which sorts as the ids do."""

_SEQUENCE_BITS = 64
_SEQUENCES = 1 << _SEQUENCE_BITS
_LAST_MILLISECOND = 2**63
_EPOCH_BITS = 16
EPOCHS = 1 << _EPOCH_BITS


def parse_id(text: bytes | str) -> EntryId:
    milliseconds, _, sequence = (text.encode() if isinstance(text, str) else text).partition(b"-")
    return int(milliseconds) << _SEQUENCE_BITS | int(sequence or 0)


def id_text(entry_id: EntryId) -> bytes:
    return b"%d-%d" % divmod(entry_id, _SEQUENCES)


def id_at(time: float) -> EntryId:
    """Return the first id of a moment's millisecond."""
    return int(min(max(time * 1000, 0), _LAST_MILLISECOND)) << _SEQUENCE_BITS


def time_of(entry_id: EntryId) -> float:
    return (entry_id >> _SEQUENCE_BITS) / 1000


def position_of(entry_id: EntryId, epoch: int) -> int:
    """Join an id and the epoch of the server that it is from."""
    return entry_id << _EPOCH_BITS | epoch


def id_in(position: int) -> EntryId:
    return position >> _EPOCH_BITS


def epoch_in(position: int) -> int:
    return position % EPOCHS


def fields_for(data: bytes) -> tuple[bytes, ...]:
    """Return the names and values of a new entry, in turns."""
    return FIELD, data, _CHECKSUM_FIELD, _checksum(data)


def is_intact(fields: dict[bytes, bytes]) -> bool:
    """Whether the entry passes its checksum. TriggerMesh's entries and those of layout 1 have none."""
    return _CHECKSUM_FIELD not in fields or fields[_CHECKSUM_FIELD] == _checksum(fields.get(FIELD, b""))


def record_of(fields: dict[bytes, bytes]) -> bytes:
    if FIELD in fields:
        return fields[FIELD] if is_intact(fields) else records.damaged(fields[FIELD])
    if _TRIGGERMESH_FIELD not in fields:
        return records.foreign(msgspec.msgpack.encode(fields))
    try:
        return records.pack(_from_triggermesh(fields[_TRIGGERMESH_FIELD]), {})
    except InvalidEvent:
        return records.foreign(fields[_TRIGGERMESH_FIELD])


def _checksum(data: bytes) -> bytes:
    return b"%d" % zlib.crc32(data)


def _from_triggermesh(text: bytes) -> Event:
    event = structured.decode(raw_json.document(text))
    has_string = event.envelope is not None and "data" in event.envelope and event.data.startswith(b'"')
    # It writes data of a +json type as a string that holds the body, where the specification has the value.
    if has_string and media_types.essence(event.attributes.get("datacontenttype", "")).endswith("+json"):
        return Event(event.attributes, msgspec.json.decode(event.data, type=str).encode())
    return event
