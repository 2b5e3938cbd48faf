"""How a ref to an EventTransform resolves."""

import pytest

from gateway.control.controller.conditions import render
from gateway.control.feeds.plan_secret import decode_plan
from gateway.control.resolver.catalog import Catalog, Unread
from gateway.control.resolver.driver import resolve
from gateway.control.resolver.kinds.table import parse
from gateway.control.resolver.settings import ClusterPolicy
from gateway.control.resolver.sinks.transforms import LONGEST_CHAIN
from gateway.control.resolver.tokens import TokenState
from gateway.control.resources.faults import InvalidManifest
from gateway.control.resources.kinds import transform as transform_models
from gateway.control.resources.kinds.transform import EventTransform
from gateway.control.resources.model import ObjectKey
from gateway.control.resources.parsing.manifests import rejected
from gateway.plan import codec, partition
from gateway.plan.model import Endpoint, SinkLogin, Transform
from tests.rigs.manifests import broker, resource, source, transform, trigger
from tests.support.channels import subscription
from tests.support.plans import after_plan, catalog_of, placed, resolved, settings_with
from tests.support.targets import BEARER, target, to
from tests.support.webhooks import keys

URL = "https://api.test"
SLIM = transform("slim", "data", URL)
REPLIER = transform("replier")
CHANNEL = resource("messaging.knative.dev/v1", "Channel", "c")
AT_KNATIVE = {"status": {"address": {"url": "http://slim-jsonata.test"}}}
STANDALONE = ClusterPolicy(standalone=True)


def status_of(name, resolution):
    (status,) = (each for each in resolution.statuses if each.key.name == name)
    return status


def sink_of(*manifests, destination=None, **settings):
    """The sink of a source that refers to the first manifest, or the source's problem."""
    sender = source("s", destination or to(manifests[0]))
    resolution = resolve(catalog_of([*sender, *manifests]), settings_with(**settings))
    (plan,) = (each for each in resolution.plan.sources if not each.is_ingress)
    return plan.sink or status_of("s", resolution).problems[0].message


def chain(length):
    links = [transform("t1", sink=URL)]
    while len(links) < length:
        links.insert(0, transform(f"t{len(links) + 1}", sink=to(links[0])))
    return links


def in_namespace(namespace, manifest):
    return {"ref": to(manifest)["ref"] | {"namespace": namespace}}


def test_a_chain_resolves_to_its_last_sink_with_each_expression_in_order():
    partner = target("partner", URL, BEARER)
    second = transform("second", "b", to(partner, uri="/in"), reply={"discard": True})
    first = transform("first", "a", to(second), reply={"jsonata": {"expression": "r"}, "discard": False})
    sink = sink_of(first, second, partner, keys(token="t0ken"))
    assert (sink.url, sink.login.value) == (f"{URL}/in", "Bearer t0ken")
    assert sink.transforms == (
        Transform("default/first", "a", reply_expression="r"),
        Transform("default/second", "b", discards_reply=True),
    )


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"sink": {"uri": URL}}, "jsonata is"),
        ({"jsonata": {"expression": ""}}, "expression"),
        (REPLIER["spec"] | {"reply": {}}, "add a sink, or remove reply"),
        (SLIM["spec"] | {"reply": {"discard": True, "jsonata": {"expression": "$"}}}, "both discard and"),
        (REPLIER["spec"] | {"sinc": {"uri": URL}}, "did you mean 'sink'"),
    ],
)
def test_a_fault_in_the_manifest_is_told_with_its_fix(spec, message):
    with pytest.raises(InvalidManifest, match=message):
        parse(SLIM | {"spec": spec})


@pytest.mark.parametrize(
    ("broken", "place"),
    [
        (transform("slim", "{", URL), "spec.jsonata"),
        (transform("slim", "$", URL, reply={"jsonata": {"expression": "{"}}), "spec.reply.jsonata"),
    ],
)
def test_an_expression_that_does_not_parse_stops_its_senders_and_keeps_their_backlog(broken, place):
    resolution = resolved([broken, *source("s", to(broken)), *broker("b"), trigger("t", "b", to(broken))])
    for name in ("slim", "s", "t"):
        assert f"{place}.expression does not parse" in status_of(name, resolution).summary
    conditions = render(status_of("slim", resolution), 1, {}, "now")["conditions"]
    failed = {each["type"]: each["reason"] for each in conditions if each["status"] == "False"}
    assert failed == {"Ready": "InvalidExpression", "TransformationReady": "InvalidExpression"}
    (paused,) = resolution.plan.brokers[0].triggers
    assert (paused.ready, resolution.plan.sources[-1].can_serve) == (False, False)


