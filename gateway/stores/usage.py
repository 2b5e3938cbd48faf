"""What a store reports about the events in it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

KEEP_REMOVED_SECONDS = 7 * 24 * 3600
"""How long a removed trigger's backlog is kept."""


@dataclass(frozen=True, slots=True)
class Amount:
    events: int = 0
    size: int = 0

    def __add__(self, other: "Amount") -> "Amount":
        return Amount(self.events + other.events, self.size + other.size)

    def __sub__(self, other: "Amount") -> "Amount":
        return Amount(self.events - other.events, self.size - other.size)

    def times(self, factor: float) -> "Amount":
        return Amount(math.ceil(self.events * factor), math.ceil(self.size * factor))

    @property
    def is_positive(self) -> bool:
        return self.events > 0 and self.size > 0


@dataclass(frozen=True, slots=True)
class Backlog:
    """One trigger's unfinished events."""

    events: int = 0
    """Also counts the events that its filter has yet to see."""
    oldest: float | None = None
    """When the oldest of them was stored, by the wall clock."""
    held: Amount = Amount()
    """The part that it has matched."""


@dataclass(frozen=True, slots=True)
class RemovedTrigger:
    trigger: str
    """Its name, which may lack the namespace."""
    removed_at: float
    backlog: Backlog


@dataclass(frozen=True, kw_only=True)
class Usage:
    total: Amount
    """All unfinished and parked events, which is what the cap counts."""
    unread: Amount
    """The part of the total that has not been through every filter. SQLite leaves out triggers' gaps."""
    backlogs: Mapping[str, Backlog]
    """Of the configured triggers, by group."""
    removed: Mapping[str, RemovedTrigger]
    """By group."""
    parked: Mapping[str, Amount]
    """By the trigger's name, which may lack the namespace."""
    read_problems: Mapping[str, str] = field(default_factory=dict)
    """By group, why a trigger cannot read although the store works, and the fix."""
    warnings: Sequence[str] = ()
    """What the operator should change about a store that works. Each is a few whole sentences."""
    near_retention: Sequence[str] = ()
    """The triggers, by name, whose oldest unfinished or parked events the store's server will soon remove."""
    backlogs_stay_unread: bool = False
    """Whether a trigger reads only as fast as it delivers. Elsewhere the unread part shrinks by itself."""
    displaced: Sequence[str] = ()
    """The removed triggers that just lost their place in the log, because the cap needed the room."""
    pinned_by: Sequence[str] = ()
    """Other programs' groups that keep a crowded log from being trimmed."""
    has_other_users: bool = False
    """Whether something else runs a trigger that this store took for removed."""
    is_complete: bool = True
    """False while a removed trigger may have a backlog that `removed` lacks."""
    memory_to_measure: int = 0
    """The bytes that the next measurement may read, where it cannot avoid reading large records."""
