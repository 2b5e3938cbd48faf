"""What this instance knows about one trigger's consumer group. It outlasts the edits of the trigger."""

import asyncio
from collections.abc import Mapping, Sequence
from time import monotonic

from gateway.broker.stores.kafka.admin import Offsets
from gateway.broker.stores.kafka.assignment import Assignment
from gateway.broker.stores.kafka.position import Position
from gateway.broker.stores.usage import Backlog

_SILENCE_WORTH_TELLING_SECONDS = 30


class Group:
    def __init__(self, name: str) -> None:
        self.name = name
        self.has_offsets = asyncio.Event()
        """Set once Kafka has offsets for the group. The trigger reads only from then on."""
        self.partitions: Sequence[int] = ()
        """All of the topic's."""
        self.stored: dict[int, Position] = {}
        """The positions that Kafka has, as far as is known. Until it has any, where the trigger begins."""
        self.assignment = Assignment()
        self.no_match_up_to: Offsets = {}
        """While the trigger rests, the lookout's own position, which moves on. Otherwise empty."""
        self.problem: str | None = None
        """Why Kafka refuses the group, with the fix."""
        self._unanswered_since: float | None = None

    @property
    def positions(self) -> Mapping[int, Position]:
        return self.stored | self.assignment.positions

    def backlog(self, starts: Offsets, ends: Offsets) -> Backlog:
        positions = self.positions
        events = sum(
            positions.get(each, Position.at(0)).backlog(
                max(starts[each], self.no_match_up_to.get(each, 0)), end
            )
            for each, end in ends.items()
        )
        return Backlog(events, self.assignment.oldest)

    def learn(self, stored: Mapping[int, Position]) -> None:
        """Take in Kafka's response to a request for the group's offsets."""
        self.stored = dict(stored)
        self.answered()

    def answered(self) -> None:
        self._unanswered_since = None

    def unanswered(self) -> None:
        self._unanswered_since = self._unanswered_since or monotonic()

    def why_it_cannot_read(self, kafka_up_since: float, lookout_problem: str | None) -> str | None:
        is_resting = bool(self.no_match_up_to)
        if problem := self.problem or self.assignment.problem or (lookout_problem if is_resting else None):
            return f"{problem}."
        since = self._unanswered_since
        if since and monotonic() - max(since, kafka_up_since) > _SILENCE_WORTH_TELLING_SECONDS:
            return (
                f"The coordinator of the group {self.name} does not respond. Check Kafka's topic "
                "__consumer_offsets, and whether another member holds up a rebalance."
            )
        return None
