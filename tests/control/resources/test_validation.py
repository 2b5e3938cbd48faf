import pytest

from gateway.control.resolver.kinds.table import parse
from gateway.control.resources.faults import InvalidManifest
from tests.rigs.manifests import source

REF = {"apiVersion": "v1", "kind": "Service", "name": "web"}
FROM_SECRET = {"valueFromSecret": {"name": "n", "key": "k"}}


def fault_of(manifest):
    with pytest.raises(InvalidManifest) as caught:
        parse(manifest)
    return str(caught.value)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"credentails": {}}, "spec.credentails is not a known key; did you mean 'credentials'?"),
        ({"basicAuths": []}, "it belongs under spec.credentials"),
        ({"rateLimiter": {"requestsPerSecond": 1, "gte": 1}}, "gte is not a known key; the keys here are"),
        ({"path": {"text": "a"}}, "put it in quotes if it starts with { or ["),
        ({"credentials": None}, "spec.credentials is empty"),
        ({"credentials": {}}, "spec.credentials needs at least one entry"),
        ({"credentials": {"basicAuths": []}}, "needs at least one entry"),
        (
            {"credentials": {"basicAuths": [{"username": "a:b", "password": FROM_SECRET}]}},
            "[0].username cannot",
        ),
        (
            {"credentials": {"basicAuths": [{"username": "u", "password": {"value": "hunter2"}}]}},
            "valueFromSecret",
        ),
        ({"adapterOverrides": {"pubic": False}}, "did you mean 'public'?"),
        ({"adapterOverrides": {"public": "false"}}, "must be true or false"),
        ({"rateLimiter": {"requestsPerSecond": -1}}, "greater than or equal to 0"),
        ({"rateLimiter": {"requestsPerSecond": 0.5}}, "whole number"),
        ({"rateLimiter": {"requestsPerSecond": 1, "retryAfter": "x"}}, "'seconds' or 'unixNanos'"),
        ({"path": "/a?b"}, "no query"),
        ({"ceOverrides": {"extensions": {"a-b": "x"}}}, "illegal name"),
        ({"ceOverrides": {"extensions": {"a": "x\r\ny: z"}}}, "control character"),
        ({"ceOverrides": {"extensions": {"id": "x"}}}, "cannot set 'id'"),
        ({"ceOverrides": {"extensions": {"type": ""}}}, "needs a value"),
        ({"sink": {}}, "needs a ref or a uri"),
        ({"sink": {"uri": "ftp://u:hunter2@a.test"}}, "http:// or https://"),
        ({"sink": {"uri": "http://u:hunter2/x@a.test"}}, "bad host or port"),
        ({"sink": {"uri": "http://u:2024/hunter2@a.test"}}, "percent-encode"),
        ({"sink": {"ref": REF, "uri": "http://u:[hunter2]@a.test"}}, "must be relative"),
        ({"sink": {"ref": REF, "uri": "/\t/other.test"}}, "must be relative"),
        ({"sink": {"uri": "http://a.test/\r\nx: y"}}, "control character"),
        ({"sink": {"ref": REF, "uri": "//other.test/"}}, "must be relative"),
    ],
)
def test_a_fault_in_a_spec_is_told_with_its_fix_and_without_its_value(spec, message):
    (manifest,) = source("s", "http://a.test")
    fault = fault_of(manifest | {"spec": manifest["spec"] | spec})
    assert message in fault
    assert "hunter2" not in fault


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"credentials": {}}, "it belongs under spec"),
        ({"kind": "CloudEventSource"}, "did you mean CloudEventsSource?"),
        ({"apiVersion": "sources.triggermesh.io/v1"}, "must be sources.triggermesh.io/v1alpha1"),
        ({"kind": None}, "needs both apiVersion and kind"),
        ({"metadata": {"name": "a/b"}}, "Kubernetes name"),
    ],
)
def test_a_source_that_is_nearly_right_is_not_skipped(change, message):
    assert message in fault_of(source("s", "http://a.test")[0] | change)


def test_a_secret_reads_as_in_kubernetes_and_never_shows_its_values():
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "n"}, "type": "Opaque"}
    parsed = parse(secret | {"data": {"a": "aHVu\ndGVyMg==\n", "b": "eA=="}, "stringData": {"b": "wins"}})
    assert [parsed.value(key) for key in "abc"] == [b"hunter2", b"wins", None]
    assert "hunter2" not in repr(parsed)
    assert (
        fault_of(secret | {"data": {"a": "hunter2"}})
        == "data.a is not base64; encode it, or move it to stringData"
    )
    assert fault_of(secret | {"stringData": {"a": 1234}}).startswith(
        "stringData.a must be text; put a number"
    )
