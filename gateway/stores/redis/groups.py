"""Keeps the stream's consumer groups in step with the triggers, on whichever server is the primary."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress

from gateway.plan.model import Start
from gateway.stores.errors import NotPermitted, StoreFull, StoreUnavailable
from gateway.stores.redis.client import GroupExists, StreamOrGroupGone, translated
from gateway.stores.redis.entries import EntryId, id_at, id_text, parse_id, position_of
from gateway.stores.redis.losses import MissedEntries, RollbackWatch
from gateway.stores.redis.membership import Membership, gaps_in
from gateway.stores.redis.queue import RedisQueues
from gateway.stores.redis.reader import RedisReader
from gateway.stores.redis.removals import Removals
from gateway.stores.redis.session import Session
from gateway.stores.redis.stream import Stream
from gateway.stores.redis.survey import Survey, take_survey
from gateway.stores.registration import Registration
from gateway.stores.start_notes import StartNotes
from gateway.stores.store import OnLoss

_PLACEHOLDER = "gateway-placeholder"


class GroupCreator:
    """Creates the stream, and a group for each trigger.

    If Redis refuses one group, only that trigger waits. Its start is kept, so it misses no event.
    """

    def __init__(self, stream: Stream, notes: StartNotes, on_loss: OnLoss) -> None:
        self.problems: dict[str, str] = {}
        """By group, why it does not exist yet."""
        self.starts: dict[str, EntryId] = {}
        """For the same groups, the id after which each will begin."""
        self.created: set[str] = set()
        """The groups that exist, as far as `create_missing` last knew."""
        self._in_use: set[str] = set()
        self._went_with_the_stream: set[str] = set()
        self._redis = stream.redis
        self._key = stream.key
        self._notes = notes
        self._on_loss = on_loss

    def has_created(self, group: str) -> bool:
        return group in self.created

    def forget_the_server(self) -> None:
        """Expect groups to be gone. If events went with them, `RollbackWatch` counts those."""
        self._went_with_the_stream = set(self._in_use)

    async def existing_groups(self) -> set[str]:
        """List the groups. A stream that is missing is made."""
        try:
            with translated():
                found = await self._redis.xinfo_groups(self._key)
            names = {group["name"].decode(errors="surrogateescape") for group in found}
        except StreamOrGroupGone:
            # Makes an empty stream, and leaves alone one that another replica has just made.
            await self._create(_PLACEHOLDER, "$")
            names = {_PLACEHOLDER}
        # Also one that a crash left behind, which would keep the stream from being trimmed.
        if _PLACEHOLDER in names:
            with translated():
                await self._redis.xgroup_destroy(self._key, _PLACEHOLDER)
        return names

    async def create_missing(self, wanted: Mapping[str, Start], existing: set[str]) -> None:
        """Raises StoreError for a fault that is not one group's."""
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

    async def _create(self, group: str, after: str) -> None:
        with suppress(GroupExists), translated():
            await self._redis.xgroup_create(self._key, group, after, mkstream=True)

    async def _id_before(self, start: Start) -> EntryId:
        """Return the id after which a new group begins."""
        if start.time is None and start.after_id:
            return parse_id(start.after_id)
        with translated():
            last = parse_id((await self._redis.xinfo_stream(self._key))["last-generated-id"])
        if start.time is None:
            return last
        # The time is from another clock. In Redis's future, it would skip events that are yet to come.
        return min(last, max(id_at(start.time) - 2, 0))


