"""What this instance knows about one trigger's consumer group. It outlasts the edits of the trigger."""

import asyncio
from collections.abc import Mapping, Sequence
from time import monotonic

from gateway.broker.stores.kafka.admin import Offsets
from gateway.broker.stores.kafka.assignment import Assignment
from gateway.broker.stores.kafka.position import Position
from gateway.broker.stores.kafka.watch import Watch
from gateway.broker.stores.usage import Backlog

_SILENCE_WORTH_TELLING_SECONDS = 30


class Group:
    def __init__(self, name: str, watch: Watch) -> None:
        self.name = name
        self.watch = watch
        self.has_offsets = asyncio.Event()
        """Set once Kafka has offsets for the group. The trigger reads only from then on."""
        self.partitions: Sequence[int] = ()
        """All partitions of the topic, whether or not they are assigned to this instance."""
        self.stored: dict[int, Position] = {}
        """The positions that Kafka has, as far as is known. Until it has any, where the trigger begins."""
        self.assignment = Assignment()
        self.is_resting = False
        self.is_out_of_memory = False
        """Whether so many events wait that the trigger fetches no more."""
        self.must_rewind = False
        """Whether the next assignment starts at the topic's beginning, whatever offsets Kafka has."""
        self.problem: str | None = None
        """Why Kafka refuses the group, with the fix."""
        self._unanswered_since: float | None = None

    @property
    def positions(self) -> Mapping[int, Position]:
        return self.stored | self.assignment.positions

    @property
    def may_rest(self) -> bool:
        is_settled = not (self.problem or self.must_rewind or self._unanswered_since)
        return is_settled and self.watch.may_rest(self.positions)

    def backlog(self, starts: Offsets, ends: Offsets) -> Backlog:
        positions = self.positions
        ruled_out = self.watch.skippable, self.watch.ruled_out_lately
        events = 0
        for partition, end in ends.items():
            ranges = [each[partition] for each in ruled_out if partition in each]
            events += positions.get(partition, Position.at(0)).backlog(starts[partition], end, ranges)
        return Backlog(events, self.assignment.oldest)

    def learn(self, stored: Mapping[int, Position]) -> None:
        """Take in Kafka's offsets for the group. One that Kafka has dropped stays as it was last known."""
        self.stored |= stored
        self.answered()

    def topic_was_replaced(self) -> None:
        """Forget every position. A consumer may even have committed one of the old topic's for the new."""
        self.stored = {}
        self.assignment = Assignment()
        self.must_rewind = True

    def answered(self) -> None:
        self._unanswered_since = None

    def unanswered(self) -> None:
        self._unanswered_since = self._unanswered_since or monotonic()

    def why_it_cannot_read(self, kafka_up_since: float, lookout_problem: str | None) -> str | None:
        if (
            problem := self.problem
            or self.assignment.problem
            or (lookout_problem if self.is_resting else None)
        ):
            return f"{problem}."
        if self.is_out_of_memory:
            return (
                "So many of its events wait that it reads no new ones until some finish. "
                "Repair the subscriber, or set retry or a deadLetterSink."
            )
        since = self._unanswered_since
        if since and monotonic() - max(since, kafka_up_since) > _SILENCE_WORTH_TELLING_SECONDS:
            return (
                f"The coordinator of the group {self.name} does not respond. Check Kafka's topic "
                "__consumer_offsets, and whether another member holds up a rebalance."
            )
        return None
