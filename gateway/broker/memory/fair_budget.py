"""A capacity that triggers share, so that each is sure of a part of it."""

from collections.abc import Callable

_POOL_FOR_OVERTAKING = 1 / 8


class FairBudget:
    """Half of the capacity is divided equally among the accounts, and the other half is lent.

    An account may borrow freely while under half of the lending pool is out. The rest of the pool is for
    items too large for a share, and goes to the accounts that wait for it, in order of arrival. Smaller
    items may overtake that queue, with up to an eighth of the pool. Their loans never delay the first in it.
    """

    def __init__(self, capacity: int, smallest_share: int) -> None:
        self.share = self.pool = capacity // 2
        self.lent = 0
        self.queue: dict[Account, tuple[int, Callable[[], None]]] = {}
        """The accounts that wait for a large loan, with its size and the callback that says to ask again."""
        self.overtakers: dict[Account, int] = {}
        """The accounts whose present loan passed the queue, with the amount that each asked for."""
        self._smallest_share = smallest_share

    def divide_among(self, accounts: int) -> None:
        self.share = max(self.pool // max(accounts, 1), self._smallest_share)

    def grants(self, account: "Account", amount: int) -> bool:
        """Decide whether an account in the queue gets its loan now."""
        if next(iter(self.queue)) is account:
            lent_in_turn = self.lent - sum(self.overtakers.values())
            return self.lent + amount <= self.pool or lent_in_turn <= self.pool // 2
        if amount > self._room_for_overtaking():
            return False
        self.overtakers[account] = amount
        return True

    def wake_those_whose_turn_it_may_be(self) -> None:
        """Wake the first account in the queue, and as many as could overtake it."""
        room = self._room_for_overtaking()
        for place, (amount, wake) in enumerate(self.queue.values()):
            if place == 0:
                wake()
            elif amount <= room:
                room -= amount
                wake()

    def _room_for_overtaking(self) -> float:
        return min(self.pool - self.lent, self.pool * _POOL_FOR_OVERTAKING - sum(self.overtakers.values()))


class Account:
    """What one trigger has taken from a budget."""

    def __init__(self, budget: FairBudget) -> None:
        self.used = 0
        self._borrowed = 0
        self._budget = budget

    @property
    def room(self) -> int:
        """How much can be taken now, without a place in the queue."""
        budget = self._budget
        return max(budget.share - self.used, 0) + max(budget.pool // 2 - budget.lent, 0)

    def try_to_take(self, amount: int) -> bool:
        if self.used + amount <= self._budget.share:
            self.used += amount
            return True
        if amount > self.room:
            return False
        self.take(amount)
        return True

    def take_or_queue(self, amount: int, wake: Callable[[], None]) -> bool:
        """Take an amount of any size, or queue for it. `wake` is called when asking again may succeed.

        Call `leave_queue` if the amount is no longer wanted, or those behind would wait for ever.
        """
        budget = self._budget
        if not self.try_to_take(amount):
            # An account with a loan does not queue. Its own deliveries will free that much.
            if self._borrowed:
                self.leave_queue()
                return False
            budget.queue[self] = amount, wake
            if not budget.grants(self, amount):
                return False
            self.take(amount)
        self.leave_queue()
        return True

    def leave_queue(self) -> None:
        if self._budget.queue.pop(self, None):
            self._budget.wake_those_whose_turn_it_may_be()

    def take(self, amount: int) -> None:
        """Take an amount whether or not it fits, for something that is already in memory."""
        self.used += amount
        self._settle()

    def give_back(self, amount: int) -> None:
        self.used -= amount
        if self._borrowed:
            self._settle()
            self._budget.wake_those_whose_turn_it_may_be()

    def _settle(self) -> None:
        """Record what the account uses beyond its share as a loan from the pool."""
        borrowed = max(self.used - self._budget.share, 0)
        self._budget.lent += borrowed - self._borrowed
        self._borrowed = borrowed
        if not borrowed:
            self._budget.overtakers.pop(self, None)
