"""RedisBroker, MemoryBroker and TriggerMesh's Trigger, from their YAML to the Plan and the statuses."""

import pytest
from msgspec import structs

from gateway.control.controller.conditions import render
from gateway.control.feeds.invalid_object import identify
from gateway.control.feeds.plan_secret import decode_plan
from gateway.control.resolver.driver import resolve
from gateway.control.resolver.kinds.table import kind_named, parse
from gateway.control.resolver.scope import Scope
from gateway.control.resolver.settings import ClusterPolicy
from gateway.control.resolver.steps.selection import references
from gateway.control.resources.faults import InvalidManifest
from gateway.edge.routes import RouteTable
from gateway.plan import codec, partition
from gateway.plan.model import Delivery, Endpoint, Start
from gateway.stores.redis.config import RedisConfig, Tls
from gateway.stores.sqlite.store_class import SqliteConfig
from scripts.definitions.crds import crd_of
from tests.rigs.manifests import broker, reference_to, resource, source, trigger
from tests.support.plans import catalog_of, placed, resolved, settings_with
from tests.support.triggermesh import CORE, core_broker, core_crd, core_trigger, from_secret, redis_broker

URL = "http://a.test"
CLUSTER = ClusterPolicy()
MEMORY = core_broker("MemoryBroker", "b")
EMBEDDED = core_broker("RedisBroker", "b")
ON_REDIS = redis_broker("b", "redis:6379")
PEM = "-----BEGIN {}"
SECRET = resource(
    "v1",
    "Secret",
    "s",
    stringData={"user": "u", "pass": "s3cret\n", **{key: PEM.format(key) for key in ("ca", "crt", "key")}},
)
CERTIFICATES = {
    "tlsCACertificate": from_secret("s", "ca"),
    "tlsCertificate": from_secret("s", "crt"),
    "tlsKey": from_secret("s", "key"),
}


def reasons(manifests, **settings):
    return {str(s.key): s.problems[0].reason for s in resolved(manifests, **settings).statuses if s.problems}


def only_broker(*manifests, **settings):
    (found,) = resolved(manifests, **settings).plan.brokers
    return found


def notes(*manifests):
    return " ".join(note for status in resolved(manifests).statuses for note in status.notes)


def key_paths(schema, prefix=""):
    """Every key of a CRD's schema, with its type."""
    schema = schema.get("items", schema)
    for key, inner in schema.get("properties", {}).items():
        yield prefix + key, inner.get("type")
        yield from key_paths(inner, f"{prefix}{key}.")


def schemas_of(kind):
    ours = crd_of(kind_named("eventing.triggermesh.io", kind))
    return [
        crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]
        for crd in (ours, core_crd(kind))
    ]


@pytest.mark.parametrize(
    ("kind", "only_ours"),
    [
        ("RedisBroker", ()),
        ("MemoryBroker", ()),
        # Pruning any of these leaves a Trigger that is not Ready.
        ("Trigger", ("filters.sql", "filters.data", "delivery.deadLetterSink.ref.group")),
    ],
)
def test_the_spec_has_the_keys_of_the_original_crd(kind, only_ours):
    ours, theirs = (dict(key_paths(each["spec"])) for each in schemas_of(kind))
    assert {key: ours.get(key, "absent") if form else None for key, form in theirs.items()} == theirs
    assert {key for key in ours if not key.startswith(only_ours)} == theirs.keys()


@pytest.mark.parametrize("kind", ["RedisBroker", "MemoryBroker", "Trigger"])
def test_the_original_crd_prunes_only_the_identity_from_the_status(kind):
    ours, theirs = (set(key_paths(each["status"])) for each in schemas_of(kind))
    assert {path for path, _ in ours - theirs} <= {"auth", "auth.serviceAccountName"}


