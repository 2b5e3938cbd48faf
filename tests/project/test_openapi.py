"""The OpenAPI description against a running gateway."""

import json
import re

import jsonschema_rs
import pytest
import yaml

from gateway.errors import Reason
from gateway.events.attributes import REQUIRED
from gateway.http.server.problems import STATUS
from scripts.write_crds import OPENAPI
from tests.rigs.manifests import source
from tests.support.producers import from_secret
from tests.support.webhooks import JSON, from_github, github_source, keys, webhook_source
from tests.support.wire import ATTRIBUTES, BATCH, BINARY, STRUCTURED, basic, batch_of, envelope

DOCUMENT = yaml.load(OPENAPI.read_text(), yaml.CSafeLoader)
OPERATIONS = DOCUMENT["paths"]["/{path}"]
SHARED_FLAGS = ("--max-body", "4KiB", "--max-batch", "3")
OF_HTTP_ITSELF = {"connection", "content-length", "content-type", "date", "x-content-type-options"}
TOKEN = {"authorization": "Bearer the-token-of-the-shop"}


def shared_resources(sink_url):
    producer = {"name": "shop", "token": from_secret("token"), "allow": [{"prefix": {"type": "lab."}}]}
    producer["rateLimiter"] = {"requestsPerSecond": 1000}
    return [
        *source("open", sink_url, path="/open/a", schemas=[{"type": "typed", "schema": {"type": "array"}}]),
        *source("basic", sink_url, {"ann": "secret"}, path="/basic"),
        *source("token", sink_url, path="/token", credentials={"bearerTokens": [producer]}),
        *source(
            "quota", sink_url, path="/quota", credentials={"bearerTokens": [producer | {"quota": "1/day"}]}
        ),
        *source("limited", sink_url, path="/limited", rateLimiter={"requestsPerSecond": 5}),
        *source("broken", {"ref": {"apiVersion": "x.test/v1", "kind": "X", "name": "x"}}, path="/broken"),
        webhook_source("plain", sink_url, eventType="plain"),
        github_source("github", sink_url),
        keys(token="the-token-of-the-shop"),
    ]


def resolved(node):
    if "$ref" not in node:
        return node
    _, _, section, name = node["$ref"].split("/")
    return DOCUMENT["components"][section][name]


def faults_in(value, schema):
    whole = schema | {"components": DOCUMENT["components"]}
    validator = jsonschema_rs.Draft202012Validator(whole, validate_formats=True)
    return [error.message for error in validator.iter_errors(value)]


def assert_is_described(answer, method="post"):
    responses = OPERATIONS[method]["responses"]
    described = resolved(responses.get(str(answer.status)) or responses[f"{answer.status // 100}XX"])
    headers = {name.lower(): resolved(header) for name, header in described["headers"].items()}
    sent = {name.lower(): value for name, value in answer.headers.items()}
    assert {name for name, header in headers.items() if header.get("required")} <= sent.keys()
    for name in sent.keys() - OF_HTTP_ITSELF:
        assert faults_in(sent[name], headers[name]["schema"]) == []
    if "content" in described:
        problem = json.loads(answer.body)
        assert faults_in(problem, described["content"][sent["content-type"]]["schema"]) == []
        assert problem.keys() <= DOCUMENT["components"]["schemas"]["Problem"]["properties"].keys()
        assert problem["requestId"] == sent["x-request-id"]
    else:
        assert answer.body == b""


