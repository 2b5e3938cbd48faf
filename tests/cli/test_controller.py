"""Which kinds the flags of `gateway controller` choose."""

import pytest
from click.testing import CliRunner

from gateway.cli import controller as command


@pytest.fixture
def start(monkeypatch):
    """Parse the flags, and return the result with the kinds that the controller would watch."""
    kinds = []

    def note_kinds(settings, *_):
        kinds.extend(kind.model.KIND for kind in settings.kinds)

    monkeypatch.setattr(command.logs, "configure", lambda *_: None)
    monkeypatch.setattr(command, "run_controller", note_kinds)
    monkeypatch.setattr(command, "run_until_signal", lambda run: run(None))
    return lambda *flags: (CliRunner().invoke(command.controller, ["--plan-secret=a/b", *flags]), kinds)


@pytest.mark.parametrize(
    ("flags", "kinds"),
    [
        ([], ["CloudEventsSource"]),
        (["--serve-kind=WebhookSource"], ["CloudEventsSource", "WebhookSource"]),
        (["--skip-kind=CloudEventsSource", "--broker-plan-secret=a/c"], ["Broker", "Trigger"]),
        (
            ["--skip-kind=CloudEventsSource", "--broker-plan-secret=a/c", "--serve-kind=TriggerMeshCore"],
            ["Broker", "Trigger", "RedisBroker", "MemoryBroker", "Trigger"],
        ),
    ],
)
def test_only_cloudevents_sources_are_watched_unasked(start, flags, kinds):
    assert start(*flags)[1] == kinds


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--serve-kind=WebhookSource", "--skip-kind=WebhookSource"], "both name WebhookSource"),
        (["--skip-kind=CloudEventsSource"], "nothing to serve"),
        (["--serve-kind=Broker"], "is not one of"),
        (["--serve-kind=TriggerMeshCore"], "needs --broker-plan-secret"),
        (["--allow-redis-stream=orders"], "write NAMESPACE/STREAM"),
        (["--oidc-token-lifetime=599s"], "from 10m"),
        (["--oidc-renew-after=10ms"], "at least 1s"),
    ],
)
def test_a_choice_that_cannot_work_is_refused(start, flags, message):
    result, kinds = start(*flags)
    assert (result.exit_code, message in result.output, kinds) == (2, True, [])