def test_an_expression_is_parsed_once_for_all_senders_and_passes(monkeypatch):
    parsed = []
    monkeypatch.setattr(transform_models, "check_expression", parsed.append)
    catalog = catalog_of([SLIM, *source("a", to(SLIM), path="/a"), *source("b", to(SLIM), path="/b")])
    assert resolve(catalog, settings_with()).plan == resolve(catalog, settings_with()).plan
    assert parsed == ["data"]
    # The files' reader compares a fresh copy with the one in use.
    assert parse(SLIM) in catalog.objects.values()


@pytest.mark.parametrize(
    "broken",
    [
        rejected(SLIM | AT_KNATIVE, "It is invalid."),
        parse(transform("slim", "{", URL) | AT_KNATIVE),
        parse(transform("slim", sink=to(CHANNEL)) | AT_KNATIVE),
    ],
    ids=["invalid", "does not parse", "its sink is missing"],
)
def test_a_broken_transform_in_a_cluster_never_falls_back_to_an_old_address(broken):
    catalog = Catalog([broken, *map(parse, source("s", to(SLIM)))])
    resolution = resolve(catalog, settings_with(cluster=STANDALONE))
    assert resolution.plan.sources[0].sink is None
    assert status_of("s", resolution).summary.startswith("EventTransform default/slim is not Ready")


def test_an_old_address_is_not_used_while_only_the_watch_of_sinks_has_seen_the_transform():
    seen = parse(SLIM | AT_KNATIVE | {"spec": None})
    catalog = Catalog(map(parse, source("s", to(SLIM))), sinks=[seen])
    assert resolve(catalog, settings_with(cluster=STANDALONE)).plan.sources[0].sink is None


@pytest.mark.parametrize(
    ("manifest", "settings"),
    [
        (transform("slim", "{", to(CHANNEL)) | AT_KNATIVE, {}),
        (SLIM | AT_KNATIVE | {"spec": None}, {}),
        (transform("slim", ofALaterKnative=True) | AT_KNATIVE, {}),
        (SLIM | AT_KNATIVE, {"cluster": ClusterPolicy()}),
        (SLIM, {"given_addresses": {"eventtransform/slim": "http://slim-jsonata.test"}}),
    ],
    ids=["an export", "no spec", "an unknown key", "beside Knative", "--resolve"],
)
def test_one_that_knative_runs_is_reached_by_its_address(manifest, settings):
    resolution = resolved([*source("s", to(manifest, uri="/in")), manifest], **settings)
    (status,), (plan,) = resolution.statuses, resolution.plan.sources
    assert (status.ready, plan.sink) == (True, Endpoint("http://slim-jsonata.test/in"))


def test_a_missing_transform_is_named():
    assert "There is no such EventTransform: default/slim" in sink_of(destination=to(SLIM))


@pytest.mark.parametrize("others", [{"uri": "/admin"}, {"audience": "a"}, {"CACerts": "x"}])
def test_a_sender_cannot_alter_the_way_to_a_transforms_sink(others):
    assert "to its own sink" in sink_of(SLIM, destination=to(SLIM, **others))


def test_a_circle_is_refused():
    a = transform("a", sink=to(transform("b")))
    resolution = resolved([a, transform("b", sink=to(a)), transform("before", sink=to(a))])
    assert not any(status.ready for status in resolution.statuses)
    assert (
        "circle, from default/a to default/b to default/a"
        in status_of("before", resolution).problems[0].message
    )


def test_a_sender_names_the_link_of_the_chain_that_is_at_fault():
    *good, last = chain(4)
    problem = sink_of(*good, last | {"spec": {"jsonata": {"expression": "{"}}})
    assert problem.startswith("EventTransform default/t1 is not Ready. spec.jsonata.expression")


