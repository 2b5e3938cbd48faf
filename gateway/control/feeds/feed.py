"""What a feed yields to an instance."""

from collections.abc import AsyncGenerator
from dataclasses import dataclass

from gateway.plan.model import Plan


@dataclass(frozen=True)
class Stale:
    """Some or all of the latest configuration cannot be used, so an earlier version of it stays in force."""

    problems: tuple[str, ...]
    plan: Plan | None = None
    """A Plan with every change that can be used. With None, the whole last Plan stays."""


Feed = AsyncGenerator[Plan | Stale, None]
