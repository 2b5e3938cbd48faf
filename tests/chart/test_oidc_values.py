"""The values oidc and trustBundles."""

import json

import pytest

from tests.support.helm import rendered


def pod_spec(objects, component):
    return objects["Deployment", f"gateway-{component}"]["spec"]["template"]["spec"]


def test_by_default_nobody_may_touch_accounts_or_tokens():
    objects = rendered({"broker": {"enabled": True}})
    rules = json.dumps([each.get("rules") for each in objects.values()])
    assert ("secrets" in rules, "serviceaccounts" in rules, "tokenreviews" in rules) == (True, False, False)
    assert "--oidc" not in pod_spec(objects, "controller")["containers"][0]["args"]


def test_a_long_lifetime_reaches_the_controller_in_plain_digits(everything):
    arguments = pod_spec(everything, "controller")["containers"][0]["args"]
    assert {"--oidc", "--oidc-token-lifetime=2592000s"} <= set(arguments)


def test_knative_may_read_the_served_sources(everything):
    role = everything["ClusterRole", "events:gateway:source-observer"]
    assert role["metadata"]["labels"]["duck.knative.dev/source"] == "true"
    rule = {"apiGroups": ["sources.triggermesh.io"], "resources": ["cloudeventssources"]}
    assert role["rules"] == [rule | {"verbs": ["get", "list", "watch"]}]


@pytest.mark.parametrize("component", ["edge", "broker"])
def test_each_trust_bundle_is_mounted_where_a_flag_names_it(everything, component):
    spec = pod_spec(everything, component)
    (container,) = spec["containers"]
    config_maps = {each["name"]: each.get("configMap", {}).get("name") for each in spec["volumes"]}
    mounted = {each["mountPath"]: config_maps[each["name"]] for each in container["volumeMounts"]}
    folders = [each.partition("=")[2] for each in container["args"] if each.startswith("--trust-bundle=")]
    assert [mounted[folder] for folder in folders] == ["company.authorities", "knative-bundle"]
