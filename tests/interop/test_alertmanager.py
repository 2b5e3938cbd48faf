"""Prometheus' Alertmanager, as a sender that is described in YAML."""

import json

import httpx

from tests.rigs.programs import free_port, running
from tests.support import needs
from tests.support.producers import from_secret
from tests.support.webhooks import keys, webhook_source

ATTRIBUTES = {
    "type": {"json": "/status", "prefix": "io.prometheus.alert."},
    "subject": {"json": "/labels/alertname"},
    "time": {"json": "/startsAt"},
}


def test_an_alert_arrives_and_its_retry_has_the_same_id(serve, sink, started, tmp_path):
    credentials = {"bearerTokens": [{"name": "alertmanager", "token": from_secret("token")}]}
    spec = {"eventType": "t", "split": {"json": "/alerts"}, "attributes": ATTRIBUTES, "deduplication": {}}
    gateway = serve(
        [webhook_source("alerts", sink.url, credentials=credentials, **spec), keys(token="t0ken")]
    )
    sink.answer = lambda _received: 503 if len(sink.received) == 1 else 202

    webhook = {"url": f"{gateway.url}/alerts", "http_config": {"authorization": {"credentials": "t0ken"}}}
    receiver = {"name": "gateway", "webhook_configs": [webhook]}
    config = tmp_path / "alertmanager.json"
    config.write_text(
        json.dumps({"route": {"receiver": "gateway", "group_wait": "0s"}, "receivers": [receiver]})
    )
    port = free_port()
    command = [
        needs.program("prometheus-alertmanager"),
        f"--config.file={config}",
        f"--storage.path={tmp_path / 'alerts'}",
        f"--web.listen-address=127.0.0.1:{port}",
        "--cluster.listen-address=",
    ]
    started(running(command, port, tmp_path / "alertmanager.log"))
    alert = {"labels": {"alertname": "DiskFull"}, "startsAt": "2020-02-03T04:05:06Z"}
    httpx.post(
        f"http://127.0.0.1:{port}/api/v2/alerts", json=[alert], trust_env=False, timeout=100
    ).raise_for_status()

    sink.wait_for(2)
    refused, accepted = sink.received
    assert refused == accepted
    found = [accepted.headers[f"ce-{name}"] for name in ("type", "subject", "time")]
    assert found == ["io.prometheus.alert.firing", "DiskFull", "2020-02-03T04:05:06Z"]
    assert json.loads(accepted.body)["labels"] == alert["labels"]
