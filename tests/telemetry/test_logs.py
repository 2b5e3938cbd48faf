import os
import pty

from gateway.telemetry.logs import LogThrottle
from tests.rigs.manifests import source
from tests.support.wire import STRUCTURED, basic, envelope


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
