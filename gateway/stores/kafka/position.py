"""How far a group has got in one partition."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from gateway.stores.kafka.filters import Filters

_METADATA = re.compile(r"gateway (\d{1,19}) (\d{1,19})(?: (.*))?")

Offsets = Mapping[int, int]
"""By partition."""


class Position(NamedTuple):
    """A committed offset, with how far the partition was read beyond it.

    The fields after `offset` go into the commit's metadata, so that other replicas see them too. Without
    them, one event that waits for a retry would make all finished events after it a backlog.
    """

    offset: int
    """The offset of the first unfinished event. A new reader starts here."""
    read_up_to: int
    unfinished: int
    """The number of unfinished events from `offset` to `read_up_to`."""
    filters: Filters = Filters()

    @classmethod
    def at(cls, offset: int, current_filter: str | None = None) -> "Position":
        return cls(offset, offset, 0, Filters(current_filter))

    @classmethod
    def from_commit(cls, offset: int, metadata: str | None) -> "Position":
        if not (found := _METADATA.fullmatch(metadata or "")):
            return cls.at(offset)
        return cls(offset, int(found[1]), int(found[2]), Filters.parse(found[3] or ""))

    def metadata(self, room: int) -> str:
        """Return the commit's metadata, in this many characters if that can be."""
        counts = f"gateway {self.read_up_to} {self.unfinished} "
        return counts + self.filters.as_json(room - len(counts))

    def moved_to(self, offset: int) -> "Position":
        return Position(offset, offset, 0, self.filters.from_offset(offset))

    def first_wanted(self, start: int, ruled_out: Iterable[range]) -> int:
        """Return the first offset from `start` on that may be unfinished. `ruled_out` must be in order."""
        if self.unfinished:
            return max(self.offset, start)
        first = max(self.read_up_to, start)
        for each in ruled_out:
            first = each.stop if first in each else first
        return first

    def removed_before(self, start: int, ruled_out: Iterable[range]) -> int:
        """Count the unfinished events that can be gone from a partition which now begins at `start`."""
        return self._replace(unfinished=self.unfinished_before(start)).backlog(0, start, ruled_out)

    def unfinished_before(self, offset: int) -> int:
        """Count how many of the unfinished events that were read can lie before this offset."""
        return min(self.unfinished, max(offset - self.offset, 0))

    def backlog(self, start: int, end: int, ruled_out: Iterable[range]) -> int:
        """Count the unfinished events in a partition that holds the offsets from `start` to `end`.

        `ruled_out` has ranges of offsets, with no overlap, that the trigger is known not to match.
        """
        first_unread = max(self.read_up_to, start)
        unwanted = sum(len(range(max(each.start, first_unread), min(each.stop, end))) for each in ruled_out)
        return self.unfinished + max(end - first_unread, 0) - unwanted
