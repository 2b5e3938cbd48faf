"""The memory of one subscriber's response."""

from gateway.broker.memory.byte_budget import ByteBudget, Claim


class ReplyRoom:
    """Claims from the trigger's own budget first, so that no one trigger can fill the shared one.

    Most responses are small and never ask, so the claims are made on first use. Call `release` at the end.
    """

    __slots__ = ("_budgets", "_claims", "_granted")

    def __init__(self, own: ByteBudget, shared: ByteBudget) -> None:
        self._budgets = own, shared
        self._claims: list[Claim] = []
        self._granted = 0

    def try_to_grow(self, size: int) -> bool:
        wanted = self._granted + size
        if not all(
            claim.size >= wanted or claim.try_to_grow(wanted - claim.size) for claim in self._to_grow()
        ):
            return False
        self._granted = wanted
        return True

    async def grow(self, size: int) -> None:
        self._granted += size
        for claim in self._to_grow():
            if claim.size < self._granted:
                await claim.grow(self._granted - claim.size)

    def release(self) -> None:
        for claim in self._claims:
            claim.release()

    def _to_grow(self) -> list[Claim]:
        self._claims = self._claims or [budget.claim() for budget in self._budgets]
        shared = self._claims[-1]
        # Every other reply may be waiting for the reply that overdraws the shared budget. So that reply
        # skips the trigger's own budget, where it could wait for them in turn.
        return [shared] if shared.is_overdrawn else self._claims