class TriggerGroups:
    """Registers the triggers, and acts on each survey of their groups.

    Registering creates the groups, takes removed ones out of the reader, and joins new ones to it. It comes
    before the next append or read whenever the triggers or the server have changed.
    """

    def __init__(
        self,
        session: Session,
        creator: GroupCreator,
        membership: Membership,
        reader: RedisReader,
        queues: RedisQueues,
        removals: Removals,
        rollbacks: RollbackWatch,
        on_loss: OnLoss,
    ) -> None:
        self._session = session
        self._creator = creator
        self._membership = membership
        self._reader = reader
        self._queues = queues
        self._removals = removals
        self._rollbacks = rollbacks
        self._missed = MissedEntries(session.stream, on_loss)
        self._registration = Registration(self._register)
        self._registered_epoch: int | None = None

    @property
    def wanted(self) -> Mapping[str, Start]:
        """The configured triggers' groups, each with where it begins if it is new."""
        return self._registration.wanted

    @property
    def were_ever_registered(self) -> bool:
        return self._registered_epoch is not None

    def configure(self, wanted: Mapping[str, Start]) -> None:
        # Here, since the store may be closed before it has registered again.
        for group in self.wanted.keys() - wanted.keys():
            self._removals.begin(group, self._session.last_id)
        if wanted != self.wanted:
            self._registration.wanted = wanted
        self._removals.restore(wanted)

    def register_again(self) -> None:
        self._registration.done = None

    async def ensure(self) -> None:
        """Register the triggers if they have changed, or if `register_again` was called."""
        await self._registration.ensure()

    async def ensure_for_this_epoch(self) -> None:
        """Like `ensure`, and also if the server has changed."""
        await self.ensure()
        while self._registered_epoch != self._session.epoch:
            self.register_again()
            await self.ensure()

    @asynccontextmanager
    async def registered(self, *, checks_replicas: bool = False) -> AsyncIterator[int]:
        """Give the epoch of a server on which the groups are set up, and run the block on that server."""
        try:
            while True:
                await self.ensure_for_this_epoch()
                async with self._session.one_server(checks_replicas=checks_replicas) as epoch:
                    if epoch == self._registered_epoch:
                        yield epoch
                        return
        except StreamOrGroupGone:
            self.register_again()
            raise

    async def save(self, epoch: int) -> None:
        """Write the triggers' rows, and only then acknowledge entries in the reader. Hold `writing`."""
        async with self._reader.acknowledging() as passed:
            await self._queues.save(self._queues.by_group.values(), passed, epoch)

    async def refresh(self, epoch: int, *, is_final: bool = False) -> Survey:
        """Take a survey, act on it, and return it. Hold `writing`, and `save` first."""
        survey = await self._survey()
        await self._act_on(survey, epoch, is_final=is_final)
        return survey

    async def close(self) -> None:
        await self._registration.close()

    async def _register(self, wanted: Mapping[str, Start]) -> None:
        async with self._session.one_server(checks_replicas=True):
            await self._rollbacks.check()
        async with self._session.one_server(checks_replicas=True) as epoch, self._session.writing:
            existing = await self._create(wanted)
            if await self._are_read_counts_stale(epoch):
                await self._missed.reset_counts([self._membership.reader, *wanted])
            await self.save(epoch)
            self._queues.keep_only({*existing, *self.wanted})
            survey = await self._survey()
            await self._take_out_removed(wanted, survey)
            survey = await self._join_new(wanted, survey)
            served = self._membership.served_in(survey)
            self._reader.serve({name: after for name, after in served.items() if name in wanted})
            # Before any read, which would hide that entries were trimmed unread.
            await self._act_on(survey, epoch)
            self._registered_epoch = epoch

    async def _create(self, wanted: Mapping[str, Start]) -> set[str]:
        """Create the missing groups, and return those that were there before."""
        members = await self._membership.members()
        existing = await self._creator.existing_groups()
        # The labels of a group that is gone must not count for one that is made in its place.
        await self._membership.leave(members[name] for name in members.keys() - existing)
        await self._creator.create_missing(wanted, existing)
        return existing

    async def _are_read_counts_stale(self, epoch: int) -> bool:
        """Whether Redis has restarted or failed over, while this instance ran or before it started."""
        if self.were_ever_registered:
            return self._registered_epoch != epoch
        return self._missed.has_fallen_behind(await self._survey(), self._membership.reader)

    async def _take_out_removed(self, wanted: Mapping[str, Start], survey: Survey) -> None:
        """Take the groups of the triggers that this instance has stopped running out of the reader."""
        members = self._membership.members_in(survey)
        # At the start, any other member was most likely removed while no gateway ran.
        ran = self._reader.served if self.were_ever_registered else members
        if removed := (members.keys() & ran.keys()) - wanted.keys():
            for name in removed:
                # A member's backlog has all that came while it was one, also after `configure`.
                self._removals.begin(name, survey.last_id)
            await self._membership.move_along(survey, is_final=True)
            await self._membership.leave(members[name] for name in removed)

    async def _join_new(self, wanted: Mapping[str, Start], survey: Survey) -> Survey:
        """Join the wanted groups to the reader, and return a survey that shows it."""
        membership = self._membership
        if wanted:
            await membership.create_reader(survey)
            survey = await self._survey()
        unjoined = (wanted.keys() & self._creator.created) - membership.served_in(survey).keys()
        if not unjoined or membership.reader not in survey.groups:
            return survey
        await membership.join(survey.groups[name] for name in unjoined & survey.groups.keys())
        return await self._survey()

    async def _survey(self) -> Survey:
        before = self._rollbacks.moment()
        survey = await take_survey(self._session.stream, self._membership.reader, dict(self._creator.starts))
        if self._rollbacks.compare(survey.end, before):
            raise StoreUnavailable("Redis: the stream has gone back to an earlier state")
        self._session.note_id(survey.last_id)
        return survey

    async def _act_on(self, survey: Survey, epoch: int, *, is_final: bool = False) -> None:
        """Stamp removed triggers, tell of work that others have left, and move the groups along."""
        await self._removals.stamp(survey, self.wanted)
        reader, queues = self._membership.reader, self._queues.by_group
        wanted = self.wanted.keys() & self._creator.created & survey.groups.keys()
        survey.gaps = gaps_in(survey, self._membership.members_in(survey), self.wanted)
        # If a connection was lost meanwhile, the next survey first finds out whether the server is new.
        if self._session.durability.is_current:
            self._missed.report(survey, {reader, *survey.gaps} if wanted else ())
        gaps = {name: gap for name, gap in survey.gaps.items() if name in wanted}
        for name in self._reader.surveyed(survey.groups.get(reader), gaps) & queues.keys():
            queues[name].on_waiting(position_of(gaps[name].start, 0))
        for name in wanted & queues.keys():
            await queues[name].surveyed(survey.groups[name], epoch)
        await self._membership.move_along(survey, is_final=is_final)
