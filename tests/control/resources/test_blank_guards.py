"""A guard that is written with no value is an error. It is never silently off."""

import json

import pytest

from gateway.control.resolver.kinds.table import parse
from gateway.control.resources.faults import InvalidManifest
from tests.rigs.manifests import broker, source
from tests.support.guards import BLANK_GUARDS
from tests.support.plans import resolved


def without_nulls(value):
    if isinstance(value, dict):
        return {key: without_nulls(inner) for key, inner in value.items() if inner is not None}
    return [without_nulls(each) for each in value] if isinstance(value, list) else value


def as_kubectl_applies(manifest):
    record = {"kubectl.kubernetes.io/last-applied-configuration": json.dumps(manifest)}
    return without_nulls(manifest) | {"metadata": manifest["metadata"] | {"annotations": record}}


@pytest.mark.parametrize("stored", [dict, as_kubectl_applies])
@pytest.mark.parametrize("key", BLANK_GUARDS)
def test_a_blank_guard_is_an_error_that_names_its_key(key, stored):
    (manifest,) = source("s", "http://a.test", **BLANK_GUARDS[key])
    with pytest.raises(InvalidManifest, match=rf"{key}.*(empty|at least one)"):
        parse(stored(manifest))


def test_a_blank_tls_switch_does_not_send_the_password_in_clear():
    (status,) = resolved(broker("b", "Redis", {"redis.tls-enabled": None})).statuses
    assert "redis.tls-enabled is empty" in status.problems[0].message
