"""Prometheus' Alertmanager, on loopback and with no cluster."""

import json
from contextlib import contextmanager

import httpx

from tests.rigs.programs import free_port, running
from tests.support import needs


@contextmanager
def sending_to(urls, token, folder, group_interval="5m"):
    """Run it with all alerts in one group, and yield a function that fires an alert."""
    webhooks = [{"url": url, "http_config": {"authorization": {"credentials": token}}} for url in urls]
    route = {"receiver": "gateway", "group_wait": "0s", "group_interval": group_interval}
    config = folder / "alertmanager.json"
    config.write_text(
        json.dumps({"route": route, "receivers": [{"name": "gateway", "webhook_configs": webhooks}]})
    )
    port = free_port()
    command = [
        needs.program("prometheus-alertmanager"),
        f"--config.file={config}",
        f"--storage.path={folder / 'alerts'}",
        f"--web.listen-address=127.0.0.1:{port}",
        "--cluster.listen-address=",
    ]

    def fire(alert):
        url = f"http://127.0.0.1:{port}/api/v2/alerts"
        httpx.post(url, json=[alert], trust_env=False, timeout=100).raise_for_status()

    with running(command, port, folder / "alertmanager.log"):
        yield fire
