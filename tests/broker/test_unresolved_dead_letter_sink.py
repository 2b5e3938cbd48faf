"""A trigger whose dead-letter sink cannot be resolved, in a real process."""

from tests.rigs.manifests import broker, trigger
from tests.support.process import run
from tests.support.waiting import eventually
from tests.support.wire import BINARY


def test_it_delivers_and_parks_as_the_log_and_check_say(serve, sink):
    missing = {"ref": {"apiVersion": "serving.knative.dev/v1", "kind": "Service", "name": "missing"}}
    sink.answer = lambda received: 500 if received.id == "bad" else 202
    gateway = serve([*broker("b"), trigger("t", "b", sink.url, delivery={"deadLetterSink": missing})])
    for name in ("bad", "good"):
        assert gateway.post_inside("/default/b", BINARY | {"ce-id": name}).status == 202
    eventually(lambda: gateway.metric("gateway_trigger_parked_events") == 1)
    sink.wait_for(2)
    assert sorted(sink.ids) == ["bad", "good"]
    assert "Meanwhile delivery goes on" in gateway.logged("resource not ready")[0]["fix"]
    checked = run("check", "-f", gateway.file)
    assert checked.returncode == 2
    assert "Meanwhile delivery goes on" in checked.stdout
