"""Shares a limited capacity, such as bytes of memory or places in a queue, so that no owner starves another.

Each owner has an `Account` with a `Budget`. An account gets room in the first of these ways that works:

1. From its share. Half of the capacity is divided equally, and a share is always there for its owner.
2. As a loan from the pool, which is the other half. Three quarters of it are lent to any account that has
   borrowed less than is left of those. So each stalled owner leaves the others as much as it has taken.
3. As a loan from the whole pool, for one large item, if the account's other items fit in its share.
4. By overdrawing, which one account at a time may do, for that one item, in order of arrival. So any item
   gets its turn, and half-done items never wait for each other in a circle.

All accounts together therefore hold at most the capacity and one item, unless a `smallest_share` makes the
shares add up to more than their half.
"""

import asyncio
from collections.abc import Callable, Hashable
from typing import Self

from msgspec import Struct

Wake = Callable[[], None]
"""Tells a waiter that asking again may succeed."""


class Budget:
    """A capacity, and the loans that accounts have from it."""

    def __init__(self, capacity: int, smallest_share: int = 1) -> None:
        self.share = self.pool = capacity // 2
        self.used = 0
        self.lent = 0
        """How much of the pool is out. An overdraft is not part of it, so it holds up no other loan."""
        self.overdrawn: Account | None = None
        self.queue: dict[Account, tuple[int, Wake]] = {}
        """The accounts that wait for a loan, in order of arrival, with the size of each loan."""
        self._smallest_share = smallest_share
        self._named: dict[Hashable, Account] = {}

    def account_of(self, owner: Hashable) -> "Account":
        """Return the account of an owner that does not keep one itself."""
        account = self._named.get(owner)
        if account is None:
            account = self._named[owner] = Account(self)
        return account

    def divide_among(self, owners: int) -> None:
        self.share = max(self.pool // max(owners, 1), self._smallest_share)
        # This is when owners go, so their accounts are dropped here.
        self._named = {owner: account for owner, account in self._named.items() if account.used}

    def wake_waiters(self) -> None:
        """Wake as many accounts as the pool has room for, and the one that may overdraw."""
        room = self.pool - self.lent
        for place, (loan, wake) in enumerate(self.queue.values()):
            if loan <= room:
                room -= loan
                wake()
            elif place == 0 and not self.overdrawn:
                wake()


class Account:
    """What one owner holds of a budget. Use either its own `take` methods, or claims."""

    def __init__(self, budget: Budget) -> None:
        self.used = 0
        self.large_claim: Claim | None = None
        """The one claim that may borrow from the whole pool, or overdraw."""
        self.waiting_claims: dict[Claim, Wake] = {}
        self._borrowed = 0
        self._budget = budget

    @property
    def room(self) -> int:
        """How much `try_to_take` would give now."""
        budget = self._budget
        if budget.overdrawn is self:
            return 0
        left = budget.pool * 3 // 4 - budget.lent
        return max(budget.share - self.used, 0) + max(left - self._borrowed, 0) // 2

    @property
    def is_over_its_share(self) -> bool:
        return self.used > self._budget.share

    def may_have_a_large_item(self, claim: "Claim") -> bool:
        if self.large_claim:
            return self.large_claim is claim
        # Claims that wait do not count, or they could all wait for each other.
        halted = sum(each.size for each in {claim, *self.waiting_claims})
        return self.used - halted <= self._budget.share

    def try_to_take(self, amount: int) -> bool:
        """Take an amount in one of the first two ways."""
        if self.used + amount <= self._budget.share:
            self.used += amount
            self._budget.used += amount
            return True
        if amount > self.room:
            return False
        self.take(amount)
        return True

    def take_or_queue(self, amount: int, wake: Wake) -> bool:
        """Take room for one item of any size, or queue for it. Call `leave_queue` to give up."""
        if self.is_over_its_share:
            # It has had its large item, and giving that back will make the room.
            self.leave_queue()
            return self.try_to_take(amount)
        return self.take_for_a_large_item(amount, wake)

    def take_for_a_large_item(self, amount: int, wake: Wake | None) -> bool:
        """Take an amount in any of the four ways. If none works and there is a `wake`, join the queue."""
        budget = self._budget
        loan = amount - max(budget.share - self.used, 0)
        if loan > max(budget.pool - budget.lent, 0):
            if not budget.overdrawn and next(iter(budget.queue), self) is self:
                budget.overdrawn = self
            elif budget.overdrawn is not self:
                if wake:
                    budget.queue[self] = loan, wake
                return False
        self.take(amount)
        self.leave_queue()
        return True

    def leave_queue(self) -> None:
        if self._budget.queue.pop(self, None):
            self._budget.wake_waiters()

    def take(self, amount: int) -> None:
        """Take an amount whether or not it fits, for something that is already in memory."""
        self.used += amount
        self._budget.used += amount
        self._settle()

    def give_back(self, amount: int) -> None:
        self.used -= amount
        self._budget.used -= amount
        if self._borrowed or self._budget.overdrawn is self:
            self._settle()
            self._budget.wake_waiters()

    def _settle(self) -> None:
        """Record what the account holds beyond its share as a loan, unless it is an overdraft."""
        budget = self._budget
        excess = max(self.used - budget.share, 0)
        if budget.overdrawn is self:
            if excess > self._borrowed:
                return
            budget.overdrawn = None
        budget.lent += excess - self._borrowed
        self._borrowed = excess


class Claim(Struct, eq=False):
    """The room of one item whose size shows only as it grows, such as a body. A `with` block releases it."""

    account: Account
    size: int = 0

    def try_to_grow(self, size: int, wake: Wake | None = None) -> bool:
        account = self.account
        if not account.try_to_take(size):
            if not account.may_have_a_large_item(self):
                return False
            is_taken = account.take_for_a_large_item(size, wake)
            if is_taken or wake:
                account.large_claim = self
            if not is_taken:
                return False
        self.size += size
        return True

    async def grow(self, size: int) -> None:
        """Wait until the claim has grown by this much."""
        account, woken = self.account, asyncio.Event()
        account.waiting_claims[self] = woken.set
        try:
            while not self.try_to_grow(size, woken.set):
                woken.clear()
                await woken.wait()
        finally:
            del account.waiting_claims[self]
            if account.large_claim is self:
                account.leave_queue()

    def release(self) -> None:
        account = self.account
        if self.size or account.large_claim is self:
            account.give_back(self.size)
            self.size = 0
            if account.large_claim is self:
                account.large_claim = None
                account.leave_queue()
            if account.waiting_claims:
                for wake in account.waiting_claims.values():
                    wake()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.release()
