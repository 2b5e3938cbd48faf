"""The faults of a run, by name."""

import signal
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from loadtests.chaos.events import broker_of
from loadtests.chaos.ledger import Ledger
from loadtests.chaos.mesh import Mesh
from loadtests.chaos.mock_cluster import MockCluster
from loadtests.chaos.real_cluster import RealCluster
from loadtests.chaos.replicated_redis import ReplicatedRedis
from loadtests.chaos.subscriber import Mood, Subscriber
from tests.rigs.stepping_clock import BACK_AN_HOUR, EIGHT_DAYS_AHEAD_OR_BACK

_SECONDS = 1.5
# The gateway's consumers have a session of 10 s.
_SECONDS_PAST_A_KAFKA_SESSION = 12
_LONGEST_WAIT_FOR_KAFKA_SECONDS = 20


@dataclass(frozen=True)
class Fault:
    strike: Callable[[], None]
    """Causes the fault, and blocks until it is fixed."""
    prepare: Callable[[], None] = lambda: None
    """Blocks until the fault can strike. The fault's share of the events is held back meanwhile."""


def of_redis(redis: ReplicatedRedis) -> dict[str, Fault]:
    return {
        "Redis is killed and restarts": Fault(redis.kill_and_restart),
        "Redis freezes": Fault(partial(redis.freeze, _SECONDS)),
        "Redis is killed and fails over": Fault(redis.kill_and_fail_over, redis.wait_until_it_can_fail_over),
        "Redis fails over as planned": Fault(redis.fail_over_as_planned, redis.wait_until_it_can_fail_over),
    }


def of_kafka(kafka: MockCluster | RealCluster, ledger: Ledger) -> dict[str, Fault]:
    """Return those of Kafka's faults that can be caused on this cluster."""

    def go_down(seconds: float) -> None:
        kafka.set_up(False)
        time.sleep(seconds)
        kafka.set_up(True)

    strikes: dict[str, Callable[[], None]] = {}
    if isinstance(kafka, MockCluster) or kafka.can_be_stopped:
        strikes["Kafka goes down"] = partial(go_down, _SECONDS)
        strikes["Kafka goes down for longer than a session"] = partial(go_down, _SECONDS_PAST_A_KAFKA_SESSION)
    if isinstance(kafka, MockCluster):
        strikes["Kafka's coordinators and leaders move"] = kafka.move_coordinators_and_leaders
    return {
        name: Fault(strike, partial(_wait_for_kafka_to_deliver, ledger)) for name, strike in strikes.items()
    }


def _wait_for_kafka_to_deliver(ledger: Ledger) -> None:
    """Wait until a recent event has come out of Kafka, so that the fault meets a consumer in its group.

    After an earlier fault, a consumer needs about 10 s to rejoin. The audit reports an event that never came.
    """
    newest_first = reversed(range(ledger.accepted_at_edge))
    recent = next((number for number in newest_first if broker_of(number) == "kafka"), None)
    give_up = time.monotonic() + _LONGEST_WAIT_FOR_KAFKA_SECONDS
    while recent and recent not in ledger.accounts["kafka"].delivered and time.monotonic() < give_up:
        time.sleep(0.05)


def of_the_mesh(mesh: Mesh, subscriber: Subscriber) -> dict[str, Fault]:
    def restart(name: str, how: signal.Signals) -> None:
        mesh.processes[name].send_signal(how)
        mesh.processes[name].wait(60)
        mesh.start(name)

    def upset(mood: Mood, seconds: float = _SECONDS) -> None:
        subscriber.mood = mood
        time.sleep(seconds)
        subscriber.mood = "well"

    def step_the_clock(*steps: signal.Signals) -> None:
        """The subscriber fails before and after the step, so that retries are waiting."""
        for each in steps:
            upset("fails", _SECONDS / 3)
            mesh.processes["broker"].send_signal(each)
        upset("fails", _SECONDS / 3)

    def change_password() -> None:
        mesh.password += "+"
        mesh.write_manifests()

    def edit_triggers() -> None:
        mesh.retries = 7 if mesh.retries == 6 else 6
        mesh.write_manifests()

    return {
        "the edge is killed": Fault(partial(restart, "edge", signal.SIGKILL)),
        "the broker is killed": Fault(partial(restart, "broker", signal.SIGKILL)),
        "the broker is restarted": Fault(partial(restart, "broker", signal.SIGTERM)),
        "the subscriber stalls": Fault(partial(upset, "stalls")),
        "the subscriber resets": Fault(partial(upset, "resets")),
        "the subscriber fails": Fault(partial(upset, "fails")),
        "the clock steps back an hour": Fault(partial(step_the_clock, BACK_AN_HOUR)),
        "the clock is eight days ahead for a moment": Fault(
            partial(step_the_clock, EIGHT_DAYS_AHEAD_OR_BACK, EIGHT_DAYS_AHEAD_OR_BACK)
        ),
        "the password changes": Fault(change_password),
        "the triggers are edited": Fault(edit_triggers),
    }
