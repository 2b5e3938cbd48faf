"""Notices a partition that has gone back below what Kafka acknowledged, as after an unclean election.

Kafka tells where a partition ends in each acknowledgement and each measurement. Those overlap, so a response
is compared only with what was known before its request began.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from gateway.stores.high_water import HighWaterMark
from gateway.stores.store import OnLoss

_MOST_NAMED = 5


@dataclass(eq=False)
class RequestInFlight:
    """One write or measurement that is under way."""

    known_ends: dict[int, int]
    outdated: set[int] = field(default_factory=set)
    """The partitions that went back meanwhile. The response may be from before that."""

    def is_behind(self, ends: Mapping[int, int]) -> bool:
        return any(end < self.known_ends.get(partition, 0) for partition, end in ends.items())


class Acknowledged:
    """How far Kafka has acknowledged each partition. A response that shows less is counted as a loss."""

    def __init__(
        self, topic: str, path: Path, on_loss: OnLoss, on_gone_back: Callable[[Mapping[int, int]], None]
    ) -> None:
        """`on_gone_back` is told the new end of each partition that went back."""
        self._topic = topic
        self._mark = HighWaterMark(path, on_loss)
        self._on_gone_back = on_gone_back
        self._requests: set[RequestInFlight] = set()
        self._ends_under_the_id = dict(self._mark.ends)
        """How much was acknowledged before Kafka last told the topic's id, and is not yet counted as lost."""

    @contextmanager
    def request(self) -> Iterator[RequestInFlight]:
        self._requests.add(request := RequestInFlight(dict(self._mark.ends)))
        try:
            yield request
        finally:
            self._requests.remove(request)

    def stored(self, request: RequestInFlight, partition: int, offset: int) -> None:
        """Note the place that Kafka has given to one record."""
        if offset < request.known_ends.get(partition, 0):
            self._went_back({partition: offset})
        self._mark.acknowledged(partition, 0 if partition in request.outdated else offset + 1, 1)

    def ends_at(self, request: RequestInFlight, ends: Mapping[int, int]) -> None:
        if shorter := {each: end for each, end in ends.items() if end < request.known_ends.get(each, 0)}:
            self._went_back(shorter)
        for partition in ends.keys() - request.outdated:
            self._mark.acknowledged(partition, ends[partition], 0)

    def topic_has_id(self, request: RequestInFlight, topic_id: str | None) -> None:
        """Count what a topic with another id had. Later events may be in the new one, as its ends show."""
        if topic_id and self._mark.is_of_another(topic_id):
            later = {
                each: end - self._ends_under_the_id.get(each, 0) for each, end in self._mark.ends.items()
            }
            self._move_back(later, "the Kafka topic was deleted with its backlog")
        self._ends_under_the_id = dict(request.known_ends)

    async def save(self, unfinished: int, ends: Mapping[int, int]) -> None:
        """Keep the mark for the next start. `unfinished` counts the events before `ends`."""
        later = sum(max(end - ends.get(partition, 0), 0) for partition, end in self._mark.ends.items())
        await self._mark.measured(unfinished + later)

    def _went_back(self, ends: Mapping[int, int]) -> None:
        moves = (
            f"partition {partition} of the topic {self._topic} went back "
            f"from offset {self._mark.ends[partition]} to {end}"
            for partition, end in sorted(ends.items())[:_MOST_NAMED]
        )
        self._move_back(ends, f"{', '.join(moves)}, as after an unclean election or a deletion of the topic")
        self._on_gone_back(ends)

    def _move_back(self, ends: Mapping[int, int], cause: str) -> None:
        self._mark.check({**self._mark.ends, **ends}, cause)
        for request in self._requests:
            request.outdated.update(ends)
        for known in (self._ends_under_the_id, *(request.known_ends for request in self._requests)):
            for partition, end in ends.items():
                known[partition] = min(end, known.get(partition, 0))
