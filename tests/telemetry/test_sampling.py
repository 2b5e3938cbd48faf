"""Which requests are traced, without a process or the SDK."""

import pytest

from gateway.errors import ConfigError
from gateway.telemetry.series import CounterSeries
from gateway.telemetry.tracing.headers import parse_traceparent
from gateway.telemetry.tracing.settings import share_to_trace
from gateway.telemetry.tracing.tracer import TraceLimits, Tracer

TRACE = "0af7651916cd43dd8448eb211c80319c"
ON = {"OTEL_EXPORTER_OTLP_ENDPOINT": "http://collector.test:4318"}


def flagged(flags):
    return {"traceparent": f"00-{TRACE}-b7ad6b7169203331-{flags}", "tracestate": "vendor=1"}


def tracer(share, clock=lambda: 0, over_limit=None, **limits):
    return Tracer(share, TraceLimits(**limits), lambda _: None, over_limit or CounterSeries(), clock)


def test_an_outside_producer_cannot_force_a_trace():
    context = flagged("01")
    assert tracer(0).begin(context, is_from_inside=False) is None
    passed_on = parse_traceparent(context.pop("traceparent"))
    assert (passed_on.is_sampled, passed_on.trace != int(TRACE, 16), context) == (False, True, {})


def test_an_outside_producer_cannot_prevent_a_trace():
    assert tracer(1).begin(flagged("00"), is_from_inside=False)
    assert tracer(1).begin({}, is_from_inside=False, user_agent="cloudevents-gateway/1")


@pytest.mark.parametrize(("flags", "is_sampled"), [("00", False), ("01", True), ("02", False), ("03", True)])
@pytest.mark.parametrize("is_from_inside", [True, False])
def test_a_trusted_callers_flag_is_obeyed(flags, is_sampled, is_from_inside):
    context = flagged(flags)
    span = tracer(not is_sampled, trusts_producers=not is_from_inside).begin(context, is_from_inside)
    assert (span and span.id.trace) == (int(TRACE, 16) if is_sampled else None)
    assert context == flagged(flags)


@pytest.mark.parametrize(
    "text", ["", "00-a-b-01", f"00-{'0' * 32}-{'1' * 16}-01", f"ff-{TRACE}-{'1' * 16}-01"]
)
def test_an_invalid_header_begins_a_new_trace(text):
    span = tracer(1).begin({"traceparent": text}, is_from_inside=True)
    assert (span.parent, span.links) == (None, [])


def test_about_the_given_share_is_traced():
    tenth = tracer(0.1, per_second=100_000)
    # That is over twelve standard deviations either way.
    assert 1450 < sum(bool(tenth.begin({}, is_from_inside=False)) for _ in range(20_000)) < 2550


def test_new_and_continued_traces_each_have_a_limit_a_second():
    now, over_limit = 0, CounterSeries()
    limited = tracer(1, lambda: now, over_limit, per_second=10)
    assert sum(bool(limited.begin({}, is_from_inside=False)) for _ in range(100)) == 10
    assert sum(bool(limited.resume(flagged("01"))) for _ in range(100)) == 40
    context = flagged("01")
    assert (limited.begin(context, is_from_inside=True), context) == (None, flagged("00"))
    assert over_limit.value == 151
    now = 1
    assert limited.begin({}, is_from_inside=False)


@pytest.mark.parametrize(
    ("variables", "share"),
    [
        ({}, None),
        ({"OTEL_SERVICE_NAME": "x", "OTEL_EXPORTER_OTLP_ENDPOINT": ""}, None),
        (ON, 1),
        ({"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": "https://collector.test/v1/traces"}, 1),
        (ON | {"OTEL_SDK_DISABLED": "TRUE"}, None),
        (ON | {"OTEL_TRACES_EXPORTER": "none"}, None),
        (ON | {"OTEL_TRACES_SAMPLER": "always_off"}, None),
        (ON | {"OTEL_TRACES_SAMPLER": "parentbased_always_off"}, 0),
        (ON | {"OTEL_TRACES_SAMPLER": "parentbased_traceidratio", "OTEL_TRACES_SAMPLER_ARG": " 0.25"}, 0.25),
        (
            ON
            | {"OTEL_EXPORTER_OTLP_PROTOCOL": "grpc", "OTEL_EXPORTER_OTLP_TRACES_PROTOCOL": "http/protobuf"},
            1,
        ),
    ],
)
def test_the_variables_decide_the_share(variables, share):
    assert share_to_trace(variables) == share


@pytest.mark.parametrize(
    ("variables", "fix"),
    [
        ({"OTEL_EXPORTER_OTLP_ENDPOINT": "collector.test:4318"}, "must be a URL"),
        (ON | {"OTEL_EXPORTER_OTLP_PROTOCOL": "grpc"}, "Use http/protobuf"),
        (ON | {"OTEL_TRACES_SAMPLER": "jaeger_remote"}, "Use always_on"),
        (ON | {"OTEL_TRACES_SAMPLER": "traceidratio", "OTEL_TRACES_SAMPLER_ARG": "1%"}, "from 0 to 1"),
        (ON | {"OTEL_TRACES_SAMPLER": "traceidratio", "OTEL_TRACES_SAMPLER_ARG": "nan"}, "from 0 to 1"),
    ],
)
def test_a_wrong_variable_gets_its_fix(variables, fix):
    with pytest.raises(ConfigError, match=fix):
        share_to_trace(variables)


COLLECTOR = {"OTEL_EXPORTER_OTLP_ENDPOINT": "https://collector.test"}


@pytest.mark.parametrize("name", ["OTEL_EXPORTER_OTLP_HEADERS", "OTEL_EXPORTER_OTLP_TRACES_HEADERS"])
@pytest.mark.parametrize("wrong", ["Authorization: Bearer hush", "key=hush%0Ax", 'key="hush"', "hush"])
def test_a_wrong_header_is_named_by_its_place_and_not_repeated(name, wrong):
    with pytest.raises(ConfigError, match=f"Entry 2 of {name}") as raised:
        share_to_trace(COLLECTOR | {name: f"a=b,{wrong}"})
    assert "hush" not in str(raised.value)


def test_headers_may_be_percent_encoded_or_not():
    headers = "Authorization=Basic YQ==, x-key = a%20b%2Cc,empty=,"
    assert share_to_trace(COLLECTOR | {"OTEL_EXPORTER_OTLP_HEADERS": headers}) == 1


@pytest.mark.parametrize("name", ["CERTIFICATE", "TRACES_CERTIFICATE", "CLIENT_KEY", "CLIENT_CERTIFICATE"])
def test_a_missing_tls_file_is_named(tmp_path, name):
    variables = COLLECTOR | {f"OTEL_EXPORTER_OTLP_{name}": str(tmp_path / "file.pem")}
    with pytest.raises(ConfigError, match=f"OTEL_EXPORTER_OTLP_{name} names"):
        share_to_trace(variables)
    (tmp_path / "file.pem").touch()
    assert share_to_trace(variables) == 1
