"""Takes a survey of a stream: its length, its ids, and where each of its consumer groups stands."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from gateway.stores.redis.entries import EntryId, id_text, parse_id, time_of
from gateway.stores.redis.stream import Stream

_NOTHING_PENDING: dict[str, Any] = {"pending": 0, "consumers": []}
# Redis 6 does not count a stream's entries, so there the last id stands for its end. Ends that are counts
# begin above all those, so that an upgrade of Redis is a step forward.
FIRST_COUNT = 1 << 62
_SEQUENCES = 1 << 20


@dataclass(kw_only=True)
class GroupState:
    name: str
    last_read: EntryId
    entries_read: int | None
    unread: int
    consumers: dict[bytes, int]
    """The idle milliseconds of each."""
    pending: dict[bytes, int]
    """The number of pending entries of each consumer that has some."""
    first_pending: EntryId | None
    missed: int
    """Entries that were deleted before it read them."""

    @property
    def raw_name(self) -> bytes:
        return self.name.encode(errors="surrogateescape")


@dataclass(kw_only=True)
class Survey:
    length: int
    first_id: EntryId
    last_id: EntryId
    end: int
    """The number of entries that the stream has ever had. See FIRST_COUNT."""
    largest_end_entry: int
    """The size of the first or the last entry. A survey cannot help reading both."""
    groups: dict[str, GroupState]
    gaps: dict[str, range] = field(default_factory=dict)
    """By wanted group, the ids that it has to read for itself."""


async def take_survey(stream: Stream, reader: str, future_groups: Mapping[str, EntryId]) -> Survey:
    """Describe the stream. `future_groups` do not exist yet, but count as if they stood at these ids."""
    # An entry goes from unread to pending in the reader, and on to the triggers' groups. Asking in that
    # order finds each unfinished entry somewhere.
    listed = await stream.redis.xinfo_groups(stream.key)
    listed.sort(key=lambda each: each["name"] != reader.encode())
    info = await stream.redis.xinfo_stream(stream.key)
    names = [each["name"] for each in listed]
    first = await _ask_of_each(stream, "xpending", names[:1])
    consumers = await _ask_of_each(stream, "xinfo_consumers", names)
    busy = [name for name in names[1:] if any(each["pending"] for each in consumers[name])]
    pending = first | await _ask_of_each(stream, "xpending", busy)
    groups = [
        _group(info, each, pending.get(each["name"], _NOTHING_PENDING), consumers[each["name"]])
        for each in listed
    ]
    for name in future_groups.keys() - {group.name for group in groups}:
        found = {"name": name.encode(), "last-delivered-id": id_text(future_groups[name])}
        groups.append(_group(info, found, _NOTHING_PENDING, []))
    ends = [entry for entry in (info["first-entry"], info["last-entry"]) if entry]
    return Survey(
        length=info["length"],
        first_id=parse_id(ends[0][0] if ends else info["last-generated-id"]),
        last_id=parse_id(info["last-generated-id"]),
        end=end_in(info),
        largest_end_entry=max((sum(map(len, fields.values())) for _, fields in ends), default=0),
        groups={group.name: group for group in groups},
    )


def end_in(info: Mapping[str, Any]) -> int:
    """Read a stream's end from XINFO STREAM."""
    added = info.get("entries-added")
    return end_at(info["last-generated-id"]) if added is None else FIRST_COUNT + int(added)


def end_at(entry_id: bytes) -> int:
    """Return the end that an id stands for on Redis 6."""
    milliseconds, sequence = map(int, entry_id.split(b"-"))
    return min(milliseconds * _SEQUENCES + min(sequence, _SEQUENCES - 1), FIRST_COUNT - 1)


async def _ask_of_each(stream: Stream, command: str, groups: list[bytes]) -> dict[bytes, Any]:
    pipeline = stream.redis.pipeline(transaction=False)
    for group in groups:
        getattr(pipeline, command)(stream.key, group)
    return dict(zip(groups, await pipeline.execute(), strict=True))


def _group(
    info: dict[str, Any], found: dict[str, Any], pending: dict[str, Any], consumers: list[Any]
) -> GroupState:
    names = {consumer["name"]: consumer["idle"] for consumer in consumers}
    read = found.get("entries-read")
    return GroupState(
        name=found["name"].decode(errors="surrogateescape"),
        last_read=parse_id(found["last-delivered-id"]),
        entries_read=read,
        unread=_unread(info, found),
        consumers=names,
        pending={consumer["name"]: consumer["pending"] for consumer in pending["consumers"]},
        first_pending=parse_id(pending["min"]) if pending["pending"] else None,
        missed=0 if read is None else max(info["entries-added"] - info["length"] - read, 0),
    )


def _unread(info: dict[str, Any], group: dict[str, Any]) -> int:
    read, last = parse_id(group["last-delivered-id"]), parse_id(info["last-generated-id"])
    if read >= last or not info["length"]:
        return 0
    if group.get("lag") is not None:
        return int(min(group["lag"], info["length"]))
    # Redis 6 does not tell, nor does 7 for every group. The share of the stream's time is an estimate.
    span = time_of(last) - time_of(parse_id(info["first-entry"][0]))
    share = (time_of(last) - time_of(read) + 0.001) / (span + 0.001)
    return max(1, round(int(info["length"]) * min(1, share)))
