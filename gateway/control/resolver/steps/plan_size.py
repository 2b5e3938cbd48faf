"""Shares out the room in a Plan, which in a cluster has to fit in a Secret.

Sizes are bytes of JSON, before it is compressed.
"""

from collections import Counter
from collections.abc import Iterable

from gateway.control.resolver.settings import PlanSize
from gateway.control.resolver.status import Unresolved


class PlanBudget:
    """Guarantees each namespace an equal share of one Plan.

    What a small namespace does not need goes to the larger ones. A tenth of each share is held back for
    `take_reserve`.
    """

    def __init__(self, limits: PlanSize, wanted: Iterable[tuple[str, int]]) -> None:
        """Work out the share. `wanted` has the namespace and the size of every resource."""
        self._limits = limits
        self._used: Counter[str] = Counter()
        demand: Counter[str] = Counter()
        for namespace, size in wanted:
            demand[namespace] += min(size, limits.resource)
        self._share = limits.namespace
        left = limits.total
        for remaining, size in zip(range(len(demand), 0, -1), sorted(demand.values()), strict=True):
            # The tenth that is held back counts as demand.
            needed = min(-(-size * 10 // 9), limits.namespace)
            if needed * remaining > left:
                self._share = left // remaining
                break
            left -= needed

    def take(self, namespace: str, size: int) -> None:
        """Take room for one resource, or raise Unresolved."""
        if size > self._limits.resource:
            message = (
                f"This resource needs {size} bytes of the Plan, and the limit is {self._limits.resource}. "
                "Split it, or shorten its certificates, its data or the expressions on its way."
            )
            raise Unresolved("TooLarge", message)
        if (self._used[namespace] + size) * 10 > self._share * 9:
            message = "This namespace has used its share of the Plan. Delete some of its resources."
            raise Unresolved("NamespaceShareUsed", message)
        self._used[namespace] += size

    def take_reserve(self, namespace: str, size: int) -> bool:
        """Take room for what a closed resource leaves in the Plan. Return False if that does not fit."""
        if self._used[namespace] + size > self._share:
            return False
        self._used[namespace] += size
        return True

    def take_spare(self, namespace: str, taken: int, wanted: int) -> bool:
        """Let a resource grow from `taken` bytes to `wanted`. Return False if that does not fit.

        Call this last. The shares were worked out without this growth, so it is checked against the total.
        """
        growth = wanted - taken
        if wanted > self._limits.resource or self._used.total() + growth > self._limits.total:
            return False
        return self.take_reserve(namespace, growth)
