"""The triggers of a run. Each has filters for the gateway, and the same rule in Python for the ledger."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import Enum, auto

from loadtests.chaos.events import LANES, RARE_LANES, SMALL_BROKERS, STORES, key_of, lane_of


class Role(Enum):
    """What a trigger is there to test. Only a MAIN trigger may dead-letter or park an event."""

    MAIN = auto()
    """Gets every numbered event, and has a few retries and a dead-letter sink."""
    LANE = auto()
    """Gets the events of one lane."""
    RARE = auto()
    """Gets the events of a lane that has so few that the trigger rests in between, with no Kafka consumer."""
    KEYED = auto()
    """Gets the events that have a key, and is ordered by it. The run has one replica, as Redis needs."""
    OUTAGE = auto()
    """Has no `delivery`, and its subscriber is down for a long time."""
    MIXED = auto()
    """Has no `delivery`, and most of its events always fail. They must still be waiting at the end."""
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
    """Whether the trigger gets this event of its broker."""


def _lane(broker: str, lane: int, role: Role) -> Trigger:
    filters = [{"exact": {"lane": str(lane)}}]
    return Trigger(f"{broker}-lane-{lane}", broker, role, filters, lambda n: lane_of(n) == lane)


def _replies(broker: str) -> Trigger:
    return Trigger(f"{broker}-replies", broker, Role.REPLIES, [{"exact": {"type": "reply"}}])


def _triggers() -> Iterator[Trigger]:
    numbered = {"exact": {"type": "n"}}
    for broker in STORES:
        yield Trigger(broker, broker, Role.MAIN, [numbered])
        yield _replies(broker)
        tenth = [numbered, {"suffix": {"id": "7"}}]
        yield Trigger(f"{broker}-outage", broker, Role.OUTAGE, tenth, lambda n: n % 10 == 7)
        hundredth = [numbered, {"suffix": {"id": "59"}}]
        yield Trigger(f"{broker}-mixed", broker, Role.MIXED, hundredth, lambda n: n % 100 == 59)
        keyed = [{"prefix": {"partitionkey": "key-"}}]
        yield Trigger(f"{broker}-keyed", broker, Role.KEYED, keyed, lambda n: key_of(n) is not None)
        yield from (_lane(broker, lane, Role.LANE) for lane in range(LANES[broker]))
    yield from (_lane("kafka", lane, Role.RARE) for lane in RARE_LANES)
    for broker in SMALL_BROKERS:
        yield Trigger(broker, broker, Role.STALLED, [numbered])
        yield _replies(broker)


TRIGGERS = {trigger.name: trigger for trigger in _triggers()}
