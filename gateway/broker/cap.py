"""The rules of a store's cap. Nothing here does I/O.

Under the cap, every event is accepted. At the cap:

- A trigger is backed up if it holds more than a quarter of an equal share of the cap. A producer's event is
  refused only if it matches such a trigger, so the others go on.
- A reply lets another event finish, so it may use four times the cap, unless such a trigger is stuck.
- An expendable trigger refuses nothing. From nine tenths of the cap, what makes it backed up is dropped.
  If the store runs out of room before the cap, what it then holds stands for the cap.
"""

import math
from collections.abc import Collection, Mapping

from gateway.plan.model import Capacity
from gateway.stores.usage import Amount, Usage

_SHARE_BEYOND_THE_CAP = 0.25
CAPS_FOR_REPLIES = 4
ROW_BYTES = 128
"""About what a store takes to note that one trigger has not finished one event."""
# A store counts as full from this fraction of the level at which it refuses events.
_FULL_MARGIN = 0.95
# Short of the cap, so that events rarely have to wait for the room.
_GIVING_WAY_FROM = 0.9


class Cap:
    """Knows how full a store is: its last measurement, plus all that was admitted since that began."""

    def __init__(self) -> None:
        self.capacity = Capacity()
        self.is_full = False
        self.backed_up: set[str] = set()
        """The groups that refuse events while the store is full."""
        self._can_give_way: set[str] = set()
        # The part of the cap that the largest waiting append needs.
        self._wanted = 0.0
        self._has_run_out = False
        self.has_given_way = False
        """Whether an expendable trigger had something to drop when the store last ran out of room."""
        self._total = self._unread = Amount()
        # Admitted since the last measurement began, or not yet stored then.
        self._added_events = self._added_size = 0
        # The part of that which the store has confirmed.
        self._stored_events = self._stored_size = 0
        self._full_from = 1.0

    @property
    def confirmed_since_measurement(self) -> Amount:
        """What a measurement that begins now will include. Pass it to `measured`."""
        return Amount(self._stored_events, self._stored_size)

    def try_to_admit(self, events: int, size: int) -> bool:
        """Count these events if the store stays under its cap. Call `stored` or `withdraw` afterwards."""
        capacity, total = self.capacity, self._total
        if total.size + self._added_size + size > capacity.max_bytes or (
            capacity.max_events and total.events + self._added_events + events > capacity.max_events
        ):
            return False
        self._added_events += events
        self._added_size += size
        return True

    def admit_anyway(self, events: int, size: int) -> None:
        self._added_events += events
        self._added_size += size

    def stored(self, events: int, size: int) -> None:
        """Note that the store has confirmed these admitted events."""
        self._stored_events += events
        self._stored_size += size

    def withdraw(self, events: int, size: int) -> None:
        """Stop counting admitted events, because their append failed or a measurement includes them."""
        self._added_events -= events
        self._added_size -= size

    def measured(
        self, usage: Usage, included: Amount, held: Mapping[str, Amount], expendable: Collection[str]
    ) -> dict[str, Amount]:
        """Take in a measurement, and decide whether the store is full and which triggers are backed up.

        `included` is `confirmed_since_measurement` from when the measurement began. `held` has what each
        configured trigger holds, its parked events included, by group. `expendable` has groups too.
        Return, by group, what expendable triggers have to drop.
        """
        self._total, self._unread = usage.total, usage.unread
        self.withdraw(included.events, included.size)
        self.stored(-included.events, -included.size)
        share = _SHARE_BEYOND_THE_CAP / max(sum(bool(amount.events) for amount in held.values()), 1)
        parts = {group: self.fraction_of_cap(amount.events, amount.size) for group, amount in held.items()}
        self.backed_up = {group for group, part in parts.items() if part > share}.difference(expendable)
        level = self.fraction_of_cap(usage.total.events, usage.total.size)
        room = min(level, 1) if self._has_run_out else 1
        self._can_give_way = {group for group in expendable if parts[group] > share * room}
        excess = level + self._wanted - _GIVING_WAY_FROM * room
        if self._has_run_out:
            self.has_given_way = bool(self._can_give_way)
        self._wanted, self._has_run_out = 0, False
        self.is_full = level > 0 and level >= self._full_from * _FULL_MARGIN
        if not self.is_full:
            self._full_from = 1
        # Each drops all of it, because an event that several hold frees no room until all let it go.
        return {
            group: held[group].times(min(excess, parts[group] - share * room) / parts[group])
            for group in self._can_give_way
            if excess > 0
        }

    def ask_to_give_way(self, events: int, size: int, *, has_run_out: bool = False) -> bool:
        """Have the next measurement make room for these events, if an expendable trigger can give any."""
        self._has_run_out |= has_run_out
        self._wanted = max(self._wanted, self.fraction_of_cap(events, size))
        return bool(self._can_give_way)

    def refused(self) -> None:
        """Count the store as full at its present level, which for a large event is under the cap."""
        self.is_full = True
        self._full_from = min(self.fraction_of_cap(self._total.events, self._total.size), 1)

    def could_ever_fit(self, events: int, size: int, caps: float) -> bool:
        """Whether these events alone stay within this many times the cap."""
        return self.fraction_of_cap(events, size) <= caps

    def fits(self, events: int, size: int, caps: float) -> bool:
        """Whether the store stays within this many times its cap."""
        events += self._total.events + self._added_events
        size += self._total.size + self._added_size
        return self.fraction_of_cap(events, size) <= caps

    def fits_beyond_the_cap(self, events: int, size: int) -> bool:
        """Whether these events may be admitted although the store is full.

        Events that are not yet known to match a trigger may take up to a quarter of the cap.
        """
        unread_events = self._unread.events + self._added_events
        unread_size = self._unread.size + self._added_size
        return (
            not unread_events
            or self.fraction_of_cap(unread_events + events, unread_size + size) <= _SHARE_BEYOND_THE_CAP
        )

    @property
    def is_unread_the_cause(self) -> bool:
        """Whether the events that the filters have yet to see take more than a quarter of the cap."""
        return self.fraction_of_cap(self._unread.events, self._unread.size) > _SHARE_BEYOND_THE_CAP

    def fraction_of_cap(self, events: int, size: int) -> float:
        """Return an amount as a multiple of the cap, by bytes or by count, whichever is larger."""
        return max(size / max(self.capacity.max_bytes, 1), events / (self.capacity.max_events or math.inf))