def test_a_connection_becomes_the_stream_and_the_groups_that_triggermesh_used():
    login = {"username": from_secret("s", "user"), "password": from_secret("s", "pass"), "tlsEnabled": True}
    written = redis_broker("b", "redis:6380", enableTrackingID=True, connection=login | CERTIFICATES)
    manifests = placed([written, SECRET, core_trigger("t", written, URL)], namespace="shop")
    plan = resolved(manifests, cluster=CLUSTER).plan
    assert plan.brokers[0].store == RedisConfig(
        addresses=(("redis.shop.svc", 6380),),
        stream="shop.b",
        username="u",
        password="s3cret",
        tls=Tls(*map(PEM.format, ("ca", "crt", "key"))),
        keep_entries=1000,
        tracking_id=True,
    )
    assert [each.group for each in plan.brokers[0].triggers] == ["default.t"]
    assert decode_plan(codec.encode(plan)) == plan
    assert partition.edge_part(plan).brokers == ()


def test_the_controller_is_told_to_fetch_a_connections_secrets_from_its_own_namespace():
    written = redis_broker("b", "redis", connection={"password": from_secret("s", "pass")})
    scope = Scope(catalog_of(placed([written], namespace="shop")), settings_with(cluster=CLUSTER))
    assert list(references(scope)) == [("", "Secret", "shop", "s")]


def test_cluster_urls_are_a_redis_cluster():
    written = core_broker(
        "RedisBroker", "b", redis={"connection": {"clusterURLs": ["a:7000", "b.test:7001"]}}
    )
    store = only_broker(written, cluster=CLUSTER).store
    assert (store.is_cluster, store.addresses) == (True, (("a.default.svc", 7000), ("b.test", 7001)))


@pytest.mark.parametrize(
    ("connection", "tls", "note"),
    [
        ({"tlsEnabled": True, "tlsSkipVerify": True}, Tls(verify=False), None),
        ({"tlsSkipVerify": True}, None, "tlsEnabled is not true"),
        ({"tlsCACertificate": from_secret("s", "ca")}, Tls(PEM.format("ca")), "so it uses TLS"),
        ({"tlsCACertificate": from_secret("s", "ca"), "tlsEnabled": False}, None, "tlsEnabled is not true"),
        (
            {"tlsCACertificate": from_secret("s", "ca"), "tlsEnabled": True, "tlsSkipVerify": True},
            Tls(PEM.format("ca")),
            "tlsSkipVerify is not applied",
        ),
    ],
)
def test_tls(connection, tls, note):
    written = redis_broker("b", "redis", connection=connection)
    manifests = written, SECRET, core_trigger("t", written, URL)
    assert only_broker(*manifests).store.tls == tls
    assert note in notes(*manifests) if note else notes(*manifests) == ""


@pytest.mark.parametrize(
    ("written", "words"),
    [
        (redis_broker("b", "redis://r:6379"), "In spec.redis, connection.url must be host:port"),
        (redis_broker("b", "a:1,b:2"), "either one host:port in url, or clusterURLs"),
        (redis_broker("b", "r", connection={"clusterURLs": ["a"]}), "either one host:port"),
        (core_broker("RedisBroker", "b", redis={"connection": {"clusterURLs": []}}), "either one host:port"),
        (redis_broker("b", "r", streamMaxLen=-1), "streamMaxLen is not a whole number"),
        (
            redis_broker("b", "r", connection={"password": from_secret("x", "k")}),
            "Secret default/x is missing",
        ),
        (redis_broker("b", "r", connection={"password": from_secret("s", "k")}), "has no key 'k'"),
        (redis_broker("b", "r", connection={"tlsKey": from_secret("s", "pass")}), "must be PEM text"),
        (core_broker("MemoryBroker", "b", memory={"bufferSize": 0}), "bufferSize must be at least 1"),
    ],
)
def test_a_bad_setting_is_named_as_it_is_written(written, words):
    resolution = resolved([written, SECRET])
    assert words in resolution.statuses[0].problems[0].message
    assert resolution.plan.brokers[0].store is None


