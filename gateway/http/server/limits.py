"""The limits on the size and duration of requests, which the flags of `gateway serve` set."""

from dataclasses import dataclass

from gateway.values.quantities import KIB, MIB


@dataclass(frozen=True, slots=True)
class Limits:
    body_bytes: int = 10 * MIB
    large_body_bytes: int = 25 * MIB
    """The limit for vendors that send this much and never retry, and for the brokers behind them."""
    batch_events: int = 5000
    header_bytes: int = 16 * KIB
    held_bytes: int = 256 * MIB
    """The total of all bodies that are in memory at once."""
    header_seconds: float = 10
    body_seconds: float = 60
    idle_seconds: float = 120
    connections: int = 10_000
