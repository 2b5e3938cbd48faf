"""Functions on functions-framework and faas-js-runtime, as subscribers of a Broker that reply."""

import json
from contextlib import ExitStack

import pytest

from tests.rigs.manifests import broker, trigger
from tests.support import needs, peers
from tests.support.brokers import finished, of_type
from tests.support.process import start_gateway
from tests.support.sink import RecordingSink
from tests.support.waiting import eventually
from tests.support.wire import BINARY, STRUCTURED, envelope, latin1

FUNCTIONS = {"python": "framework_function.py", "node": "faas_function.cjs"}
PATH = "/default/b"
JSON = {"content-type": "application/json"}

pytestmark = pytest.mark.parametrize("runtime", FUNCTIONS)


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    """An event goes to the function that its type names, and each reply to `gateway.sink`."""
    needs.program("node")
    folder = tmp_path_factory.mktemp("functions")
    with ExitStack() as stack:
        sink = stack.enter_context(RecordingSink())
        resources = [
            *broker("b", delivery={"retry": 0}),
            trigger("answers", "b", sink.url, **of_type("answer")),
        ]
        for runtime, script in FUNCTIONS.items():
            url = stack.enter_context(peers.serving(script, folder))
            resources.append(trigger(runtime, "b", url, **of_type(runtime)))
            resources.append(trigger(f"silent-{runtime}", "b", url, **of_type(f"silent-{runtime}")))
        gateway = stack.enter_context(start_gateway(folder, resources))
        gateway.sink = sink
        yield gateway


def reply_to(gateway, event_id):
    def replies():
        assert gateway.logged("event parked") == []
        return [each for each in gateway.sink.received if each.id == f"re-{event_id}"]

    (reply,) = eventually(replies)
    return reply


def test_the_reply_to_a_binary_event_reaches_another_trigger(gateway, runtime):
    attributes = {"ce-id": f"b-{runtime}", "ce-type": runtime, "ce-subject": latin1("Köln"), "ce-millis": "5"}
    assert gateway.post_inside(PATH, BINARY | JSON | attributes, b'{"n": 1}').status == 202
    reply = reply_to(gateway, f"b-{runtime}")
    assert json.loads(reply.body) == {"subject": "Köln", "millis": "5", "data": {"n": 1}}
    # Gunicorn writes a header in Latin-1. Node does too, unless it goes out with a body that is a string.
    assert reply.headers["ce-subject"] in (latin1("Köln"), "Köln")


def test_the_reply_to_a_structured_event_reaches_another_trigger(gateway, runtime):
    event = envelope(id=f"s-{runtime}", type=runtime, subject="Köln", millis=1_900_000_000_000, data={"n": 1})
    assert gateway.post_inside(PATH, STRUCTURED, event).status == 202
    reply = reply_to(gateway, f"s-{runtime}")
    assert json.loads(reply.body) == {"subject": "Köln", "millis": "1900000000000", "data": {"n": 1}}


def test_a_function_that_returns_no_event_has_taken_its_event(gateway, runtime):
    name = f"silent-{runtime}"
    assert gateway.post_inside(PATH, BINARY | JSON | {"ce-type": name}, b'{"silent": true}').status == 202
    eventually(lambda: finished(gateway, trigger=f"default/{name}"))
    assert finished(gateway, trigger=f"default/{name}", outcome="delivered") == 1