@pytest.mark.parametrize("stream", ["orders", "shop.orders", "shop.orders.parked", "other-shop.x"])
def test_in_a_cluster_a_stream_outside_the_namespace_needs_the_operator(stream):
    def team(namespace):
        return placed([redis_broker("b", "redis.shop.svc", stream=stream)], namespace=namespace)

    policy = ClusterPolicy(redis_streams=frozenset({("billing", stream)}))
    assert reasons(team("other"), cluster=policy) == {"RedisBroker other/b": "InvalidConfig"}
    assert only_broker(*team("billing"), cluster=policy).store.stream == stream
    assert reasons(team("other")) == {}


def test_a_stream_has_one_holder_whatever_its_kind():
    knatives = broker("b", "Redis", {"redis.address": "redis:6379"})
    assert reasons([*knatives, ON_REDIS]) == {"RedisBroker default/b": "NameConflict"}


@pytest.mark.parametrize(
    "damaged",
    [
        ON_REDIS | {"spec": {"redsi": {}}},
        redis_broker("b", "redis", connection={"password": from_secret("x", "k")}),
    ],
    ids=["invalid", "no-secret"],
)
def test_a_broker_that_stops_being_ready_keeps_its_stream(damaged):
    settings, rival = settings_with(cluster=CLUSTER), redis_broker("rival", "redis", stream="default.b")
    before = resolve(catalog_of([ON_REDIS]), settings)
    after = resolve(catalog_of([rival, damaged]), settings, before.holdings)
    assert after.statuses[0].problems[0].reason == "NameConflict"


def test_without_a_connection_it_is_on_the_embedded_store():
    assert only_broker(EMBEDDED).store == SqliteConfig()


@pytest.mark.parametrize(("spec", "most"), [({}, 10_000), ({"memory": {"bufferSize": 7}}, 7)])
def test_a_memory_broker_holds_its_buffer_size(spec, most):
    found = only_broker(core_broker("MemoryBroker", "b", **spec))
    assert (found.store, found.capacity.max_events) == (SqliteConfig(in_memory=True), most)


def test_each_key_that_is_not_applied_has_a_note():
    pod = {"port": 8000, "observability": {"valueFromConfigMap": "logs"}}
    redis = {"stream": "s", "streamMaxLen": 5, "enableTrackingID": True}
    bounded = core_trigger(
        "t", MEMORY, URL, bounds={"byId": {"end": "1"}}, delivery={"backoffPolicy": "Fast"}
    )
    manifests = core_broker("RedisBroker", "b", broker=pod, redis=redis), MEMORY, bounded
    keys = "broker.port broker.observability redis.stream redis.streamMaxLen redis.enableTrackingID"
    for key in (*keys.split(), "bounds", "delivery.backoffPolicy"):
        assert f"spec.{key} is not applied" in notes(*manifests)
    assert reasons(manifests) == {}
    assert only_broker(MEMORY, bounded).triggers[0].start == Start()


def test_a_trigger_has_triggermeshs_delivery_rules():
    delivery = {"retry": 3, "backoffDelay": "PT1S", "deadLetterSink": {"uri": f"{URL}/dead"}}
    (found,) = only_broker(MEMORY, core_trigger("t", MEMORY, URL, delivery=delivery)).triggers
    assert found.delivery == Delivery(3, "constant", 1, dead_letter=Endpoint(f"{URL}/dead"))
    assert found.reply.broker == "memorybroker/default/b"


@pytest.mark.parametrize(
    ("spec", "start"),
    [
        (
            {"bounds": {"byId": {"start": "5-1"}, "byDate": {"end": "1970-01-01T00:00:09Z"}}},
            Start(None, "5-1", "9000"),
        ),
        ({"bounds": {"byId": {"end": "9"}}}, Start(60, None, "9")),
        ({"bounds": {"byId": {"start": "5"}}, "filtres": []}, Start(None, "5")),
    ],
    ids=["both", "only-an-end", "invalid-trigger"],
)
def test_in_a_cluster_a_trigger_begins_at_its_bound_or_else_at_its_creation(spec, start):
    manifests = placed(
        [ON_REDIS, core_trigger("t", ON_REDIS, URL, **spec)], creationTimestamp="1970-01-01T00:01:00Z"
    )
    plan = resolve(catalog_of(manifests), settings_with(cluster=CLUSTER)).plan
    assert plan.brokers[0].triggers[0].start == start


