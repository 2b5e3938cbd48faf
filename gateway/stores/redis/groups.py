"""Creates the stream, and a consumer group for each trigger."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from gateway.plan.model import Start
from gateway.stores.errors import NotPermitted, StoreFull
from gateway.stores.redis.client import GroupExists, StreamOrGroupGone, translated
from gateway.stores.redis.entries import EntryId, id_at, id_text, parse_id
from gateway.stores.start_notes import StartNotes
from gateway.stores.store import OnLoss

_PLACEHOLDER = "gateway-placeholder"


class GroupCreator:
    """If Redis refuses one group, only that trigger waits. Its start is kept, so it misses no event."""

    def __init__(self, redis: Any, stream: str, notes: StartNotes, on_loss: OnLoss) -> None:
        self.problems: dict[str, str] = {}
        """By group, why it does not exist yet."""
        self.starts: dict[str, EntryId] = {}
        """For the same groups, the id after which each will begin."""
        self.created: set[str] = set()
        """The groups that exist, as far as the last run knows."""
        self._in_use: set[str] = set()
        self._went_with_the_stream: set[str] = set()
        self._redis = redis
        self._stream = stream
        self._notes = notes
        self._on_loss = on_loss

    def forget_the_server(self) -> None:
        """Expect groups to be gone. If events went with them, `RollbackWatch` counts those."""
        self._went_with_the_stream = set(self._in_use)

    async def run(self, wanted: Mapping[str, Start], existing: set[str]) -> None:
        """Create what is missing. Raises StoreError for a fault that is not one group's."""
        missing = wanted.keys() - existing
        for group in (self.starts.keys() | wanted.keys()) - missing:
            self._stop_waiting(group)
        for group in missing & self._in_use:
            if group not in self._went_with_the_stream:
                self._on_loss(None, f"the group {group} was destroyed, with whatever it had not delivered")
            self.starts[group] = 0
        self._went_with_the_stream.clear()
        self.created, self._in_use = set(existing), wanted.keys() - missing
        for group in missing:
            await self._set_up(group, wanted[group])

    async def _set_up(self, group: str, planned: Start) -> None:
        if group not in self.starts:
            self.starts[group] = await self._id_before(self._notes.start_of(group, planned))
        after = id_text(self.starts[group]).decode()
        try:
            await self._create(group, after)
        except StoreFull:
            problem = "Redis is over maxmemory. Raise it, or wait until deliveries have freed room"
        except NotPermitted:
            problem = "The Redis user may not run XGROUP CREATE. Add +@stream to its ACL"
        else:
            self.created.add(group)
            self._in_use.add(group)
            self._stop_waiting(group)
            return
        self.problems[group] = f"The group {group} cannot be created. {problem}."
        await self._notes.add(group, planned, Start(after_id=after))

    def _stop_waiting(self, group: str) -> None:
        self.starts.pop(group, None)
        self.problems.pop(group, None)
        self._notes.remove(group)

    async def existing_groups(self) -> set[str]:
        """List the groups. A stream that is missing is made."""
        try:
            with translated():
                found = await self._redis.xinfo_groups(self._stream)
            names = {group["name"].decode(errors="surrogateescape") for group in found}
        except StreamOrGroupGone:
            # Makes an empty stream, and leaves alone one that another replica has just made.
            await self._create(_PLACEHOLDER, "$")
            names = {_PLACEHOLDER}
        # Also one that a crash left behind, which would keep the stream from being trimmed.
        if _PLACEHOLDER in names:
            with translated():
                await self._redis.xgroup_destroy(self._stream, _PLACEHOLDER)
        return names

    async def _create(self, group: str, after: str) -> None:
        with suppress(GroupExists), translated():
            await self._redis.xgroup_create(self._stream, group, after, mkstream=True)

    async def _id_before(self, start: Start) -> EntryId:
        """Return the id after which a new group begins."""
        if start.time is None and start.after_id:
            return parse_id(start.after_id)
        with translated():
            last = parse_id((await self._redis.xinfo_stream(self._stream))["last-generated-id"])
        if start.time is None:
            return last
        # The time is from another clock. In Redis's future, it would skip events that are yet to come.
        return min(last, max(id_at(start.time) - 2, 0))
