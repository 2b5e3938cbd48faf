"""The records of who holds each name, as literal bytes. If one changes, an upgrade frees names."""

import json

import pytest

from gateway.control.feeds.files import FileFeed
from gateway.control.resolver.driver import resolve
from gateway.control.resolver.names import stored
from gateway.control.resolver.settings import ClusterPolicy
from gateway.plan.model import BrokerPlan, Plan
from gateway.stores.store_name import GROUP, TOPIC, StoreName
from tests.rigs.manifests import broker, source, trigger, write
from tests.support.plans import after_plan, catalog_of, placed, settings_with

KAFKA = {"bootstrap.servers": "kafka.test"}

# What the commit 45591ad wrote for `holder`.
RESERVED_NAMES = b'{"format":1,"namespaces":{"shop-prod":["0cbd9d0111f3","281d344bd24c","9f13d3f4b7f8"]}}'
HOLDERS = (
    b'{"routes":[["broker/shop-prod/r",false,{"path":"/shop-prod/r"}],["shop-prod/hook",true,{"path":"/hook"}],'
    b'["broker/shop-prod/default",false,{"path":"/shop-prod/default"}]],"names":['
    b'["the topic knative-broker-shop-prod-default.parked at kafka.test:9092","broker/shop-prod/default"],'
    b'["the stream s.parked at 127.0.0.1:6379/0","broker/shop-prod/r"],'
    b'["the topic knative-broker-shop-prod-default at kafka.test:9092","broker/shop-prod/default"],'
    b'["the topic knative-broker-shop-prod-default","broker/shop-prod/default"],'
    b'["the stream s at 127.0.0.1:6379/0","broker/shop-prod/r"],'
    b'["the topic knative-broker-shop-prod-default.parked","broker/shop-prod/default"],'
    b'["the consumer group knative-trigger-shop-prod-t","shop-prod/t"]]}'
)
HELD_WHILE_PAUSED = ("the stream s at 127.0.0.1:6379/0", "the stream s.parked at 127.0.0.1:6379/0")
# With the owner of a trigger that has taken the place of another.
WITH_AN_OWNER = RESERVED_NAMES[:-1] + (
    b',"triggers":{"shop-prod":[["0c33d63c9933","d4735e3a","834b2a21","834b2a21","~d4735e3a"]]}}'
)


def holder(subscriber="http://a.test", uid=None):
    manifests = [
        *source("hook", "http://a.test", path="/hook"),
        *broker("default", "Kafka", KAFKA),
        trigger("t", "default", subscriber),
        *broker("r", "Redis", {"redis.stream": "s"}),
    ]
    return placed(manifests, namespace="shop-prod", uid=uid)


def start(data_dir, manifests):
    return FileFeed([write(data_dir / "a.yaml", manifests)], settings_with(), data_dir).load()[0]


def messages(resolution):
    return {str(each.key): each.problems[0].message for each in resolution.statuses if each.problems}


def test_a_released_record_keeps_its_topics_and_groups_from_other_namespaces(tmp_path):
    (tmp_path / "reserved-names.json").write_bytes(RESERVED_NAMES)
    rivals = [*broker("prod-default", "Kafka", KAFKA), *broker("b", "Kafka", KAFKA)]
    rivals.append(trigger("prod-t", "b", "http://a.test"))
    refusal = "The namespace shop-prod came first and has {}. Rename this one."
    assert messages(start(tmp_path, placed(rivals, namespace="shop"))) == {
        "Broker shop/prod-default": refusal.format("the topic knative-broker-shop-prod-default"),
        "Trigger shop/prod-t": refusal.format("the consumer group knative-trigger-shop-prod-t"),
    }


def test_released_holders_keep_their_routes_and_streams_from_those_that_come_first(tmp_path):
    (tmp_path / ".holders.json").write_bytes(HOLDERS)
    rivals = [*source("a", "http://a.test", path="/hook"), *broker("a", "Redis", {"redis.stream": "s"})]
    refused = messages(start(tmp_path, rivals + holder()))
    assert refused.keys() == {"CloudEventsSource default/a", "Broker default/a"}
    assert "has the stream s at 127.0.0.1:6379/0." in refused["Broker default/a"]


def test_a_paused_broker_in_a_released_plan_keeps_its_stream():
    settings = settings_with()
    plan = Plan(b"", (), (BrokerPlan("broker/shop-prod/r", held_names=HELD_WHILE_PAUSED),))
    without_its_config = placed(broker("r", "Redis", {})[:1], namespace="shop-prod")
    manifests = [*broker("a", "Redis", {"redis.stream": "s"}), *without_its_config]
    resolution = resolve(catalog_of(manifests), settings, after_plan(plan, settings))
    assert messages(resolution)["Broker default/a"].startswith("Broker shop-prod/r came first")
    assert resolution.holdings.brokers["broker/shop-prod/r"].held_names == HELD_WHILE_PAUSED


def test_the_same_resources_give_the_records_that_the_release_wrote(tmp_path):
    start(tmp_path, holder())
    assert (tmp_path / "reserved-names.json").read_bytes() == RESERVED_NAMES
    written = json.loads((tmp_path / ".holders.json").read_bytes())
    for key, entries in json.loads(HOLDERS).items():
        assert sorted(written[key], key=str) == sorted(entries, key=str)


def test_the_stored_form_of_a_triggers_owner(tmp_path):
    start(tmp_path, holder(uid="1"))
    start(tmp_path, holder("http://b.test", uid="2"))
    assert (tmp_path / "reserved-names.json").read_bytes() == WITH_AN_OWNER
    assert stored.encode_reserved_names(stored.decode_reserved_names(WITH_AN_OWNER)) == WITH_AN_OWNER
    generations = json.loads((tmp_path / ".holders.json").read_bytes())["generations"]
    assert generations == [["broker/shop-prod/default", "shop-prod/t", "~d4735e3a"]]


def test_a_topic_that_only_a_status_names_is_reserved_under_digests_of_its_own():
    hub, config_map = broker("b", "Kafka", KAFKA)
    hub["status"] = {"annotations": {"default.topic": "x"}}
    settings = settings_with(cluster=ClusterPolicy(standalone=True))
    holdings = resolve(catalog_of([hub, config_map]), settings).holdings
    assert holdings.reservations == {"default": ("945629ae86f0", "b3ecc406f92d")}


@pytest.mark.parametrize("sort", [TOPIC, GROUP])
def test_rewording_a_name_does_not_change_its_key(sort):
    name, reworded = StoreName(sort, "x"), StoreName(sort._replace(noun="queue"), "x")
    assert (reworded.key, str(reworded)) == (name.key, "the queue x")
