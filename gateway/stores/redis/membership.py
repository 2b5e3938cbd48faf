"""Which triggers' groups the broker's reader serves, on a stream whose replicas may disagree about that.

The reader is one more consumer group. A trigger's group *joins* it at some id. The reader serves the trigger
from there on, and its group is only moved along behind. Up to that id the group has a *gap*, which is read
through the group itself. A group that has not joined, such as one of TriggerMesh's, has a gap without end.
So leaving, or losing the reader altogether, can repeat events but never skip one.

A replica acknowledges an entry in the reader only after it has listed the members, and has left the entry
waiting for each member that it does not run. Hence joining takes two labels in the reader's group: the
request `joins/NONCE/GROUP`, and then the confirmation `joined/NONCE/ID/GROUP`, with the id that the reader
has reached by then. That counts only beside its request, so a join that is interrupted or undone is void.
"""

import re
import secrets
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from gateway.stores.errors import NotPermitted, StoreFull
from gateway.stores.redis.client import GroupExists, StreamOrGroupGone, translated
from gateway.stores.redis.entries import EntryId, id_text, parse_id
from gateway.stores.redis.stream import Stream
from gateway.stores.redis.survey import GroupState, Survey

READER_PREFIX = "gateway-reader:"
_LABEL = re.compile(rb"(?:joins/(\w+)|joined/(\w+)/(\d{1,20}-\d{1,20}))/(.+)", re.DOTALL)


@dataclass
class Member:
    """A group that has joined the reader, or has begun to."""

    requests: list[bytes] = field(default_factory=list)
    """While it has one, every entry has to be left for it."""
    confirmations: list[bytes] = field(default_factory=list)
    joined_at: list[EntryId] = field(default_factory=list)
    """Replicas may have joined it at once. The reader serves it after the lowest, and its gap ends at the
    highest."""


def _members_among(consumers: Iterable[bytes]) -> dict[str, Member]:
    """Read the labels among the reader's consumers."""
    members: dict[str, Member] = defaultdict(Member)
    labels = [found for name in consumers if (found := _LABEL.fullmatch(name))]
    begun = {(label[1], label[4]) for label in labels if label[1]}
    for label in labels:
        member = members[label[4].decode(errors="surrogateescape")]
        (member.requests if label[1] else member.confirmations).append(label[0])
        if (label[2], label[4]) in begun:
            member.joined_at.append(parse_id(label[3]))
    return dict(members)


class Membership:
    """Joins groups to the reader, takes them out, and moves them along. Call it inside `translated`."""

    def __init__(self, stream: Stream, prefix: str) -> None:
        self.reader = READER_PREFIX + prefix
        self._stream = stream
        self._redis = stream.redis
        self._key = stream.key
        self._checkpoint: tuple[EntryId, int | None] | None = None
        self._listed: tuple[list[bytes], dict[str, Member]] = [], {}

    async def members(self) -> dict[str, Member]:
        try:
            with translated():
                consumers = await self._redis.xinfo_consumers(self._key, self.reader)
        except StreamOrGroupGone:
            return {}
        return self._parsed([each["name"] for each in consumers])

    def members_in(self, survey: Survey) -> dict[str, Member]:
        reader = survey.groups.get(self.reader)
        return self._parsed(list(reader.consumers)) if reader else {}

    def served_in(self, survey: Survey) -> dict[str, EntryId]:
        """Return, for each group that has joined the reader, the id after which the reader serves it."""
        return {
            name: max(min(member.joined_at), survey.groups[name].last_read)
            for name, member in self.members_in(survey).items()
            if member.joined_at and name in survey.groups
        }

    async def create_reader(self, survey: Survey) -> None:
        """Make the reader, if Redis allows that. Replace one that is behind and that no group needs.

        The stream is trimmed without regard to such a reader, which would take that for a loss.
        """
        if reader := survey.groups.get(self.reader):
            groups = [survey.groups[name] for name in self.members_in(survey).keys() & survey.groups.keys()]
            is_behind = reader.last_read < survey.last_id or reader.pending
            if not is_behind or any(group.last_read <= reader.last_read for group in groups):
                return
        with suppress(GroupExists, StoreFull, NotPermitted), translated():
            if reader:
                await self._redis.xgroup_destroy(self._key, self.reader)
            await self._redis.xgroup_create(self._key, self.reader, "$")

    async def join(self, groups: Iterable[GroupState]) -> None:
        nonce = secrets.token_hex(4).encode()
        if not (names := {group.raw_name: group.last_read for group in groups}):
            return
        label = partial(self._stream.add_labels, self.reader.encode())
        await label(b"joins/%s/%s" % (nonce, name) for name in names)
        listed = await self._redis.xinfo_groups(self._key)
        for reader in (each for each in listed if each["name"] == self.reader.encode()):
            reached = parse_id(reader["last-delivered-id"])
            await label(
                b"joined/%s/%s/%s" % (nonce, id_text(max(reached, last_read)), name)
                for name, last_read in names.items()
            )

    async def leave(self, members: Iterable[Member]) -> None:
        pipeline = self._redis.pipeline(transaction=False)
        for member in members:
            for label in (*member.requests, *member.confirmations):
                pipeline.xgroup_delconsumer(self._key, self.reader, label)
        with suppress(NotPermitted, StreamOrGroupGone), translated():
            await pipeline.execute()

    async def move_along(self, survey: Survey, *, is_final: bool = False) -> None:
        """Move each member that has no gap to where the reader has finished, here and in the survey.

        Redis can tell a group's lag only with the count of the entries before it. So unless this `is_final`,
        a busy reader's groups go to where it stood at an earlier survey, which gave that count.
        """
        if (reader := survey.groups.get(self.reader)) is None:
            return
        place: tuple[EntryId, int | None] = reader.last_read, reader.entries_read
        if reader.first_pending and reader.first_pending <= reader.last_read:
            checkpoint = self._checkpoint = self._checkpoint or place
            if is_final:
                place = reader.first_pending - 1, None
            elif checkpoint[0] < reader.first_pending:
                place, self._checkpoint = checkpoint, place
            else:
                return
        behind = [
            group
            for name, member in self.members_in(survey).items()
            if (group := survey.groups.get(name))
            and member.joined_at
            and max(member.joined_at) <= group.last_read < place[0]
        ]
        await self.move(behind, *place)

    async def move(self, groups: Iterable[GroupState], to: EntryId, entries_read: int | None = None) -> None:
        pipeline = self._redis.pipeline(transaction=False)
        for group in (groups := list(groups)):
            pipeline.xgroup_setid(self._key, group.raw_name, id_text(to), entries_read)
        with suppress(NotPermitted), translated():
            await pipeline.execute()
            for group in groups:
                group.last_read = to

    def forget_the_server(self) -> None:
        self._checkpoint = None

    def _parsed(self, consumers: list[bytes]) -> dict[str, Member]:
        if consumers != self._listed[0]:
            self._listed = consumers, _members_among(consumers)
        return self._listed[1]


def gaps_in(survey: Survey, members: Mapping[str, Member], wanted: Iterable[str]) -> dict[str, range]:
    """Return, by group, the ids that a trigger has to read for itself."""
    gaps = {}
    for name in wanted:
        if group := survey.groups.get(name):
            joined_at = members[name].joined_at if name in members else ()
            gaps[name] = range(group.last_read + 1, max(joined_at, default=survey.last_id) + 1)
    return {name: gap for name, gap in gaps.items() if gap}
