"""With `cloudevents-gateway/order-by`, the events of one key arrive in order, and other keys go on."""

from collections import Counter

import pytest

from tests.support.brokers import QUICK_TAKEOVER, id_of, on_stores
from tests.support.process import Program
from tests.support.waiting import eventually
from tests.support.wire import STRUCTURED, envelope

QUICKLY_FOR_EVER = {"retry": 100_000, "backoffPolicy": "constant", "backoffDelay": "PT0.05S"}
# On Kafka, order holds within a partition. With all keys in one, only the gateway can keep them apart.
ONE_PARTITION = {"partitionkey": "p"}


class Subscriber:
    """Takes events whose ids are KEY-NUMBER, and notes each that comes too early."""

    def __init__(self, sink):
        self.url = sink.url
        self.refuses = lambda _event_id: False
        self.attempts, self.taken, self.too_early = Counter(), set(), []
        sink.answer = self._answer

    def _answer(self, received):
        event_id = id_of(received)
        key, number = event_id.split("-")
        if int(number) and f"{key}-{int(number) - 1}" not in self.taken:
            self.too_early.append(event_id)
        self.attempts[event_id] += 1
        if self.refuses(event_id):
            return 500
        self.taken.add(event_id)
        return 202

    def takes(self, ids):
        eventually(lambda: self.taken.issuperset(ids))

    def sees_retries_of(self, event_id):
        """Wait for two more attempts, which gives an event that would overtake this one the time to."""
        wanted = self.attempts[event_id] + 2
        eventually(lambda: self.attempts[event_id] >= wanted)


@pytest.fixture
def subscriber(sink):
    return Subscriber(sink)


def ordered_by(attribute, kit, subscriber):
    trigger = kit.trigger("t", subscriber.url, {"cloudevents-gateway/order-by": attribute})
    return [*kit.broker(QUICK_TAKEOVER, delivery=QUICKLY_FOR_EVER), trigger]


def ids(keys, numbers):
    return [f"{key}-{number}" for number in numbers for key in keys]


def post_with_subjects(kit, gateway, event_ids):
    for each in event_ids:
        assert kit.post(gateway, each, subject=each.split("-")[0], **ONE_PARTITION) == 202


def test_a_failing_key_holds_up_only_its_own_events(serve, subscriber, kit):
    subscriber.refuses = lambda event_id: event_id == "a-0"
    gateway = serve(ordered_by("subject", kit, subscriber))
    post_with_subjects(kit, gateway, ids("abc", range(10)))
    subscriber.sees_retries_of("a-0")
    post_with_subjects(kit, gateway, ids("abc", range(10, 20)))
    subscriber.takes(ids("bc", range(20)))
    assert subscriber.taken == set(ids("bc", range(20)))

    subscriber.refuses = lambda _event_id: False
    subscriber.takes(ids("a", range(20)))
    assert subscriber.too_early == []


@on_stores("Embedded", "Redis", "Kafka")
@pytest.mark.parametrize("stop", [Program.terminate, Program.kill])
def test_order_holds_across_retries_and_a_restart(serve, subscriber, kit, stop):
    flaky, stuck = set(ids("abcd", range(1, 16, 4))), {"a-2", "b-6"}

    def refuses(event_id):
        return event_id in stuck or (event_id in flaky and subscriber.attempts[event_id] == 1)

    subscriber.refuses = refuses
    resources = ordered_by("subject", kit, subscriber)
    gateway = serve(resources)
    post_with_subjects(kit, gateway, ids("abcd", range(8)))
    subscriber.sees_retries_of("a-2")
    post_with_subjects(kit, gateway, ids("abcd", range(8, 12)))
    stop(gateway)

    post_with_subjects(kit, serve(resources), ids("abcd", range(12, 16)))
    subscriber.sees_retries_of("a-2")
    stuck.clear()
    subscriber.takes(ids("abcd", range(16)))
    assert subscriber.too_early == []


def test_events_without_the_attribute_are_unordered(serve, subscriber, kit):
    subscriber.refuses = lambda event_id: event_id == "none-0"
    gateway = serve(ordered_by("subject", kit, subscriber))
    for each in ids(["none"], range(5)):
        assert kit.post(gateway, each, **ONE_PARTITION) == 202
    subscriber.takes(ids(["none"], range(1, 5)))
    subscriber.sees_retries_of("none-0")


def test_a_key_is_the_same_in_binary_and_in_structured_mode(serve, subscriber, kit):
    subscriber.refuses = lambda event_id: event_id.endswith("-0")
    gateway = serve(ordered_by("partitionkey", kit, subscriber))

    def structured(event_id, key):
        return gateway.post_inside(kit.path, STRUCTURED, envelope(id=event_id, partitionkey=key)).status

    def binary(event_id, key):
        return kit.post(gateway, event_id, partitionkey=key)

    statuses = [
        *(structured("a-0", "Köln"), binary("a-1", "K%C3%B6ln"), binary("a-2", "Köln")),
        *(binary("b-0", "two%20words"), structured("b-1", "two words")),
    ]
    assert set(statuses) == {202}
    subscriber.sees_retries_of("a-0")
    subscriber.sees_retries_of("b-0")
    subscriber.refuses = lambda _event_id: False
    subscriber.takes(["a-0", "a-1", "a-2", "b-0", "b-1"])
    assert subscriber.too_early == []
