"""Slow libraries are imported only when they are used."""

import subprocess
import sys

import pytest


@pytest.mark.parametrize(
    ("code", "unwanted"),
    [
        ("import gateway.telemetry.logs", {"prometheus_client", "structlog"}),
        (
            "from gateway.telemetry.opening import *; RunningTelemetry(TelemetrySettings())",
            {"opentelemetry"},
        ),
    ],
    ids=["the logger", "an instance that does not trace"],
)
def test_a_library_is_not_imported_before_its_use(code, unwanted, monkeypatch):
    monkeypatch.setenv("OTEL_SDK_DISABLED", "true")
    modules = subprocess.check_output([sys.executable, "-c", f"{code}; import sys; print(*sys.modules)"])
    assert unwanted.isdisjoint(modules.decode().split())
