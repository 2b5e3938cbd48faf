import os
import pty
import subprocess
from contextlib import ExitStack

from structlog.testing import capture_logs

from gateway.telemetry.broker_recorder import BrokerRecorder
from gateway.telemetry.logs import LogThrottle
from gateway.telemetry.outputs import Telemetry
from gateway.telemetry.trigger_recorder import TriggerState
from tests.rigs.manifests import source
from tests.support import needs
from tests.support.wire import BATCH, BINARY, STRUCTURED, Wire, basic, batch_of, envelope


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


def test_the_admin_port_takes_no_events(serve, sink):
    gateway = serve(source("s", sink.url))
    assert gateway.admin("/", headers=BINARY, method="POST").status == 405
    assert [gateway.admin(target).status for target in ("http://x", "foo")] == [400, 400]


def test_a_scrape_that_declares_an_empty_body_logs_no_error(serve, sink):
    gateway = serve(source("s", sink.url))
    with Wire(gateway.admin_port) as wire:
        # The second response shows that the server is done with the first request.
        assert [wire.post("/metrics", {"content-length": 0}, method="GET").status for _ in "12"] == [200, 200]
    assert '"level": "error"' not in gateway.log.read_text()


def test_the_admin_port_outlasts_held_connections(serve, sink):
    gateway = serve(source("s", sink.url))
    gateway.port = gateway.admin_port
    with ExitStack() as stack:
        held = [stack.enter_context(gateway.connect()) for _ in range(100)]
        assert gateway.admin("/healthz").status == 200
        assert held[0].is_closed_by_peer()


def test_the_log_holds_no_credential_or_payload_and_does_not_flood(serve, sink):
    gateway = serve(source("s", sink.url, {"u": "s3cret"}), "--log-level", "debug")
    sink.answer = lambda _: (500, {}, b"s3cret")
    with gateway.connect() as wire:
        wire.post("/?token=s3cret", body=b"s3cret", login="u:s3cret")
        wire.post("/", STRUCTURED, envelope(',"data":s3cret'), login="u:s3cret")
        wire.post("/", STRUCTURED, envelope(**{'a\n{"event": "forged"}': 1}), login="u:s3cret")
        for _ in range(500):
            assert wire.post(login="s3cret:s3cret2").status == 401
    text = gateway.log.read_text()
    assert "s3cret" not in text
    assert basic("u:s3cret")["authorization"][6:] not in text
    assert gateway.logged("forged") == []
    refusals = gateway.logged("request refused")
    assert {line["reason"] for line in refusals} == {"sink_failed", "invalid_event", "wrong_credentials"}
    assert len(refusals) < 50


def test_a_terminal_gets_readable_lines(serve, sink):
    ours, theirs = pty.openpty()
    serve(source("s", sink.url), stderr=theirs)
    text = os.read(ours, 4096).decode()
    assert "resource ready" in text
    assert not text.startswith("{")


def test_the_throttle_opens_again_in_the_next_window():
    now = 0
    throttle = LogThrottle(lambda: now)
    assert sum(throttle.allows("one") for _ in range(50)) == 3
    assert sum(throttle.allows(key) for key in range(500)) == 97
    now = 10
    assert throttle.allows("one")


def test_a_removed_trigger_is_logged_again_when_more_of_its_events_are_found():
    recorder = BrokerRecorder("b", Telemetry())
    with capture_logs() as lines:
        for backlog in (0, 0, 5, 5, 3):
            state = TriggerState(backlog, None, 1, is_backed_up=False, is_removed=True, read_problem=None)
            recorder.measured({"t": state})
    assert [line["backlog"] for line in lines] == [0, 5]
