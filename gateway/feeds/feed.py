from collections.abc import AsyncGenerator
from dataclasses import dataclass

from gateway.plan.model import Plan


@dataclass(frozen=True)
class Stale:
    """The latest configuration cannot be had or used, so the last Plan stays."""

    problems: tuple[str, ...]


Feed = AsyncGenerator[Plan | Stale, None]