REQUESTS = {
    "binary": (202, "/open/a", BINARY),
    "an encoded slash": (202, "/open%2Fa", BINARY),
    "structured": (202, "/open/a", STRUCTURED, envelope()),
    "batch": (202, "/open/a", BATCH, batch_of(1, 2)),
    "a password": (202, "/basic", BINARY | basic("ann:secret")),
    "a producer with limits": (202, "/token", BINARY | TOKEN),
    "a plain webhook": (204, "/plain", JSON, b"{}"),
    "a signed webhook": (200, "/github", from_github(b"{}"), b"{}"),
    "an invalid event": (400, "/open/a", BINARY | {"ce-id": ""}),
    "an invalid event in a batch": (400, "/open/a", BATCH, batch_of(1, "")),
    "bad gzip": (400, "/open/a", BINARY | {"content-encoding": "gzip"}, b"not gzip"),
    "no credentials": (401, "/basic", BINARY),
    "a wrong signature": (401, "/github", from_github(b"[]"), b"{}"),
    "a type that is not allowed": (403, "/token", BINARY | TOKEN | {"ce-type": "other"}),
    "no route": (404, "/nowhere", BINARY),
    "a wrong method": (405, "/open/a", BINARY, b"", "DELETE"),
    "a large body": (413, "/open/a", BINARY, b"x" * 5000),
    "a large batch": (413, "/open/a", BATCH, batch_of(1, 2, 3, 4)),
    "no event": (415, "/open/a", JSON, b"{}"),
    "data against its schema": (422, "/open/a", STRUCTURED, envelope(type="typed", data={})),
    "a batch over the quota": (413, "/quota", BATCH | TOKEN, batch_of(1, 2)),
    "large headers": (431, "/open/a", BINARY | {"padding": "x" * 17_000}),
    "a broken source": (503, "/broken", BINARY),
}


@pytest.mark.parametrize("case", REQUESTS)
def test_the_response_is_as_described(shared, case):
    status, *request = REQUESTS[case]
    answer = shared.post(*request)
    assert answer.status == status
    assert_is_described(answer)


@pytest.mark.parametrize("status", [200, 201, 301, 400, 404, 413, 415, 422, 429, 500, 503])
def test_the_response_to_each_status_of_a_sink_is_as_described(shared, status):
    shared.sink.answer = lambda _received: status
    assert_is_described(shared.post("/open/a", method="PUT"), "put")
    assert shared.sink.received


@pytest.mark.parametrize(("path", "status"), [("/basic", 200), ("/limited", 200), ("/nowhere", 404)])
def test_the_response_to_a_validation_request_is_as_described(shared, path, status):
    answer = shared.post(path, {"webhook-request-origin": "sender.test"}, method="OPTIONS")
    assert answer.status == status
    assert_is_described(answer, "options")


def test_the_examples_are_accepted(shared):
    content = resolved(OPERATIONS["post"]["requestBody"])["content"]
    for headers in (STRUCTURED, BATCH):
        example = content[headers["content-type"]]["example"]
        assert shared.post("/open/a", headers, json.dumps(example).encode()).status == 202
    parameters = map(resolved, OPERATIONS["post"]["parameters"])
    headers = {each["name"]: each["example"] for each in parameters if "example" in each}
    assert shared.post("/open/a", headers).status == 202


@pytest.mark.parametrize(
    "change",
    [
        *({name: value} for name in REQUIRED for value in ("", None)),
        *({"specversion": version} for version in ("0.3", "2.0")),
        *({"time": time} for time in ("2031-02-03T04:05:06Z", "yesterday", None)),
        *({"extension": value} for value in ("a", 1, True, None, 1.5, [])),
        {"subject": 1},
        {"an-extension": "a"},
        {"data_base64": "YQ=="},
    ],
    ids=str,
)
def test_the_schema_of_an_event_agrees_with_the_gateway(shared, change):
    faults = faults_in(ATTRIBUTES | change, {"$ref": "#/components/schemas/Event"})
    assert shared.post("/open/a", STRUCTURED, envelope(**change)).status == (400 if faults else 202)


def test_every_reason_is_described_under_its_status():
    for reason in Reason:
        response = resolved(OPERATIONS["post"]["responses"][str(STATUS[reason])])
        _, own = response["content"]["application/problem+json"]["schema"]["allOf"]
        assert reason in own["properties"]["reason"]["enum"]


def test_every_reference_leads_to_a_component():
    references = set(re.findall(r"\$ref: '(.*)'", OPENAPI.read_text()))
    assert len(references) > 20
    assert all(resolved({"$ref": each}) for each in references)
