import subprocess

from structlog.testing import capture_logs

from gateway.telemetry.broker_recorder import BrokerRecorder
from gateway.telemetry.outputs import Telemetry
from gateway.telemetry.trigger_recorder import TriggerState
from tests.rigs.manifests import source
from tests.support import needs
from tests.support.wire import BATCH, BINARY, batch_of


def test_metrics_count_by_source_status_and_reason_and_take_no_label_from_a_client(serve, sink):
    gateway = serve(source("s", sink.url, {"u": "p"}, path="/in"))
    gateway.post("/in", BINARY | {"ce-type": "chosen"}, login="u:p")
    gateway.post("/in", BATCH, batch_of(1, 2, 3), login="u:p")
    gateway.post("/in", login="chosen:x")
    gateway.post("/in", method="CHOSEN")
    gateway.post("/chosen")

    assert gateway.metric("gateway_requests_total", source="default/s", status="202") == 2
    assert gateway.metric("gateway_events_total", source="default/s") == 4
    assert gateway.metric("gateway_refusals_total", source="default/s", reason="wrong_credentials") == 1
    assert gateway.metric("gateway_refusals_total", source="", reason="no_route") == 1
    assert gateway.metric("gateway_request_duration_seconds_count") == 5
    assert gateway.metric("gateway_sink_duration_seconds_count", source="default/s") == 2
    assert b"chosen" not in gateway.admin("/metrics").body.lower()


def test_promtool_accepts_the_metrics(serve, sink):
    promtool, gateway = needs.program("promtool"), serve(source("s", sink.url))
    gateway.post()
    result = subprocess.run([promtool, "check", "metrics"], input=gateway.admin("/metrics").body, check=False)
    assert result.returncode == 0


def test_a_removed_trigger_is_logged_again_when_more_of_its_events_are_found():
    recorder = BrokerRecorder("b", Telemetry())
    with capture_logs() as lines:
        for backlog in (0, 0, 5, 5, 3):
            state = TriggerState(backlog, None, 1, is_backed_up=False, is_removed=True, read_problem=None)
            recorder.measured({"t": state})
    assert [line["backlog"] for line in lines] == [0, 5]
