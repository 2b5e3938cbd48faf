"""The editors' schema against the gateway's own parser."""

import copy
import json

import jsonschema_rs
import pytest

from gateway.control.resolver.kinds.table import MODELS, parse
from gateway.control.resources.faults import InvalidManifest
from gateway.control.resources.parsing.documents import read_documents
from scripts.write_crds import MANIFEST_SCHEMA, descriptions
from tests.rigs.manifests import resource, source, trigger
from tests.support import needs
from tests.support.guards import BLANK_GUARDS
from tests.support.webhooks import webhook_source

URL = "http://sink.test"
SERVICE = {"apiVersion": "v1", "kind": "Service", "name": "s"}
ADDRESS = {"address": {"url": URL}}
SCHEMA = jsonschema_rs.Draft7Validator(json.loads(MANIFEST_SCHEMA.read_text()))


def manifests_in(*files):
    return [each.value for file in files for each in read_documents(file.name, file.read_bytes())]


OURS = manifests_in(*sorted(needs.ROOT.glob("examples/*.yaml")), needs.ROOT / "tests/golden/every-kind.yaml")
SERVED = [each for each in OURS if type(parse(each)) in MODELS]


def faults_in(manifest):
    return [error.message for error in SCHEMA.iter_errors(manifest)]


def gateway_accepts(manifest):
    try:
        parse(manifest)
    except InvalidManifest:
        return False
    return True


def a_source(**spec):
    return source("s", spec.pop("sink", URL), **spec)[0]


def bounded(bounds):
    spec = {"broker": {"kind": "RedisBroker", "name": "b"}, "target": {"uri": URL}, "bounds": bounds}
    return resource("eventing.triggermesh.io/v1alpha1", "Trigger", "t", spec=spec)


ACCEPTED = {
    "another project's Broker": resource("other.test/v1", "Broker", "b", spec={"size": 3}),
    "an older version": resource("eventing.knative.dev/v1beta1", "Broker", "b"),
    "a blank spec": resource("eventing.knative.dev/v1", "Broker", "b", spec=None),
    "a flat destination": a_source(sink=SERVICE),
    "only an address": resource("targets.triggermesh.io/v1alpha1", "CloudEventsTarget", "t", status=ADDRESS),
    "an empty eventSource": webhook_source("w", URL, eventType="t", eventSource=""),
    "bounds in another case": bounded({"byID": {"Start": "1-0"}}),
    "bounds as numbers": bounded({"byId": {"start": 17}, "byDate": {"end": 1_900_000_000}}),
}
REFUSED = {
    "a misspelt key": a_source(credentails={}),
    "a misspelt key in a nested filter": trigger("t", "b", URL, filters=[{"not": {"exat": {"type": "a"}}}]),
    "a misspelt key of any case": bounded({"byIds": {}}),
    "a wrong type": a_source(rateLimiter={"requestsPerSecond": "10"}),
    "an unknown provider": webhook_source("w", URL, provider="gitbub"),
    "no sink": a_source() | {"spec": {"path": "/p"}},
    "an empty sink": a_source(sink={}),
    "no producer": a_source(credentials={}),
    "no spec and no address": resource("targets.triggermesh.io/v1alpha1", "CloudEventsTarget", "t"),
    "a wrong spec beside an address": webhook_source("w", URL) | {"status": ADDRESS},
    "two dialects in one filter": trigger("t", "b", URL, filters=[{"cesql": "true", "exact": {"id": "a"}}]),
    "an unknown version": resource("eventing.knative.dev/v2", "Broker", "b"),
    "a name in capitals": resource("eventing.knative.dev/v1", "Broker", "B"),
    "no kind": {"apiVersion": "v1"},
    **{
        f"a blank guard: {place}": a_source(**spec) for place, spec in BLANK_GUARDS.items() if place != "jwts"
    },
}


def test_the_schema_and_the_openapi_description_are_current():
    for path, text in descriptions().items():
        assert path.read_text() == text, "run `make crds`"


def test_the_examples_pass():
    assert [fault for manifest in OURS for fault in faults_in(manifest)] == []


def test_the_samples_pass():
    manifests = [each for each in manifests_in(*needs.shared("samples").glob("*.yaml")) if "kind" in each]
    assert len(manifests) > 10
    assert [fault for manifest in manifests for fault in faults_in(manifest)] == []


@pytest.mark.parametrize("case", ACCEPTED)
def test_an_unusual_form_that_the_gateway_accepts_passes(case):
    assert gateway_accepts(ACCEPTED[case])
    assert faults_in(ACCEPTED[case]) == []


@pytest.mark.parametrize("case", REFUSED)
def test_a_mistake_that_the_gateway_refuses_is_flagged(case):
    assert not gateway_accepts(REFUSED[case])
    assert faults_in(REFUSED[case])


@pytest.mark.parametrize("listed", [list, lambda items: {"apiVersion": "v1", "kind": "List", "items": items}])
def test_each_item_of_a_list_is_checked(listed):
    assert SCHEMA.is_valid(listed([a_source()]))
    assert not SCHEMA.is_valid(listed([a_source(), a_source(sink={})]))


def test_an_empty_document_passes():
    assert SCHEMA.is_valid(None)


def variants_of(value, change):
    """Yield copies of the value, in each of which `change(mapping, key)` has been applied to one key."""
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        if isinstance(value, dict):
            yield change(value, key)
        for inner in variants_of(value[key], change):
            variant = copy.copy(value)
            variant[key] = inner
            yield variant


def without(mapping, key):
    return {name: value for name, value in mapping.items() if name != key}


def test_no_change_that_the_gateway_accepts_is_flagged():
    changes = [without, *(lambda old, key, new=new: old | {key: new} for new in (None, "", 0, True, [], {}))]
    variants = [variant for each in SERVED for change in changes for variant in variants_of(each, change)]
    flagged = [variant for variant in variants if not SCHEMA.is_valid(variant)]
    assert len(flagged) > 1000
    assert list(filter(gateway_accepts, flagged)) == []


def test_every_misspelt_key_of_a_spec_that_the_gateway_refuses_is_flagged():
    def misspelt(mapping, key):
        return without(mapping, key) | {f"{key}x": mapping[key]}

    variants = [each | {"spec": spec} for each in SERVED for spec in variants_of(each.get("spec"), misspelt)]
    refused = [variant for variant in variants if not gateway_accepts(variant)]
    assert len(refused) > 100
    assert list(filter(SCHEMA.is_valid, refused)) == []
