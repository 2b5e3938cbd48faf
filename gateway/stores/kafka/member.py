"""One trigger's consumer in its Kafka group, from joining to leaving.

An offset is committed only up to the first unfinished event.
"""

import re
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from time import monotonic
from typing import Any

from confluent_kafka import OFFSET_BEGINNING, OFFSET_STORED, KafkaError, KafkaException

from gateway.stores.kafka.config import KafkaConfig
from gateway.stores.kafka.consumer import POLLS_PER_TURN, UNREADABLE_DATA, KafkaConsumer
from gateway.stores.kafka.errors import DENIED
from gateway.stores.kafka.group import Assignment, Group, LostPlace, Partition, Place
from gateway.stores.kafka.position import Position
from gateway.stores.kafka.records import from_kafka, stored_at
from gateway.stores.store import UNTRIED, Entry

_ASK_FOR_OFFSETS_SECONDS = 1
_LONGEST_JOIN_SECONDS = 25
# The client has one code for these and for a group with no offset, so only its words tell them apart. It also
# says "truncation detected", with no place, if it merely finds no leader epoch, as in an empty partition.
_OUT_OF_RANGE = re.compile("out of range|truncation detected at", re.IGNORECASE)


class GroupMember:
    """Puts what it fetches into `fetched`, and keeps the group's `assignment` up to date.

    Its methods raise the client's errors. The client does not recover from those that reach `fetch`, or only
    slowly, so the caller then replaces the member.
    """

    _consumer: KafkaConsumer

    def __init__(
        self,
        group: Group,
        fetched: deque[Entry],
        positions: Iterator[int],
        on_rebalance: Callable[[], None],
    ) -> None:
        self._unjoined_since: float | None = monotonic()
        self._knows_other_positions = False
        self._offered: list[int] | None = None
        """The partitions that a rebalance has given it, until it has read their commits."""
        self._group = group
        self._fetched = fetched
        self._positions = positions
        self._on_rebalance = on_rebalance
        self._is_leaving = False

    @property
    def needs_replacing(self) -> bool:
        if self._unjoined_since is None:
            return self._group.must_rewind
        # After Kafka has frozen, the client can stop trying to join, and tells of no error.
        return monotonic() - self._unjoined_since > _LONGEST_JOIN_SECONDS

    @property
    def is_idle(self) -> bool:
        """Whether it has learned where the group stands in every partition, and has no unfinished event."""
        assignment = self._group.assignment
        return self._knows_other_positions and all(
            each.read_up_to is not None and not each.unfinished for each in assignment.values()
        )

    async def open(self, config: KafkaConfig, read_ahead: int) -> None:
        """Ask to join the group. Raises StoreError."""
        self._consumer = await KafkaConsumer.open(
            config, config.topic, self._group.name, read_ahead, self._on_commit
        )
        self._consumer.client.subscribe(
            [config.topic], on_assign=self._on_assign, on_revoke=self._on_revoke, on_lost=self._on_lost
        )

    async def leave(self) -> None:
        """Commit, give up every partition and close the consumer. Unfinished events will be read again."""
        last_commit = self._group.assignment.uncommitted
        self._give_up_partitions()
        # From here on the client calls back from the thread that closes it.
        self._is_leaving = True
        await self._consumer.close(last_commit)

    def fetch(self, room: int) -> None:
        """Take records from the client, until they fill `room` bytes. This also keeps it in the group."""
        for _ in range(POLLS_PER_TURN):
            if room <= 0 or (message := self._consumer.client.poll(0)) is None:
                return
            partition = self._group.assignment.get(message.partition())
            if message.error():
                self._on_error(message, partition)
            elif partition:
                room -= self._on_record(message, partition)

    def pause_only(self, should_pause: Callable[[Partition], bool]) -> None:
        """Fetch nothing from these partitions, and resume all others."""
        client = self._consumer.client
        for partition in self._group.assignment.values():
            if (is_paused := should_pause(partition)) != partition.is_paused:
                with suppress(KafkaException):
                    (client.pause if is_paused else client.resume)([self._consumer.at(partition.number)])
                    partition.is_paused = is_paused
                    if not is_paused and partition.read_up_to is not None:
                        # Without this, a client that has nothing else to fetch sleeps for up to a second.
                        client.seek(self._consumer.at(partition.number, partition.read_up_to))

    def commit(self) -> None:
        assignment = self._group.assignment
        if moved := assignment.uncommitted:
            with suppress(KafkaException):
                self._consumer.commit(moved)
                for number, position in moved.items():
                    assignment[number].committed = position

    async def start_new_partitions(self) -> None:
        """Begin to fetch after a rebalance, once it is known which filters count in each partition."""
        group, offered = self._group, self._offered
        if offered is None or group.edits.needs_ends:
            return
        try:
            committed = await self._consumer.committed(offered, _ASK_FOR_OFFSETS_SECONDS) if offered else {}
        except KafkaException as exception:
            if exception.args[0].code() in DENIED:
                raise
            return
        if group.edits.needs_ends:  # It was edited again meanwhile.
            return
        group.learn({} if group.must_rewind else committed)
        first_offset = OFFSET_BEGINNING if group.must_rewind else OFFSET_STORED
        group.assignment = Assignment()
        for each in offered:
            filters = group.filters_after(each, group.stored.get(each, Position.at(0)))
            group.assignment[each] = Partition(each, filters, first_offset)
        group.must_rewind = False
        self._offered = self._unjoined_since = None
        self._fetch_from_the_assignment()
        if not offered:
            group.problem = None

    def rewind(self) -> None:
        """Fetch again from the partitions that went back. Those of other replicas are left to them."""
        group = self._group
        if not group.rewind_to or self._unjoined_since is not None:
            return
        positions = group.positions
        for number in group.rewind_to.keys() & group.assignment.keys():
            before = group.assignment[number]
            group.assignment[number] = partition = Partition(number, before.filters, OFFSET_BEGINNING)
            is_at_the_beginning = before.read_up_to is None and before.first_offset == OFFSET_BEGINNING
            if number in positions and not is_at_the_beginning:
                partition.pass_to(positions[number].offset)
        group.rewind_to = {}
        self._on_rebalance()
        self._fetch_from_the_assignment()

    async def learn_the_other_positions(self) -> None:
        """Ask Kafka how far other replicas have got in their partitions."""
        group = self._group
        if self._unjoined_since is not None:
            # The coordinator would respond only after the join, and the wait would hold the join up.
            group.unanswered()
            return
        others = [each for each in group.partitions if each not in group.assignment]
        try:
            group.learn(await self._consumer.committed(others, _ASK_FOR_OFFSETS_SECONDS) if others else {})
            self._knows_other_positions = True
        except KafkaException:
            group.unanswered()

    def _on_record(self, message: Any, partition: Partition) -> int:
        """Return the size of the record."""
        offset = message.offset()
        self._group.problem = partition.problem = None
        if offset < (partition.read_up_to or 0):
            return 0
        is_before_an_edit = offset < partition.filters.edited_at
        skippable = self._group.watch.skippable.get(partition.number, range(0))
        if offset in skippable and not is_before_an_edit:
            partition.pass_to(skippable.stop)
            self._consumer.client.seek(self._consumer.at(partition.number, skippable.stop))
            return 0
        record = from_kafka(message)
        entry = Entry(
            next(self._positions),
            record,
            stored_at(message),
            group=self._group.name,
            partition=partition.number,
        )
        if is_before_an_edit and partition.earlier_filters.match(offset, record):
            entry.progress = UNTRIED
        partition.fetched[entry.position] = Place(offset, entry.stored_at)
        partition.read_up_to = offset + 1
        self._fetched.append(entry)
        return len(record)

    def _on_error(self, message: Any, partition: Partition | None) -> None:
        error = message.error()
        if error.code() not in (KafkaError._PARTITION_EOF, KafkaError._AUTO_OFFSET_RESET, *UNREADABLE_DATA):
            raise KafkaException(error)
        if partition is None:
            return
        if error.code() == KafkaError._PARTITION_EOF:
            self._group.problem = partition.problem = None
            partition.pass_to(message.offset())
        elif error.code() == KafkaError._AUTO_OFFSET_RESET:
            self._start_over(partition, is_out_of_range=bool(_OUT_OF_RANGE.search(error.str())))
        else:
            partition.problem = (
                f"Kafka: partition {partition.number} cannot be read: {error.str()}. "
                f"Repair it, or move the offset of the group {self._group.name} past that record"
            )

    def _start_over(self, partition: Partition, *, is_out_of_range: bool) -> None:
        """Go on in a partition for which the group has no offset, or one that is out of range."""
        number = partition.number
        stored = self._group.stored.get(number)
        skippable = self._group.watch.skippable.get(number, range(0))
        if is_out_of_range and partition.read_up_to is None and stored and stored.offset in skippable:
            # Retention has passed the offset while the trigger rested, and took nothing that it wants.
            partition.pass_to(skippable.stop)
        elif is_out_of_range:
            if position := partition.position or stored:
                self._group.lost_places.setdefault(number, LostPlace(position, monotonic()))
            self._group.assignment[number] = Partition(number, partition.filters, OFFSET_BEGINNING)
            self._on_rebalance()
        elif stored:
            # The group was deleted, or its offsets expired, while it had no member.
            partition.pass_to(stored.offset)
        else:
            # A partition that was added later has no offset yet, and has lost nothing.
            partition.first_offset = OFFSET_BEGINNING
        self._fetch_from_the_assignment()

    def _fetch_from_the_assignment(self) -> None:
        positions = [
            self._consumer.at(each.number, each.first_offset if each.read_up_to is None else each.read_up_to)
            for each in self._group.assignment.values()
        ]
        self._consumer.client.assign(positions)
        self._consumer.client.resume(positions)
        for partition in self._group.assignment.values():
            partition.is_paused = False

    def _give_up_partitions(self) -> None:
        self._group.stored |= self._group.assignment.positions
        self._group.assignment = Assignment()
        self._unjoined_since = self._unjoined_since or monotonic()
        self._knows_other_positions = False
        self._offered = None
        self._fetched.clear()
        self._on_rebalance()

    def _on_commit(self, error: Any) -> None:
        if not self._is_leaving and error:
            self._consumer.shorten_metadata(error)
            for partition in self._group.assignment.values():
                partition.committed = None

    def _on_assign(self, client: Any, partitions: list[Any]) -> None:
        if not self._is_leaving:
            self._offered = [each.partition for each in partitions]
            client.assign([])

    def _on_revoke(self, _client: Any, _partitions: list[Any]) -> None:
        if not self._is_leaving:
            self.commit()
            self._give_up_partitions()

    def _on_lost(self, _client: Any, _partitions: list[Any]) -> None:
        if not self._is_leaving:
            self._give_up_partitions()
