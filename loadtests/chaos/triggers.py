"""The triggers of a run. Each has filters for the gateway, and the same rule in Python for the ledger."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import Enum, auto

from loadtests.chaos.events import LANES, SMALL_BROKERS, STORES, broker_of, lane_of


class Role(Enum):
    """What a trigger is there to test. Only a MAIN trigger may dead-letter or park an event."""

    MAIN = auto()
    """Gets every numbered event, and has a few retries and a dead-letter sink."""
    LANE = auto()
    """Gets the events of one lane."""
    OUTAGE = auto()
    """Has no `delivery`, and its subscriber is down for a long time."""
    STALLED = auto()
    """Its subscriber stalls until its broker's store has been full for a while."""
    REPLIES = auto()
    """Gets the replies from the subscriber of the trigger that is named after the broker."""


@dataclass(frozen=True)
class Trigger:
    name: str
    broker: str
    role: Role
    filters: list[dict[str, dict[str, str]]]
    rule: Callable[[int], bool] = lambda _number: True

    def matches(self, number: int) -> bool:
        return broker_of(number) == self.broker and self.rule(number)


def _lane(broker: str, lane: int) -> Trigger:
    filters = [{"exact": {"lane": str(lane)}}]
    return Trigger(f"{broker}-lane-{lane}", broker, Role.LANE, filters, lambda n: lane_of(n) == lane)


def _replies(broker: str) -> Trigger:
    return Trigger(f"{broker}-replies", broker, Role.REPLIES, [{"exact": {"type": "reply"}}])


def _triggers() -> Iterator[Trigger]:
    numbered = {"exact": {"type": "n"}}
    for broker in STORES:
        yield Trigger(broker, broker, Role.MAIN, [numbered])
        yield _replies(broker)
        tenth = [numbered, {"suffix": {"id": "7"}}]
        yield Trigger(f"{broker}-outage", broker, Role.OUTAGE, tenth, lambda n: n % 10 == 7)
        yield from (_lane(broker, lane) for lane in range(LANES[broker]))
    for broker in SMALL_BROKERS:
        yield Trigger(broker, broker, Role.STALLED, [numbered])
        yield _replies(broker)


TRIGGERS = {trigger.name: trigger for trigger in _triggers()}
