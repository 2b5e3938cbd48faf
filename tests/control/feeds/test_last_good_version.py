"""What a reload keeps when a part of the files is invalid."""

import json
import os
from pathlib import Path

import pytest

from gateway.control.feeds.files import FileFeed
from tests.rigs.manifests import broker, reference_to, resource, source, trigger, write
from tests.support.folder import OTHER, SECRET, SOURCE, with_spec
from tests.support.plans import settings_with

DAMAGED_SOURCES = {
    "misspelt key": [with_spec(SOURCE, ratelimiter={})],
    "misspelt kind": [SOURCE | {"kind": "CloudEventSource"}],
    "wrong version": [SOURCE | {"apiVersion": "v1"}],
    "misspelt group": [SOURCE | {"apiVersion": "sources.triggermesh.oi/v1alpha1"}],
    "no kind": [SOURCE | {"kind": None}],
    "name in capitals": [SOURCE | {"metadata": {"name": "Shop"}}],
    "blank namespace": [SOURCE | {"metadata": {"name": "shop", "namespace": None}}],
    "misspelt name key": [SOURCE | {"metadata": {"nme": "shop"}}],
    "no name": [SOURCE | {"metadata": 5}],
    "twice": [SOURCE, with_spec(SOURCE, path="/elsewhere")],
    "not YAML": "{",
    "cut before a guard": [with_spec(SOURCE, path="/cut"), {"allow": [{"exact": {"type": "a"}}]}],
    "cut in two": [SOURCE | {"spec": {"sink": {"uri": "http://a.test"}}}, {"credentials": {}}],
}


@pytest.mark.parametrize("damage", DAMAGED_SOURCES)
def test_a_damaged_source_keeps_its_last_good_version(folder, damage):
    before = folder.load(a=[SOURCE], b=[SECRET])
    assert folder.load(a=DAMAGED_SOURCES[damage]) == before
    assert folder.problems[-1].endswith(" good version stays in force for CloudEventsSource default/shop.")
    assert folder.load(c=[OTHER]).keys() == {"default/shop", "default/other"}


@pytest.mark.parametrize("damage", DAMAGED_SOURCES)
def test_a_damaged_source_does_not_keep_its_deleted_secret(folder, damage):
    folder.load(a=[SOURCE], b=[SECRET])
    assert not folder.load(a=DAMAGED_SOURCES[damage], b=None)["default/shop"].can_serve


def test_each_broken_file_is_one_problem_that_says_briefly_what_is_kept(folder):
    folder.load(a=[OTHER], b=[source(f"s{n}", "http://a.test", path=f"/{n}")[0] for n in range(9)])
    folder.load(a="{", b="{")
    one, many = folder.problems
    assert "a.yaml" in one
    assert one.endswith(". The last good version stays in force for CloudEventsSource default/other.")
    assert "b.yaml" in many
    assert many.endswith(". The last good version stays in force for 9 objects.")


def test_other_changes_in_the_same_file_take_effect(folder):
    folder.load(a=[SOURCE, SECRET, OTHER])
    after = folder.load(a=[SOURCE, with_spec(OTHER, ratelimiter={})])
    assert (after["default/shop"].can_serve, after["default/other"].can_serve) == (False, True)


@pytest.mark.parametrize(
    "damage",
    [{"stringData": 5}, {"kind": "secret"}, {"apiVersion": "V1"}, {"metadata": {"nme": "shop"}}],
    ids=str,
)
def test_a_damaged_secret_keeps_its_last_good_version_also_beside_a_stale_copy(folder, damage):
    before = folder.load(a=[SOURCE, SECRET])
    _, stale = source("shop", "http://a.test", {"u": "revoked"})
    assert folder.load(a=[SOURCE, SECRET | damage], backup=[stale]) == before


def test_the_last_good_version_goes_with_its_file(folder):
    folder.load(a=[SOURCE, SECRET], b=[OTHER])
    folder.load(a="{")
    assert (folder.load(a=None).keys(), folder.problems) == ({"default/other"}, [])


@pytest.mark.parametrize("damage", DAMAGED_SOURCES)
def test_a_stale_copy_does_not_take_over_while_the_original_is_damaged(folder, damage):
    before = folder.load(a=[SOURCE], b=[SECRET])
    assert folder.load(backup=source("shop", "http://a.test", path="/shop")) == before
    assert folder.load(a=DAMAGED_SOURCES[damage]) == before
    assert folder.load(a=[SOURCE]) == before


@pytest.mark.parametrize("damage", DAMAGED_SOURCES)
def test_the_last_good_version_follows_its_file_to_a_new_name(folder, damage):
    before = folder.load(a=[SOURCE], b=[SECRET])
    folder.load(a=DAMAGED_SOURCES[damage])
    assert folder.load(a=None, renamed=DAMAGED_SOURCES[damage]) == before


def test_a_file_name_that_is_not_utf_8_still_gives_a_problem_that_can_be_shown(folder):
    folder.load(a=[OTHER])
    folder.load(**{os.fsdecode(b"caf\xe9"): "{"})
    assert "caf\ufffd.yaml:" in folder.problems[0]


@pytest.mark.parametrize("mode", [0o000, 0o444])
def test_a_folder_that_may_not_be_searched_keeps_what_it_held(tmp_path, monkeypatch, mode):
    monkeypatch.chdir(tmp_path)
    tmp_path.chmod(0o755)
    Path("team/shop").mkdir(parents=True)
    write(Path("team/shop/a.yaml"), [SOURCE, SECRET])
    feed = FileFeed([Path()], settings_with())
    before, _ = feed.load()
    Path("team").chmod(mode)
    user = os.geteuid()
    # Root may search any folder.
    os.seteuid(user or 65534)
    try:
        after, manifests = feed.load()
    finally:
        os.seteuid(user)
        Path("team").chmod(0o755)
    assert after.plan == before.plan
    assert "Permission denied" in manifests.problems[0]


