"""Seeded damage to one manifest of many. Nothing raises, no source opens, and no other resource changes."""

import copy
import re

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from msgspec import structs

from gateway.control.controller.conditions import render
from gateway.control.feeds.files import FileFeed
from gateway.control.feeds.plan_secret import decode_plan
from gateway.control.resolver.driver import resolve
from gateway.control.resolver.settings import ClusterPolicy
from gateway.edge.auth import passwords
from gateway.plan import codec
from tests.support.mutations import damaged_hashes, mutated
from tests.support.needs import ROOT
from tests.support.plans import catalog_of, placed, settings_with
from tests.support.triggermesh import CORE

TEMPLATE = "https://events.test/{namespace}"
SHOP = list(yaml.safe_load_all((ROOT / "tests/golden/every-kind.yaml").read_text()))
BYSTANDERS = placed(SHOP, namespace="other")


def name_in_plan(manifest):
    prefix = "" if manifest["kind"] == "CloudEventsSource" else f"{manifest['kind'].lower()}/"
    if (manifest["apiVersion"], manifest["kind"]) == (CORE, "Trigger"):
        prefix += "triggermesh/"
    return f"{prefix}shop/{manifest['metadata']['name']}"


def entries(plan):
    """Each resource's part of the Plan, by its name."""
    found = {}
    for broker in plan.brokers:
        reader = "trigger" if "broker/" in broker.name else "subscription"
        found |= {f"{reader}/{each.name}": [each] for each in broker.triggers}
    for each in (
        *plan.sources,
        *(structs.replace(each, triggers=()) for each in plan.brokers),
        *plan.schedules,
    ):
        found.setdefault(each.name, []).append(each)
    return found


def refers_to(manifest, target):
    """Whether the manifest may name the target. A Trigger that names no Broker names `default`."""
    words = re.findall(r"[-\w]+", str(manifest.get("spec") or manifest.get("data")))
    implied = ["default"] if manifest["kind"] == "Trigger" and "broker" not in manifest["spec"] else []
    return target["metadata"]["name"] in words + implied


def affected_by(damaged):
    """The names of the damaged resource, and of all that depend on it."""
    found = [damaged]
    for target in found:
        found += [each for each in SHOP if each not in found and refers_to(each, target)]
    # This source waits for the route of `orders`.
    return {*map(name_in_plan, found), "shop/same-route"}


@st.composite
def one_damaged(draw):
    """Damage one of shop's own manifests. The operator's ConfigMap is everyone's, so it is left whole."""
    own = [index for index, each in enumerate(SHOP) if each["metadata"]["namespace"] == "shop"]
    index = draw(st.sampled_from(own))
    return index, draw(mutated(SHOP[index]))


def is_a_bug(status):
    return any(problem.reason == "InternalError" for problem in status.problems)


def assert_contained(before, after, damaged):
    assert decode_plan(codec.encode(after.plan)) == after.plan
    was_open = {each.name for each in before.plan.sources if each.access is None and each.can_serve}
    now_open = {each.name for each in after.plan.sources if each.access is None and each.can_serve}
    if "credentials" in damaged.get("spec", ()):
        assert now_open <= was_open | {"shop/same-route"}
    old, new, affected = entries(before.plan), entries(after.plan), affected_by(damaged)
    assert [name for name in old if name not in affected and old[name] != new.get(name)] == []


@pytest.fixture(scope="module")
def undamaged_cluster():
    settings = settings_with(TEMPLATE, cluster=ClusterPolicy(standalone=True))
    return settings, resolve(catalog_of(SHOP + BYSTANDERS), settings)


@given(case=one_damaged())
def test_damage_in_a_cluster_stays_with_its_resource(undamaged_cluster, case):
    (settings, before), (index, damaged) = undamaged_cluster, case
    # The API server vouches for the type and the name.
    damaged |= {key: SHOP[index][key] for key in ("apiVersion", "kind")}
    metadata = damaged.get("metadata") if isinstance(damaged.get("metadata"), dict) else {}
    damaged["metadata"] = metadata | {key: SHOP[index]["metadata"][key] for key in ("name", "namespace")}
    manifests = [*SHOP[:index], damaged, *SHOP[index + 1 :], *BYSTANDERS]
    after = resolve(catalog_of(manifests), settings, before.holdings)
    assert_contained(before, after, SHOP[index])
    assert all(render(status, 1, {}, "now") for status in after.statuses)
    # Half a character is the one damage that no parser lets through, so only the boundary meets it.
    assert "\\ud800" in ascii(damaged) or not any(map(is_a_bug, after.statuses))


@pytest.fixture(scope="module")
def loaded(tmp_path_factory):
    """A feed that has read each of shop's manifests from a file of its own."""
    folder = tmp_path_factory.mktemp("manifests")
    for index, manifest in enumerate(SHOP):
        (folder / f"{index:02}.yaml").write_text(yaml.safe_dump(manifest))
    (folder / "other.yaml").write_text(yaml.safe_dump_all(BYSTANDERS))
    return folder, FileFeed([folder], settings_with(TEMPLATE))


@given(case=one_damaged())
def test_damage_in_the_files_stays_with_its_resource(loaded, case):
    (folder, feed), (index, damaged) = loaded, case
    file = folder / f"{index:02}.yaml"
    before, _ = feed.load()
    # A copy, so that every case starts from the Plan of the undamaged files.
    feed = copy.copy(feed)
    file.write_text(yaml.safe_dump(damaged, sort_keys=False))
    try:
        after, _ = feed.load()
    finally:
        file.write_text(yaml.safe_dump(SHOP[index]))
    assert_contained(before, after, SHOP[index])
    assert not any(map(is_a_bug, after.statuses))


@given(damaged_hashes)
def test_a_damaged_hash_is_refused_or_can_be_checked(stored):
    try:
        verifier = passwords.verifier_for(stored.encode(errors="surrogatepass"), b"key", "owner")
    except ValueError:
        return
    if passwords.is_slow(verifier):
        assert not passwords.matches_hash(stored.encode(errors="surrogatepass"), verifier)