def test_a_chain_is_only_so_long():
    assert len(sink_of(*chain(LONGEST_CHAIN)).transforms) == LONGEST_CHAIN
    statuses = resolved(chain(LONGEST_CHAIN + 1)).statuses
    assert [status.ready for status in statuses] == [False] + [True] * LONGEST_CHAIN
    assert f"begins a chain of more than {LONGEST_CHAIN}" in statuses[0].summary


def subscribed(**spec):
    return [CHANNEL, subscription("x", CHANNEL, "") | {"spec": {"channel": to(CHANNEL)["ref"], **spec}}]


@pytest.mark.parametrize(
    "sender",
    [
        source("x", to(REPLIER)),
        source("x", URL, {"user": "password"}, refusedSink=to(REPLIER)),
        [resource("sources.knative.dev/v1", "PingSource", "x", spec={"sink": to(REPLIER)})],
        broker("x", delivery={"deadLetterSink": to(REPLIER)}),
        [*broker("b"), trigger("x", "b", URL, delivery={"deadLetterSink": to(REPLIER)})],
        subscribed(subscriber=to(REPLIER)),
        subscribed(reply=to(REPLIER)),
        subscribed(subscriber={"uri": URL}, reply=to(REPLIER)),
        [*source("x", to(transform("first"))), transform("first", sink=to(REPLIER))],
        [transform("x", sink=to(REPLIER), reply={"discard": True})],
    ],
)
def test_a_transform_with_no_sink_is_refused_where_its_reply_would_be_lost(sender):
    resolution = resolved([REPLIER, *sender])
    assert status_of("replier", resolution).ready
    assert "default/replier only replies, so its results would be lost" in status_of("x", resolution).summary


def test_a_transform_with_no_sink_serves_a_reader_that_passes_replies_on():
    memory = resource("eventing.triggermesh.io/v1alpha1", "MemoryBroker", "m")
    named = {"group": "eventing.triggermesh.io", "kind": "MemoryBroker", "name": "m"}
    core = resource(memory["apiVersion"], "Trigger", "t", spec={"broker": named, "target": to(REPLIER)})
    readers = [trigger("t", "b", to(REPLIER)), core, *subscribed(subscriber=to(REPLIER), reply={"uri": URL})]
    plan = resolved([REPLIER, *broker("b"), memory, *readers]).plan
    subscribers = [each.subscriber for hub in plan.brokers for each in hub.triggers]
    assert subscribers == [Endpoint.of_a_reply(Transform("default/replier", "$"))] * 3


def test_a_transform_is_no_way_into_another_namespace():
    (theirs,) = placed([transform("theirs", sink="http://api.third.svc")], namespace="shared")
    ref = in_namespace("shared", theirs)
    shared = ClusterPolicy(frozenset({"shared"}), standalone=True)
    assert "in the namespace shared" in sink_of(theirs, destination=ref, cluster=STANDALONE)
    assert "in the namespace shared" in sink_of(transform("own", sink=ref), theirs, cluster=STANDALONE)
    assert "in the namespace third" in sink_of(theirs, destination=ref, cluster=shared)


def test_a_transforms_sink_is_looked_up_in_its_own_namespace():
    (theirs,) = placed([transform("theirs", sink="http://api")], namespace="shared")
    shared = ClusterPolicy(frozenset({"shared"}), standalone=True)
    sink = sink_of(theirs, destination=in_namespace("shared", theirs), cluster=shared)
    assert sink.lookup == "api.shared.svc.cluster.local."


def test_a_sink_with_an_audience_gets_the_transforms_token_and_never_the_senders():
    guarded = transform("slim", sink={"uri": URL, "audience": "inbox"})
    catalog = catalog_of([guarded, *source("s", to(guarded))])
    settings = settings_with(cluster=ClusterPolicy(standalone=True, oidc=True))
    waiting = resolve(catalog, settings)
    ((sender, audiences),) = waiting.wanted_tokens.items()
    assert (sender.key.kind, audiences) == ("EventTransform", ("inbox",))
    assert status_of("s", waiting).problems[0].is_provisional

    login = SinkLogin(sender.login_name("inbox"), value="Bearer t0ken", issued=1, expires=2)
    granted = resolve(catalog.with_tokens({login.name: TokenState(login)}), settings)
    assert granted.plan.sources[0].sink.login == login


