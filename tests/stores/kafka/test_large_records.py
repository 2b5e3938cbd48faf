"""Azure Event Hubs closes the connection on a request over its limit, where Kafka refuses the record."""

import pytest

from tests.rigs.manifests import broker
from tests.support.brokers import Kit
from tests.support.channels import channel_config, kafka_channel
from tests.support.plans import resolved
from tests.support.waiting import eventually

LIMIT = 200_000


@pytest.fixture
def kit(request, kafka_front):
    kafka_front.largest_request = LIMIT
    return Kit(request, "Kafka", {"bootstrap.servers": kafka_front.servers, "max.request.size": str(LIMIT)})


def test_an_event_over_the_limit_gets_413_and_is_never_sent(serve, sink, kit, kafka_front):
    gateway = serve([*kit.broker(), kit.trigger("t", sink.url)])
    assert kit.post(gateway, "large", bytes(LIMIT)) == 413
    assert kit.post_batch(gateway, ["one", "another"], data="x" * LIMIT) == 413
    assert kit.post_batch(gateway, range(20), data="x" * (LIMIT // 9)) == 202
    sink.wait_for(20)
    assert (sorted(sink.ids), kafka_front.cut_off) == (sorted(map(str, range(20))), 0)


def test_the_largest_event_that_is_taken_can_also_be_parked(serve, sink, kit, kafka_front):
    sink.answer = lambda _: 400
    gateway = serve([*kit.broker(), kit.trigger("t", sink.url, delivery={"retry": 0})])
    statuses = (kit.post(gateway, size, bytes(size)) for size in range(LIMIT, 0, -100))
    assert next(status for status in statuses if status != 413) == 202
    eventually(lambda: kit.held(gateway, "t") == (0, 1))
    assert kafka_front.cut_off == 0


@pytest.mark.parametrize(
    ("server", "settings", "limit"),
    [
        ("shop.servicebus.windows.net:9093", {}, 1_000_000),
        ("shop.servicebus.windows.net:9093", {"max.request.size": "2MiB"}, 2 * 2**20),
        ("kafka.test", {}, 100 * 2**20),
    ],
)
def test_event_hubs_has_its_limit_by_default(server, settings, limit):
    of_a_broker = broker("b", "Kafka", {"bootstrap.servers": server, **settings})
    plan = resolved([*of_a_broker, channel_config(server, settings), kafka_channel("c")]).plan
    assert [each.store.max_request_bytes for each in plan.brokers] == [limit, limit]
