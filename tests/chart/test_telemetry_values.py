"""The values tracing and accessLog."""

from gateway.telemetry.tracing.settings import share_to_trace
from tests.support.helm import rendered


def containers(values):
    objects = rendered(values)
    names = ("edge", "broker", "controller")
    return [
        objects["Deployment", f"gateway-{name}"]["spec"]["template"]["spec"]["containers"][0]
        for name in names
    ]


def variables(container):
    """As the kubelet would set them, if each key of a Secret held `KEY=from-SECRET`."""

    def value(variable):
        return variable.get("value") or "{key}=from-{name}".format(**variable["valueFrom"]["secretKeyRef"])

    listed = [(each["name"], value(each)) for each in container.get("env", ())]
    assert len(dict(listed)) == len(listed)
    return dict(listed)


def test_by_default_nothing_is_traced_and_there_is_no_access_log():
    for container in containers({"broker": {"enabled": True}}):
        assert share_to_trace(variables(container)) is None
        assert {"--access-log", "--trust-producer-traces"}.isdisjoint(container["args"])


def test_the_values_reach_the_edge_and_the_brokers():
    tracing = {
        "endpoint": "http://c.test:4318",
        "sampleRatio": 0,
        "headersSecret": "otlp",
        "trustProducers": True,
    }
    own = [{"name": "OTEL_TRACES_SAMPLER_ARG", "value": "0.25"}]
    edge, broker, controller = containers(
        {"tracing": tracing, "accessLog": True, "broker": {"enabled": True, "extraEnv": own}}
    )
    assert [share_to_trace(variables(each)) for each in (edge, broker, controller)] == [0, 0.25, None]
    assert [variables(each)["OTEL_SERVICE_NAME"] for each in (edge, broker)] == [
        "gateway-edge",
        "gateway-broker",
    ]
    assert variables(edge)["OTEL_EXPORTER_OTLP_HEADERS"] == "headers=from-otlp"
    assert {"--access-log", "--trust-producer-traces"} <= set(edge["args"]) & set(broker["args"])