def test_a_broken_file_keeps_its_objects_when_a_copy_of_it_is_deleted(folder):
    before = folder.load(a_copy=[SOURCE, SECRET], original=[SOURCE, SECRET])
    folder.load(original="{")
    assert folder.load(a_copy=None) == before


def test_an_object_that_moves_out_of_a_broken_file_takes_its_new_version_once_that_is_fixed(folder):
    before = folder.load(a=[SOURCE, SECRET])
    assert folder.load(a="{", b=[with_spec(SOURCE, path="/moved")]) == before
    assert folder.load(a=[SECRET])["default/shop"].routes[0].path == "/moved"


@pytest.mark.parametrize(
    "change",
    [
        {"b": [SECRET | {"metadata": {"name": "another", "namespace": None}}]},
        {"b": None, "backup": [SECRET | {"stringData": 5}]},
    ],
    ids=["another invalid Secret beside it", "an invalid copy elsewhere"],
)
def test_a_deleted_secret_is_revoked_whatever_else_is_invalid(folder, change):
    folder.load(a=[SOURCE], b=[SECRET])
    assert not folder.load(**change)["default/shop"].can_serve


def test_a_secret_is_rotated_beside_a_manifest_with_no_name(folder):
    before = folder.load(a=[SOURCE, SECRET])
    _, rotated = source("shop", "http://a.test", {"u": "new"})
    after = folder.load(a=[SOURCE, rotated, SECRET | {"metadata": 5}])
    assert after["default/shop"].access != before["default/shop"].access


def test_a_deleted_source_goes_though_a_new_one_has_an_invalid_name(folder):
    folder.load(a=[SOURCE, SECRET])
    after = folder.load(a=[OTHER | {"metadata": {"name": "New_One"}}, SECRET])
    assert {name: each.can_serve for name, each in after.items()} == {"default/new-one": False}


@pytest.mark.parametrize(
    "damage",
    sorted(DAMAGED_SOURCES.keys() - {"twice", "no kind", "not YAML", "cut in two", "cut before a guard"}),
)
def test_a_new_source_that_is_invalid_gets_a_closed_route(folder, damage):
    folder.load(a=[OTHER])
    _, new = folder.load(b=json.dumps(DAMAGED_SOURCES[damage])).values()
    assert (new.routes[0].path, new.can_serve, folder.reasons) == ("/shop", False, {new.name: "InvalidSpec"})


POLICY = resource("eventing.knative.dev/v1alpha1", "EventPolicy", "p", spec={})
DAMAGED_POLICIES = [
    {"apiVersion": "eventing.knative.de/v1alpha1"},
    {"apiVersion": "v1alpha1"},
    {"apiVersion": "messaging.knative.dev/v1alpha1"},
    {"kind": "EventPolcy"},
    {"metadata": {"name": "p", "namspace": "default"}},
    {"metadata": {"name": "p", "namespace": None}},
    {"metadata": None},
]


@pytest.mark.parametrize("earlier", [[POLICY], None], ids=["live", "new"])
@pytest.mark.parametrize("damage", DAMAGED_POLICIES, ids=str)
def test_a_typo_in_a_policy_does_not_open_its_broker(folder, damage, earlier):
    folder.load(a=broker("b", "Memory"), b=earlier)
    folder.load(b=[POLICY | damage])
    assert folder.problems
    assert folder.reasons["default/b"] == "EventPolicyNotEnforced"


@pytest.mark.parametrize(
    "api_version", ["eventing.knatve.dev/v1", "messaging.knative.dev/v1", "eventing.knative.dev", "v1"]
)
def test_a_typo_in_a_brokers_group_keeps_its_last_good_version(folder, api_version):
    (good,) = broker("b", "Memory")
    before = folder.load(a=[good])
    assert folder.load(a=[good | {"apiVersion": api_version}]) == before
    assert "apiVersion must be eventing.knative.dev/v1" in folder.problems[0]


def test_a_broker_with_no_spec_keeps_its_last_good_version_when_metadata_is_misspelt(folder):
    good = "apiVersion: eventing.knative.dev/v1\nkind: Broker\nmetadata: {name: b}\n"
    before = folder.load(a=good)
    assert folder.load(a=good.replace("metadata", "metdata")) == before


def test_a_kind_that_does_not_run_here_is_reported_even_without_a_name(folder):
    sequence = {"apiVersion": "flows.knative.dev/v1", "kind": "Sequence", "metadata": {"generateName": "s-"}}
    folder.load(a=[OTHER, sequence])
    assert (folder.problems, folder.reasons) == ([], {"default/unnamed": "UnsupportedKind"})


def test_another_projects_kind_of_the_same_name_is_no_typo(folder):
    folder.load(a=[OTHER, resource("triggers.tekton.dev/v1beta1", "Trigger", "t", spec={})])
    assert folder.problems == []


def test_an_exported_broker_stays_here_when_its_only_trigger_has_a_typo(folder):
    (exported,) = broker("b", "Memory")
    exported["status"] = {"address": {"url": "http://elsewhere.test"}}
    into_broker = with_spec(OTHER, sink={"ref": reference_to(exported)})
    before = folder.load(a=[exported, into_broker], b=[trigger("t", "b", "http://a.test")])
    assert folder.load(b=[trigger("t", "typo", "http://a.test")]) == before
    assert folder.load(b=None)["default/other"].sink.url == "http://elsewhere.test"
