"""The rules of a store's cap. Nothing here does I/O.

Under the cap, every event is accepted. At the cap:

- A trigger is backed up if it holds more than a quarter of an equal share of the cap. A producer's event is
  refused only if it matches such a trigger, so the others go on.
- A reply lets another event finish, so it may use four times the cap, unless such a trigger is stuck.
- An expendable trigger refuses nothing. `giving_way` drops its events instead.

A replay waits while the store is over half full, unless its own trigger is far from being backed up.
"""

import math
from collections.abc import Collection, Mapping

from gateway.plan.model import Capacity
from gateway.stores.usage import Amount, Usage

_SHARE_BEYOND_THE_CAP = 0.25
CAPS_FOR_REPLIES = 4
_SHARE_FOR_REPLAYS = 0.5
ROW_BYTES = 128
"""About what a store takes to note that one trigger has not finished one event."""
# A store counts as full from this fraction of the level at which it refuses events.
_FULL_MARGIN = 0.95


class Cap:
    """Knows how full a store is: its last measurement, plus all that was admitted since that began."""

    def __init__(self) -> None:
        self.capacity = Capacity()
        self.is_full = False
        self.backed_up: set[str] = set()
        """The groups that refuse events while the store is full."""
        self.allowance = _SHARE_BEYOND_THE_CAP
        """The fraction of the cap that a trigger may hold before it is backed up."""
        self._total = self._unread = Amount()
        self._held: Mapping[str, Amount] = {}
        # Admitted since the last measurement began, or not yet stored then.
        self._added_events = self._added_size = 0
        # The part of that which the store has confirmed.
        self._stored_events = self._stored_size = 0
        self._full_from = 1.0

    @property
    def level(self) -> float:
        """The fraction of the cap that was in use at the last measurement."""
        return self.fraction_of_cap(self._total.events, self._total.size)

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
    ) -> None:
        """Take in a measurement, and decide whether the store is full and which triggers are backed up.

        `included` is `confirmed_since_measurement` from when the measurement began. `held` has what each
        configured trigger holds, its parked events included, by group. `expendable` has groups too.
        """
        self._total, self._unread = usage.total, usage.unread
        # Where backlogs stay unread, a trigger's events count against every other trigger too.
        self._held = {} if usage.backlogs_stay_unread else held
        self.withdraw(included.events, included.size)
        self.stored(-included.events, -included.size)
        self.allowance = _SHARE_BEYOND_THE_CAP / max(sum(bool(amount.events) for amount in held.values()), 1)
        self.backed_up = {
            group
            for group, amount in held.items()
            if group not in expendable and self.fraction_of_cap(amount.events, amount.size) > self.allowance
        }
        self.is_full = self.level > 0 and self.level >= self._full_from * _FULL_MARGIN
        if not self.is_full:
            self._full_from = 1

    def refused(self) -> None:
        """Count the store as full at its present level, which for a large event is under the cap."""
        self.is_full = True
        self._full_from = min(self.level, 1)

    def room_for_a_replay(self, group: str | None) -> float:
        """Return the fraction of the cap that a replay may add: to one trigger, or with None to all."""
        room = _SHARE_FOR_REPLAYS - self.level
        if held := self._held.get(group or ""):
            # What the filters have yet to see may be the trigger's too.
            held += self._unread
            room = max(
                room, self.allowance * _SHARE_FOR_REPLAYS - self.fraction_of_cap(held.events, held.size)
            )
        return room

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
