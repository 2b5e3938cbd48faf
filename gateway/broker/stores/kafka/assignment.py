"""The partitions that one trigger's consumer has been given, and the unfinished events in each."""

from dataclasses import dataclass, field

from confluent_kafka import OFFSET_STORED

from gateway.broker.stores.kafka.position import Position


@dataclass(eq=False)
class Partition:
    """One assigned partition. A rebalance makes a new object, so a late acknowledgement changes nothing."""

    number: int
    first_offset: int = OFFSET_STORED
    """Where fetching begins, as one of the client's special offsets."""
    unfinished: dict[int, tuple[int, float]] = field(default_factory=dict)
    """By the entry's position, in order, its offset and when it was stored."""
    read_up_to: int | None = None
    committed: Position | None = None
    problem: str | None = None
    """Why the next record cannot be read."""

    @property
    def position(self) -> Position | None:
        if self.read_up_to is None:
            return None
        first, _ = next(iter(self.unfinished.values()), (self.read_up_to, 0))
        return Position(first, self.read_up_to, len(self.unfinished))

    def pass_to(self, offset: int) -> None:
        self.read_up_to = max(self.read_up_to or 0, offset)


class Assignment(dict[int, Partition]):
    """The assigned partitions, by number."""

    @property
    def positions(self) -> dict[int, Position]:
        return {number: position for number, each in self.items() if (position := each.position)}

    @property
    def uncommitted(self) -> dict[int, Position]:
        return {number: each for number, each in self.positions.items() if each != self[number].committed}

    @property
    def oldest(self) -> float | None:
        """When the oldest unfinished event was stored. None if all are finished."""
        firsts = (next(iter(each.unfinished.values()))[1] for each in self.values() if each.unfinished)
        return min(firsts, default=None)

    @property
    def problem(self) -> str | None:
        return next((each.problem for each in self.values() if each.problem), None)