@pytest.mark.parametrize(
    ("ref", "reason"),
    [
        ({"apiVersion": CORE}, None),
        ({"group": "eventing.triggermesh.io", "namespace": "default"}, None),
        ({}, None),
        ({"namespace": "other"}, "ParentNotFound"),
        ({"kind": "RedisBroker"}, "ParentNotFound"),
        ({"apiVersion": "eventing.knative.dev/v1", "kind": "Broker"}, "ParentNotFound"),
    ],
)
def test_a_trigger_reads_only_a_broker_of_its_own_group_and_namespace(ref, reason):
    reader = core_trigger("t", MEMORY, URL)
    reader["spec"]["broker"] = {"kind": "MemoryBroker", "name": "b"} | ref
    manifests = [MEMORY, *placed([MEMORY], namespace="other"), *broker("b"), reader]
    assert reasons(manifests).get("Trigger.eventing.triggermesh.io default/t") == reason


@pytest.mark.parametrize(
    ("ref", "url"),
    [
        ({"group": "eventing.triggermesh.io", "kind": "RedisBroker"}, "http://theirs.test"),
        ({"apiVersion": "v1", "kind": "Service"}, "http://next.default.svc.cluster.local"),
        ({"kind": "Service"}, "http://next.default.svc.cluster.local"),
    ],
)
def test_a_target_may_name_its_group_in_place_of_a_version(ref, url):
    elsewhere = core_broker("RedisBroker", "next") | {"status": {"address": {"url": "http://theirs.test"}}}
    reader = core_trigger("t", MEMORY, {"ref": ref | {"name": "next"}})
    assert only_broker(MEMORY, elsewhere, reader).triggers[0].subscriber.url == url


@pytest.mark.parametrize("target", [{}, {"uri": "display"}, {"ref": reference_to(MEMORY), "uri": URL}])
def test_a_target_that_names_no_one_place_is_invalid(target):
    with pytest.raises(InvalidManifest, match=r"^spec\.target (needs a ref|has a ref|.*http)"):
        parse(core_trigger("t", MEMORY, target))


@pytest.mark.parametrize("written", [MEMORY, ON_REDIS, redis_broker("b", "not an address")])
@pytest.mark.parametrize("known_by", ["status", "--resolve"])
def test_in_files_a_broker_with_an_address_and_no_triggers_runs_elsewhere(written, known_by):
    given = {f"{written['kind'].lower()}/b": URL} if known_by == "--resolve" else {}
    exported = written if given else written | {"status": {"address": {"url": URL}}}
    resolution = resolved([exported, *source("s", {"ref": reference_to(written)})], given_addresses=given)
    assert [(each.key.kind, each.sink_url) for each in resolution.statuses] == [("CloudEventsSource", URL)]
    assert resolution.plan.brokers == ()


def test_in_files_an_exported_broker_runs_here_with_its_triggers():
    exported = MEMORY | {"status": {"address": {"url": URL}}}
    manifests = [exported, core_trigger("t", MEMORY, URL), *source("s", {"ref": reference_to(MEMORY)})]
    assert resolved(manifests).plan.sources[-1].sink.broker == "memorybroker/default/b"


NAMESAKES = [
    *broker("b"),
    EMBEDDED,
    MEMORY,
    trigger("t", "b", URL),
    core_trigger("t", EMBEDDED, URL),
]


