"""How far a group has got in one partition."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

_METADATA = re.compile(r"gateway (\d{1,19}) (\d{1,19})")


class Position(NamedTuple):
    """Kafka keeps `offset`. The rest goes into the commit's metadata, so that other replicas see it too.

    Without the rest, one event that waits for a retry would make all finished events after it a backlog.
    """

    offset: int
    """The offset of the first unfinished event. A new reader starts here."""
    read_up_to: int
    unfinished: int
    """The number of unfinished events from `offset` to `read_up_to`."""

    @classmethod
    def at(cls, offset: int) -> "Position":
        return cls(offset, offset, 0)

    @classmethod
    def from_commit(cls, offset: int, metadata: str | None) -> "Position":
        found = _METADATA.fullmatch(metadata or "")
        return cls(offset, int(found[1]), int(found[2])) if found else cls.at(offset)

    @property
    def metadata(self) -> str:
        return f"gateway {self.read_up_to} {self.unfinished}" if self.unfinished else ""

    def backlog(self, start: int, end: int, ruled_out: Iterable[range]) -> int:
        """Count the unfinished events in a partition that holds the offsets from `start` to `end`.

        `ruled_out` has ranges of offsets, with no overlap, that the trigger is known not to match.
        """
        first_unread = max(self.read_up_to, start)
        unwanted = sum(len(range(max(each.start, first_unread), min(each.stop, end))) for each in ruled_out)
        return self.unfinished + max(end - first_unread, 0) - unwanted


def moved_past(ruled_out: Mapping[int, range], positions: Mapping[int, Position]) -> dict[int, Position]:
    """Move each position that lies in its partition's range to the range's end. Return those that moved."""
    return {
        partition: Position.at(ruled_out[partition].stop)
        for partition, position in positions.items()
        if position.offset in ruled_out.get(partition, ())
    }
