"""Prometheus' Alertmanager, as a sender that is described in YAML."""

import json

import pytest

from tests.support import alertmanager
from tests.support.producers import from_secret
from tests.support.webhooks import keys, webhook_source

ATTRIBUTES = {
    "type": {"json": "/status", "prefix": "io.prometheus.alert."},
    "subject": {"json": "/labels/alertname"},
    "time": {"json": "/startsAt"},
}


@pytest.mark.second_tier
def test_an_alert_arrives_and_its_retry_has_the_same_id(serve, sink, started, tmp_path):
    credentials = {"bearerTokens": [{"name": "alertmanager", "token": from_secret("token")}]}
    spec = {"eventType": "t", "split": {"json": "/alerts"}, "attributes": ATTRIBUTES, "deduplication": {}}
    gateway = serve(
        [webhook_source("alerts", sink.url, credentials=credentials, **spec), keys(token="t0ken")]
    )
    sink.answer = lambda _received: 503 if len(sink.received) == 1 else 202

    fire = started(alertmanager.sending_to([f"{gateway.url}/alerts"], "t0ken", tmp_path))
    alert = {"labels": {"alertname": "DiskFull"}, "startsAt": "2020-02-03T04:05:06Z"}
    fire(alert)

    sink.wait_for(2)
    refused, accepted = sink.received
    assert refused == accepted
    found = [accepted.headers[f"ce-{name}"] for name in ("type", "subject", "time")]
    assert found == ["io.prometheus.alert.firing", "DiskFull", "2020-02-03T04:05:06Z"]
    assert json.loads(accepted.body)["labels"] == alert["labels"]
