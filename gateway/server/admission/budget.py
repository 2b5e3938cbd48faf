"""Shares a limited capacity, such as bytes of memory or places in a queue, among several owners."""

from collections import defaultdict


class Budget:
    """Counts what each owner has taken. If there are several owners, none gets more than a quarter.

    `smallest_share` raises that quarter, so that the largest single item still fits.
    """

    def __init__(self, capacity: int, smallest_share: int = 1) -> None:
        self.used = 0
        self.share = capacity
        self.capacity = capacity
        self._smallest_share = smallest_share
        self._used_by: defaultdict[str, int] = defaultdict(int)

    def divide_among(self, owners: int) -> None:
        self.share = max(self.capacity // 4, self._smallest_share) if owners > 1 else self.capacity
        # An owner stays in the table between its requests, so this is where those that have gone are dropped.
        self._used_by = defaultdict(int, {owner: used for owner, used in self._used_by.items() if used})

    def room_for(self, owner: str) -> int:
        return min(self.share - self._used_by.get(owner, 0), self.capacity - self.used)

    def take(self, owner: str, amount: int, share: int | None = None) -> bool:
        """Charge the amount to the owner, or return False if it does not fit.

        If `share` is given, the owner may hold that much in all, in place of its usual share.
        """
        used_by_owner = self._used_by[owner] + amount
        if used_by_owner > (share or self.share) or self.used + amount > self.capacity:
            return False
        self._used_by[owner] = used_by_owner
        self.used += amount
        return True

    def move(self, owner: str, new_owner: str, amount: int) -> bool:
        """Charge an amount to another owner instead, or return False if it does not fit in its share."""
        if self._used_by.get(new_owner, 0) + amount > self.share:
            return False
        self.give_back(owner, amount)
        return self.take(new_owner, amount)

    def give_back(self, owner: str, amount: int) -> None:
        self.used -= amount
        self._used_by[owner] -= amount
