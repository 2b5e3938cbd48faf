"""A trigger with a new UID and another subscriber gets another name in the store, and no other does."""

import pytest

from gateway.control.feeds.files import FileFeed
from gateway.control.resolver.driver import resolve
from gateway.control.resolver.names.holdings import Holdings
from gateway.control.resolver.names.stored import decode_reserved_names, encode_reserved_names
from gateway.control.resolver.names.trigger_owners import TriggerOwner
from gateway.control.resolver.settings import ClusterPolicy
from tests.rigs.manifests import broker, reference_to, resource, trigger, write
from tests.support.plans import catalog_of, placed, settings_with

SETTINGS = settings_with(cluster=ClusterPolicy(standalone=True))
A, B = "http://a.example.com/", "http://b.example.com/"


def team(uid, subscriber, *others, **spec):
    return placed([*broker("b"), trigger("t", "b", subscriber, **spec), *others], uid=uid)


def by_ref(uid, name, url=None):
    """The subscriber is an object, which has no address yet without `url`."""
    service = resource("a.test/v1", "App", name, status={"address": {"url": url}})
    return team(uid, {"ref": reference_to(service)}, *([service] if url else []))


def group_in(plan):
    ((only,),) = (each.triggers for each in plan.brokers)
    return only.group


def groups_after(*steps):
    """Resolve each step as a controller that has just started would, with all deleted in between."""
    stored, groups = encode_reserved_names(Holdings()), []
    for manifests in steps:
        resolution = resolve(catalog_of(manifests), SETTINGS, decode_reserved_names(stored))
        groups.append(group_in(resolution.plan))
        stored = encode_reserved_names(resolve(catalog_of([]), SETTINGS, resolution.holdings).holdings)
    return groups


HISTORIES = {
    "another team": ("xy", team("1", A), team("2", B)),
    "a restore": ("xx", team("1", A), team("2", A)),
    "an edit, and its restore": ("xxx", team("1", A), team("1", B), team("2", B)),
    "no UIDs": ("xx", team(None, A), team(None, B)),
    "a first UID": ("xx", team(None, A), team("1", B)),
    "a successor is restored": ("xyy", team("1", A), team("2", B), team("3", B)),
    "a successor is edited": ("xyy", team("1", A), team("2", B), team("2", A)),
    "a successor loses its UID": ("xyy", team("1", A), team("2", B), team(None, B)),
    "a third team": ("xyz", team("1", A), team("2", B), team("3", A)),
    "a new password": ("xx", team("1", "http://u:p@a.example.com/"), team("2", "http://u:q@a.example.com/")),
    "another query": ("xy", team("1", f"{A}?team=a"), team("2", f"{A}?team=b")),
    "an invalid successor": ("xxy", team("1", A), team("2", B, typo=1), team("2", B)),
    "an invalid edit": ("xxx", team("1", A), team("1", A, typo=1), team("2", A)),
    "a restore before its subscriber": ("xxx", by_ref("1", "s", A), by_ref("2", "s"), by_ref("2", "s", A)),
    "the same ref leads elsewhere": ("xxy", by_ref("1", "s", A), by_ref("2", "s"), by_ref("2", "s", B)),
    "another ref with no address yet": ("xyy", by_ref("1", "s", A), by_ref("2", "o"), by_ref("2", "o", B)),
    "a restore of one that never ran": ("xx", by_ref("1", "s"), by_ref("2", "s", A)),
    "another team after one that never ran": ("xy", by_ref("1", "s"), team("2", B)),
}


@pytest.mark.parametrize("history", HISTORIES.values(), ids=HISTORIES)
def test_only_a_successor_gets_another_group(history):
    pattern, *steps = history
    groups = groups_after(*steps)
    assert groups[0] == "t"
    assert [groups.index(each) for each in groups] == [pattern.index(each) for each in pattern]


def test_a_record_from_before_there_were_owners_changes_no_group():
    stored = decode_reserved_names(b'{"format":1,"namespaces":{"shop":["0123456789ab"]}}')
    assert group_in(resolve(catalog_of(team("1", A)), SETTINGS, stored).plan) == "t"


@pytest.mark.parametrize("content", [None, "{"], ids=["deleted", "damaged"])
def test_a_successor_keeps_its_group_without_the_record(tmp_path, content):
    def group_after_a_start(manifests):
        feed = FileFeed([write(tmp_path / "a.yaml", manifests)], settings_with(), tmp_path)
        return group_in(feed.load()[0].plan)

    first, second = group_after_a_start(team("1", A)), group_after_a_start(team("2", B))
    record = tmp_path / "reserved-names.json"
    record.write_text(content) if content else record.unlink()
    assert first != second == group_after_a_start(team("2", B))


def test_one_team_that_makes_many_triggers_fills_the_record_only_with_its_own():
    def owners(start, count):
        return tuple(TriggerOwner(f"{n:012}", *["12345678"] * 3) for n in range(start, start + count))

    record = Holdings().with_owners({"quiet": owners(0, 3)})
    for start in range(10, 20_000, 5_000):
        record = record.with_owners({"busy": owners(start, 5_000)})
    assert len(encode_reserved_names(record)) < 501_000
    assert (record.owners["quiet"], record.owners["busy"][-5_000:]) == (owners(0, 3), owners(start, 5_000))
