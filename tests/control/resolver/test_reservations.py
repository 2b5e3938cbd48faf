"""A Kafka topic or group never passes to another namespace, although two can spell the same name."""

from dataclasses import replace

import pytest

from gateway.control.feeds.files import FileFeed
from gateway.control.resolver.driver import resolve
from gateway.control.resolver.names.holdings import Holdings
from gateway.control.resolver.names.stored import decode_reserved_names, encode_reserved_names
from gateway.control.resolver.settings import ClusterPolicy
from gateway.errors import ConfigError
from tests.rigs.manifests import broker, trigger, write
from tests.support.plans import after_plan, catalog_of, placed, settings_with

SETTINGS = settings_with(cluster=ClusterPolicy(standalone=True))


def team(namespace, name, trigger_name="t", store="Kafka", **spec):
    kafka = broker(name, store, {"bootstrap.servers": "kafka.test"}, **spec)
    return placed([*kafka, trigger(trigger_name, name, "http://10.0.0.1")], namespace=namespace)


OLDER, NEWER = team("shop-prod", "default"), team("shop", "prod-default")


def conflicts_after(*steps):
    """Resolve each step as a controller that has just started would: from the stored record alone."""
    stored = encode_reserved_names(Holdings())
    for manifests in steps:
        resolution = resolve(catalog_of(manifests), SETTINGS, decode_reserved_names(stored))
        stored = encode_reserved_names(resolution.holdings)
    return [str(s.key) for s in resolution.statuses if s.problems and s.problems[0].reason == "NameConflict"]


@pytest.mark.parametrize(
    "older", [team("shop-prod", "default", typo=1), OLDER[::2]], ids=["invalid", "without its ConfigMap"]
)
def test_a_broker_that_is_not_ready_keeps_its_topic(older):
    assert conflicts_after(older + NEWER) == ["Broker shop/prod-default"]


@pytest.mark.parametrize(
    "older", [[], team("shop-prod", "default", store="Kafak")], ids=["deleted", "misspelt class"]
)
def test_a_topic_stays_with_its_namespace_after_its_broker_is_gone(older):
    assert conflicts_after(OLDER, older, older + NEWER) == ["Broker shop/prod-default"]


def test_a_group_stays_with_its_namespace_after_its_trigger_is_gone():
    assert conflicts_after(team("a-b", "x", "c"), [], team("a", "y", "b-c")) == ["Trigger a/b-c"]


def test_a_namespace_gets_its_own_topic_back():
    assert conflicts_after(OLDER, NEWER, NEWER + OLDER) == ["Broker shop/prod-default"]


def test_before_there_is_a_record_the_running_broker_keeps_the_topic():
    running = resolve(catalog_of(NEWER), SETTINGS).plan
    after = resolve(
        catalog_of(team("shop-prod", "default", typo=1) + NEWER), SETTINGS, after_plan(running, SETTINGS)
    ).plan
    assert [each.name for each in after.brokers if each.store] == ["broker/shop/prod-default"]


def test_without_its_record_only_what_asks_for_a_new_kafka_name_is_closed():
    running = [*OLDER, *team("plain", "default", store="Embedded")]
    before = resolve(catalog_of(running), SETTINGS).plan
    manifests = [*running, *team("new", "kafka"), *team("new", "embedded", "e", store="Embedded")]
    damaged = replace(after_plan(before, SETTINGS), problem="It is damaged.")
    after = resolve(catalog_of(manifests), SETTINGS, damaged)
    assert {str(each.key): each.problems[0].reason for each in after.statuses if each.problems} == {
        "Broker new/kafka": "CannotReserve",
        "Trigger new/t": "CannotReserve",
    }


def test_an_older_record_frees_no_name_that_is_remembered():
    stored = Holdings().with_reservations({"contested": "stored"})
    joined = Holdings().with_reservations({"contested": "other", "later": "other"}).with_stored(stored)
    assert [joined.reserved_for(name) for name in ("contested", "later")] == ["stored", "other"]


def test_a_damaged_file_of_names_is_not_replaced_and_gives_out_no_name(tmp_path):
    record, file = tmp_path / "reserved-names.json", write(tmp_path / "a.yaml", NEWER)
    record.write_text("{")
    resolution, _ = FileFeed([file], settings_with(), tmp_path).load()
    problem = resolution.statuses[0].problems[0]
    assert (problem.reason, str(record) in problem.message) == ("CannotReserve", True)
    assert record.read_text() == "{"

    record.unlink()
    assert FileFeed([file], settings_with(), tmp_path).load()[0].statuses[0].ready
    assert decode_reserved_names(record.read_bytes()) != Holdings()


def test_a_full_record_forgets_only_the_busiest_namespaces_oldest_names():
    record = Holdings().with_reservations({"kept": "quiet", "oldest": "busy"})
    record = record.with_reservations({f"name {number}": "busy" for number in range(12_000)})
    assert len(encode_reserved_names(record)) <= 150_000
    assert [record.reserved_for(name) for name in ("kept", "oldest")] == ["quiet", None]


@pytest.mark.parametrize("stored", [b"{", b'{"format": 2, "namespaces": {}}'])
def test_a_record_that_cannot_be_read_is_refused(stored):
    with pytest.raises(ConfigError, match="reserved names"):
        decode_reserved_names(stored)