def test_a_transform_that_an_event_policy_covers_takes_no_event():
    covering = {"to": [{"ref": to(SLIM)["ref"]}]}
    policy = resource("eventing.knative.dev/v1alpha1", "EventPolicy", "p", spec=covering)
    assert "cannot enforce" in sink_of(SLIM, policy)


@pytest.mark.parametrize("is_transient", [True, False])
@pytest.mark.parametrize("unread", ["the transform", "its sink"])
def test_a_source_keeps_its_transform_only_while_a_failure_to_read_may_pass(unread, is_transient):
    inbox = resource("example.test/v1", "Inbox", "in", **AT_KNATIVE)
    manifests = [*source("s", to(SLIM)), transform("slim", sink=to(inbox)), inbox]
    settings = settings_with(cluster=STANDALONE)
    before = resolve(catalog_of(manifests), settings).plan
    why = Unread("It cannot be read.", is_transient)
    failure = {
        "the transform": {"unread_kinds": {(EventTransform, "default"): why}},
        "its sink": {"unread_sinks": {ObjectKey("example.test", "Inbox", "default", "in"): why}},
    }
    catalog = Catalog(map(parse, manifests), **failure[unread])
    after = resolve(catalog, settings, after_plan(before, settings)).plan
    assert before.sources[0].sink.transforms
    assert after.sources[0].sink == (before.sources[0].sink if is_transient else None)


def test_an_edge_pod_transforms_before_it_sends_to_a_broker():
    hub = broker("b")
    slim = transform("slim", "data", to(hub[0]))
    plan = resolved([slim, *hub, *source("s", to(slim))], cluster=STANDALONE).plan
    (at_the_edge,) = decode_plan(codec.encode(partition.edge_part(plan))).sources
    assert plan.sources[-1].sink.broker == "broker/default/b"
    assert (at_the_edge.sink.broker, at_the_edge.sink.login.name) == (None, partition.EDGE_LOGIN)
    assert at_the_edge.sink.transforms == (Transform("default/slim", "data"),)


def test_the_expressions_count_in_each_senders_part_of_the_plan():
    first, *rest = chain(LONGEST_CHAIN)
    for each in rest:
        each["spec"]["jsonata"] = {"expression": f'"{"x" * 5000}"'}
    assert "the expressions on its way" in sink_of(first, *rest, cluster=STANDALONE)


def test_a_status_shows_each_transform_on_the_way_and_where_events_end_up():
    hub = broker("b")
    last = transform("last", sink="https://user:s3cret@api.test/in")
    first, to_hub = transform("first", sink=to(last)), transform("to-hub", sink=to(hub[0]))
    reader = trigger("t", "b", to(REPLIER), delivery={"deadLetterSink": to(first)})
    resolution = resolved([first, last, to_hub, REPLIER, *hub, reader, *source("s", to(to_hub))])
    assert (status_of("t", resolution).sink_url, status_of("t", resolution).dead_letter_url) == (
        "eventtransform://default/replier",
        "eventtransform://default/first?then=default/last&sink=https://***@api.test/in",
    )
    assert status_of("last", resolution).sink_url == "https://***@api.test/in"
    assert resolution.plan.sources[-1].sink.label == "eventtransform://default/to-hub?sink=broker/default/b"


@pytest.mark.parametrize(
    ("sink", "spec", "is_warned"),
    [
        (None, {}, True),
        (to(broker("b")[0]), {}, True),
        (URL, {}, False),
        (None, {"filters": [{"exact": {"type": "order"}}]}, False),
    ],
)
def test_a_trigger_that_would_take_its_own_results_gets_a_note(sink, spec, is_warned):
    slim = transform("slim", sink=sink)
    status = status_of("t", resolved([slim, *broker("b"), trigger("t", "b", to(slim), **spec)]))
    assert (status.ready, "transformed again" in "".join(status.notes)) == (True, is_warned)
