"""What `gateway parked` tells an operator: of wrong names, of filters, and of a subscriber's error."""

import json

import pytest
from click.testing import CliRunner

from gateway.cli.parked import parked
from tests.rigs.manifests import broker, trigger
from tests.support.brokers import of_type
from tests.support.process import start_gateway
from tests.support.sink import RecordingSink
from tests.support.waiting import eventually
from tests.support.wire import BINARY

PASSWORD = "hunter2hunter2"


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with RecordingSink() as sink:
        with_login = sink.url.replace("//", f"//shop:{PASSWORD}@")
        dead_letters = {"deadLetterSink": {"uri": f"{sink.url}/dead"}}
        resources = [
            *broker("b"),
            trigger("payments", "b", f"{with_login}/payments"),
            *broker("other"),
            trigger("refunds", "other", f"{sink.url}/refunds", **of_type("refund")),
            trigger("audit", "other", f"{sink.url}/audit", delivery=dead_letters, **of_type("audit")),
        ]
        with start_gateway(tmp_path_factory.mktemp("parked"), resources) as gateway:
            yield gateway, sink


class Operator:
    def __init__(self, gateway, sink):
        self.gateway, self.sink = gateway, sink

    def run(self, *arguments):
        return CliRunner().invoke(parked, [*arguments, "--admin-port", str(self.gateway.admin_port)])

    def park(self, *types, error=b"", path="/default/b"):
        """Have an event of each type refused, with the type as its id."""
        self.sink.answer = lambda _: (422, {}, error)
        for each in types:
            assert self.gateway.post_inside(path, BINARY | {"ce-id": each, "ce-type": each}).status == 202
        eventually(lambda: len(self.left("id")) == len(types))
        self.sink.reset()

    def left(self, field):
        return [each[field] for each in self.gateway.parked_events()]


@pytest.fixture
def operator(running):
    yield (operator := Operator(*running))
    operator.run("drop", "--all")


@pytest.mark.parametrize("flags", [[], ["--all"], ["--trigger", "payments", "--since", "1h"]])
def test_a_backlog_is_dropped_only_for_one_trigger_and_whole(operator, flags):
    result = operator.run("drop", "--backlog", *flags)
    assert (result.exit_code, "--backlog needs --trigger" in result.stderr) == (2, True)


@pytest.mark.parametrize("action", ["list", "replay", "drop"])
def test_an_unknown_trigger_is_an_error_with_the_nearest_name(operator, action):
    result = operator.run(action, "--trigger", "paymnets")
    assert result.exit_code == 2
    assert "--trigger: There is no trigger paymnets. The nearest name is default/payments." in result.stderr


def test_an_unknown_destination_is_an_error_though_nothing_is_parked(operator):
    result = operator.run("replay", "--trigger", "payments", "--to", "refnuds")
    assert result.exit_code == 2
    assert "--to: There is no trigger refnuds. The nearest name is default/refunds." in result.stderr


def test_a_trigger_with_nothing_parked_is_no_error(operator):
    result = operator.run("replay", "--trigger", "payments")
    assert (result.exit_code, result.stderr) == (0, "Replayed: 0. Still parked: 0.\n")


def test_times_in_the_wrong_order_are_an_error(operator):
    result = operator.run("list", "--since", "1h", "--until", "2h")
    assert (result.exit_code, "--since must be earlier" in result.stderr) == (2, True)


def test_a_replay_to_another_trigger_goes_through_its_filter(operator):
    operator.park("refund", "sale")
    result = operator.run("replay", "--trigger", "payments", "--to", "refunds")
    assert (operator.sink.ids, operator.left("id")) == (["refund"], ["sale"])
    assert "sale  not sent: the filter of default/refunds does not match it" in result.stdout
    summary = "Replayed: 1. Still parked: 1. The filter does not match 1 of them.\n"
    assert (result.exit_code, result.stderr) == (1, summary)


def test_the_reason_quotes_the_subscribers_error_as_plain_text(operator):
    operator.park("sale", error=b'field "sku"\r\n\x1bunknown')
    reason = 'the answer was 422: field "sku" unknown'
    assert operator.left("reason") == [reason]
    assert operator.run("list").stdout.endswith(f"  {reason}\n")
    eventually(
        lambda: (
            operator.gateway.row_of("default/payments")["parked_reasons"] == [{"reason": reason, "count": 1}]
        )
    )


def test_the_reason_quotes_the_dead_letter_sinks_error_too(operator):
    operator.park("audit", error=b"no", path="/default/other")
    assert operator.left("reason") == [
        "the answer was 422: no; at the dead-letter sink, the answer was 422: no"
    ]


def test_an_error_that_repeats_a_credential_is_not_quoted(operator):
    operator.park("sale", error=f"{PASSWORD} is too short".encode())
    assert operator.left("reason") == ["the answer was 422"]


def test_a_failed_replay_quotes_the_new_error(operator):
    operator.park("sale")
    operator.sink.answer = lambda _: (409, {}, b"sold out")
    result = operator.run("replay", "-o", "json")
    assert json.loads(result.stdout)["failure"] == "the answer was 409: sold out"


def test_the_log_and_the_trail_have_no_excerpt(operator):
    operator.park("quoted", error=b"card 4242 is wrong")
    gateway = operator.gateway
    eventually(lambda: gateway.story_of("quoted")["steps"][-1]["outcome"] == "parked")
    assert "card 4242" not in json.dumps(gateway.story_of("quoted")) + gateway.log.read_text()
