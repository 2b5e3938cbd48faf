"""A trigger's annotations protect its subscriber."""

from tests.support.brokers import finished
from tests.support.waiting import eventually


def test_a_subscriber_gets_no_more_at_once_than_max_concurrency(serve, sink, kit):
    sink.gate.clear()
    limited = kit.trigger("limited", f"{sink.url}/limited", {"cloudevents-gateway/max-concurrency": "3"})
    gateway = serve([*kit.broker(), limited, kit.trigger("default", f"{sink.url}/default")])
    assert kit.post_batch(gateway, range(80)) == 202
    eventually(lambda: len(sink.at("/default")) >= 64 and len(sink.at("/limited")) >= 3)
    assert finished(gateway) == 0
    assert (len(sink.at("/limited")), len(sink.at("/default"))) == (3, 64)
    sink.gate.set()
    eventually(lambda: finished(gateway, outcome="delivered") == 160)
