"""Knative's YAML as users have it, changed only in its addresses."""

import os
import re
import shlex

import pytest

from tests.support import needs
from tests.support.brokers import reply
from tests.support.process import run
from tests.support.waiting import eventually
from tests.support.wire import BINARY


@pytest.fixture
def serve_sample(serve, sink, tmp_path):
    def start(name, services, servers=""):
        file = tmp_path / name
        file.write_text(needs.shared(f"samples/{name}").read_text().replace("127.0.0.1:9092", servers))
        return serve(file, *(f"--resolve=Service/{service}={sink.url}/{service}" for service in services))

    return start


def test_the_orders_reply_reaches_the_second_service(serve_sample, sink, mock_kafka):
    gateway, order = (
        serve_sample("kafka-order-broker.yaml", ["payment", "order"], mock_kafka.servers),
        b'{"customerId": 20207-19}',
    )
    sink.answer = lambda received: reply("paid", "payment.received") if received.target == "/payment" else 202
    headers = BINARY | {
        "ce-type": "order.requested",
        "ce-source": "/online/shop",
        "content-type": "application/json",
    }
    assert gateway.post_inside("/orders/order-broker", headers, order).status == 202
    sink.wait_for(2)
    assert [(each.target, each.body) for each in sink.received] == [("/payment", order), ("/order", b"reply")]


def test_send_takes_the_line_of_kn(serve_sample, sink, mock_kafka, tmp_path):
    gateway = serve_sample("kafka-default-config.yaml", ["log-receiver"], mock_kafka.servers)
    line = shlex.split(re.search(r"kn event (send .*)", gateway.file.read_text())[1])
    variables = {"GATEWAY_INTERNAL_PORT": str(gateway.internal_port), "KUBECONFIG": str(tmp_path / "none")}
    for files in ([], ["-f", gateway.file]):
        assert run(*line, *files, env=os.environ | variables).returncode == 0
    sink.wait_for(2)
    assert {(each.target, each.body) for each in sink.received} == {
        ("/log-receiver", b'{"message": "Hello"}')
    }


@pytest.mark.second_tier
def test_all_three_delivery_methods_deliver(serve_sample, sink):
    """The sample's schedule is every minute, so this waits for up to one."""
    sink.answer = lambda received: (
        reply(f"from {received.target}", "dev.knative.samples.hifromknative")
        if received.target in ("/service1", "/service2")
        else 202
    )
    serve_sample("delivery-methods.yaml", ["service", "service1", "service2", "service3"])

    def seen():
        return {
            (each.target, each.id if each.id.startswith("from") else each.headers["ce-source"].split("/")[-1])
            for each in sink.received
        }

    eventually(lambda: len(seen()) >= 6, 100)
    assert seen() == {
        ("/service", "direct"),
        ("/service1", "to-channel"),
        ("/service2", "to-channel"),
        ("/service3", "from /service2"),
        ("/service1", "to-broker"),
        ("/service3", "from /service1"),
    }
    assert sink.at("/service")[0].body == b'{"message": "Hello world from cron!"}'
