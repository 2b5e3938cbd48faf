"""Where each consumer group of a stream stands."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from gateway.broker.stores.redis.entries import EntryId, id_after, id_text, parse_id

# The user may have only this one key, so the time of a trigger's removal is kept as a consumer's name.
_REMOVED = b"removed-at-"


@dataclass(frozen=True, kw_only=True)
class Group:
    name: str
    last_read: EntryId
    unread: int
    pending: dict[bytes, int]
    """The number of pending entries of each consumer."""
    first_pending: EntryId | None
    missed: int
    """Entries that were deleted before it read them."""
    removed_at: float | None

    @property
    def first_unfinished(self) -> EntryId:
        return min(self.first_pending or id_after(self.last_read), id_after(self.last_read))

    @property
    def raw_name(self) -> bytes:
        return self.name.encode(errors="surrogateescape")


@dataclass(frozen=True, kw_only=True)
class Survey:
    length: int
    first_id: EntryId
    last_id: EntryId
    largest_end_entry: int
    """The size of the first or the last entry. A survey cannot help reading both."""
    groups: list[Group]


async def survey(redis: Any, stream: str, future_groups: Mapping[str, EntryId]) -> Survey:
    """Describe the stream. `future_groups` do not exist yet, but count as if they stood at these ids."""
    # The groups come first, so that an entry which is read in between still counts as unfinished.
    listed = await redis.xinfo_groups(stream)
    info = await redis.xinfo_stream(stream)
    pipeline = redis.pipeline(transaction=False)
    for found in listed:
        pipeline.xpending(stream, found["name"])
        pipeline.xinfo_consumers(stream, found["name"])
    replies = await pipeline.execute()
    ends = [entry for entry in (info["first-entry"], info["last-entry"]) if entry]
    groups = [_group(info, *parts) for parts in zip(listed, replies[::2], replies[1::2], strict=True)]
    for name in future_groups.keys() - {group.name for group in groups}:
        found = {"name": name.encode(), "last-delivered-id": id_text(future_groups[name])}
        groups.append(_group(info, found, {"pending": 0, "consumers": []}, []))
    return Survey(
        length=info["length"],
        first_id=parse_id(ends[0][0] if ends else info["last-generated-id"]),
        last_id=parse_id(info["last-generated-id"]),
        largest_end_entry=max((sum(map(len, fields.values())) for _, fields in ends), default=0),
        groups=groups,
    )


async def mark_removed(redis: Any, stream: str, group: Group, now: float | None) -> None:
    """Set the time of a group's removal if it has none, or clear it with None."""
    if now is not None and group.removed_at is None:
        # This reads nothing and creates the consumer. XGROUP CREATECONSUMER is refused over maxmemory.
        await redis.xreadgroup(group.raw_name, _REMOVED + b"%d" % now, {stream: "0"}, noack=True)
    elif now is None and group.removed_at is not None:
        await redis.xgroup_delconsumer(stream, group.raw_name, _REMOVED + b"%d" % group.removed_at)


def _group(
    info: dict[str, Any], found: dict[str, Any], pending: dict[str, Any], consumers: list[Any]
) -> Group:
    names = [consumer["name"] for consumer in consumers]
    marks = [int(name[len(_REMOVED) :]) for name in names if re.fullmatch(_REMOVED + rb"\d{1,12}", name)]
    read = found.get("entries-read")
    return Group(
        name=found["name"].decode(errors="surrogateescape"),
        last_read=parse_id(found["last-delivered-id"]),
        unread=_unread(info, found),
        pending={consumer["name"]: consumer["pending"] for consumer in pending["consumers"]},
        first_pending=parse_id(pending["min"]) if pending["pending"] else None,
        missed=0 if read is None else max(info["entries-added"] - info["length"] - read, 0),
        removed_at=max(marks, default=None),
    )


def _unread(info: dict[str, Any], group: dict[str, Any]) -> int:
    read, last = parse_id(group["last-delivered-id"]), parse_id(info["last-generated-id"])
    if read >= last or not info["length"]:
        return 0
    if group.get("lag") is not None:
        return int(min(group["lag"], info["length"]))
    # Redis 6 does not tell, nor does 7 for every group. The share of the stream's time is an estimate.
    span = last[0] - parse_id(info["first-entry"][0])[0]
    return max(1, round(int(info["length"]) * min(1, (last[0] - read[0] + 1) / (span + 1))))