def test_kinds_that_share_a_name_stay_apart():
    resolution = resolved(NAMESAKES, broker_url="http://brokers.test")
    assert {str(each.key): (each.ready, each.url) for each in resolution.statuses} == {
        "Broker default/b": (True, "http://brokers.test/default/b"),
        "RedisBroker default/b": (True, "http://brokers.test/default/redisbroker/b"),
        "MemoryBroker default/b": (True, "http://brokers.test/default/memorybroker/b"),
        "Trigger default/t": (True, None),
        "Trigger.eventing.triggermesh.io default/t": (True, None),
    }
    assert {each.name: [reader.name for reader in each.triggers] for each in resolution.plan.brokers} == {
        "broker/default/b": ["default/t"],
        "redisbroker/default/b": ["triggermesh/default/t"],
        "memorybroker/default/b": [],
    }


def test_two_triggers_of_one_name_count_as_two_against_the_namespaces_limit():
    knatives = [trigger(f"t{index}", "b", URL) for index in range(255)]
    manifests = [*broker("b"), MEMORY, *knatives, *(core_trigger(name, MEMORY, URL) for name in ("t0", "t1"))]
    assert reasons(manifests, cluster=CLUSTER) == {"Trigger.eventing.triggermesh.io default/t1": "TooMany"}


@pytest.mark.parametrize(
    ("api_version", "kind", "fix"),
    [
        ("eventing.trigermesh.io/v1alpha1", "Trigger", CORE),
        ("eventing.triggermesh.io/v1", "Trigger", CORE),
        ("v1alpha1", "Trigger", CORE),
        ("v1", "Trigger", "eventing.knative.dev/v1"),
        (CORE, "Triger", "did you mean Trigger"),
        (CORE, "RedisBrokr", "did you mean RedisBroker"),
    ],
)
def test_a_near_miss_names_the_kind_that_was_meant(api_version, kind, fix):
    with pytest.raises(InvalidManifest, match=fix):
        parse(resource(api_version, kind, "x"))


def test_an_invalid_trigger_is_not_taken_for_its_namesake():
    invalid = identify(resource(CORE, "Trigger", "t"), "")
    assert [invalid.could_be(parse(each).key) for each in NAMESAKES[-2:]] == [False, True]


@pytest.mark.parametrize(
    ("host", "path", "name"),
    [
        ("b-rb-broker.default.svc.cluster.local", "/", "redisbroker/default/b"),
        ("b-mb-broker.default.svc", "/any/path", "memorybroker/default/b"),
        ("b-mb-broker.default", "/default/b", "memorybroker/default/b"),
        ("b-mb-broker", "/", None),
        ("b-mb-broker.other.svc", "/", None),
        ("brokers.test", "/default/b", "broker/default/b"),
    ],
)
def test_a_broker_takes_events_at_the_hosts_of_triggermeshs_service(host, path, name):
    sources = resolved(NAMESAKES, cluster=ClusterPolicy(standalone=True)).plan.sources
    table = RouteTable((route, each.name) for each in sources for route in each.routes)
    assert table.match(host, path) == name


def test_no_broker_can_claim_the_host_of_all_brokers():
    (ingress,) = resolved([EMBEDDED], broker_url="http://b-rb-broker.default.svc.cluster.local").plan.sources
    assert [structs.astuple(route) for route in ingress.routes] == [("/default/redisbroker/b", "")]


@pytest.mark.parametrize(
    ("spec", "ready", "subscription"),
    [
        ({}, "True", "SubscriptionReady"),
        ({"delivery": {"deadLetterSink": {"ref": reference_to(EMBEDDED)}}}, "False", "SubscriptionReady"),
        ({"target": {"ref": reference_to(EMBEDDED)}}, "False", "SubscriptionFailed"),
    ],
    ids=["ready", "no-dead-letter-sink", "no-target"],
)
def test_the_subscription_column_tells_whether_a_trigger_delivers(spec, ready, subscription):
    status = resolved([MEMORY, core_trigger("t", MEMORY, **{"target": URL} | spec)]).statuses[-1]
    conditions = {each["type"]: each for each in render(status, 1, {}, "now")["conditions"]}
    assert (conditions["Ready"]["status"], conditions["StatusConfigMapReady"]["reason"]) == (
        ready,
        subscription,
    )
