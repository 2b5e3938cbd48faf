"""What keeps the teams of a cluster apart."""

from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.control.controller.watched import watched_resource
from gateway.control.resolver.catalog import Catalog, Unread
from gateway.control.resolver.driver import resolve
from gateway.control.resolver.kinds.table import parse
from gateway.control.resolver.settings import ClusterPolicy, PlanSize
from gateway.control.resources.kinds.source import CloudEventsSource
from gateway.plan.codec import size_of
from tests.rigs.manifests import source
from tests.support.plans import after_plan, placed, resolved, settings_with

BROKER = {"apiVersion": "eventing.knative.dev/v1", "kind": "Broker", "name": "b"}
SHARED_INGRESS = "http://broker-ingress.knative-eventing.svc.cluster.local"
ADDRESSED = {
    "apiVersion": BROKER["apiVersion"],
    "kind": "Broker",
    "metadata": {"name": "b", "annotations": {"eventing.knative.dev/broker.class": "MTChannelBasedBroker"}},
    "status": {"address": {"url": f"{SHARED_INGRESS}/default/b"}},
}


@pytest.mark.parametrize(
    ("sink", "lookup"),
    [
        ("http://web", "web.default.svc.cluster.local."),
        ("http://web.default", None),
        ("http://web.default.svc:8080", None),
        ("http://web.allowed.svc.cluster.local", None),
        ("http://10.0.0.1", None),
        ("https://hooks.example.com", "hooks.example.com."),
        ("http://web.dev", "web.dev."),
        ({"ref": BROKER}, None),
        ({"ref": BROKER, "uri": "?x=1"}, None),
        ("http://web.other.svc", "refused"),
        ("http://WEB.Other.svc.cluster.local.", "refused"),
        ("http://pod-0.web.other.svc.cluster.local", "refused"),
        ("http://10-0-0-1.other.pod.cluster.local", "refused"),
        ("http://web.team-b", "refused"),
        (f"{SHARED_INGRESS}/other/b", "refused"),
        ({"ref": BROKER | {"namespace": "other"}}, "refused"),
        ({"ref": BROKER, "uri": "/other/b"}, "refused"),
        ({"ref": BROKER, "uri": "b/%2e%2e/%2e%2e/other/b"}, "refused"),
    ],
)
def test_a_sink_stays_in_its_namespace(sink, lookup):
    resolution = resolved([*source("s", sink), ADDRESSED], cluster=ClusterPolicy(frozenset({"allowed"})))
    reasons = [problem.reason for problem in resolution.statuses[0].problems]
    assert reasons == (["SinkInOtherNamespace"] if lookup == "refused" else [])
    assert lookup == "refused" or resolution.plan.sources[0].sink.lookup == lookup


@pytest.mark.parametrize("host", ["10.0.0.1", "[fd00::1]"])
def test_an_ip_address_is_not_read_as_a_namespace(host):
    addressed = ADDRESSED | {"status": {"address": {"url": f"http://{host}/first"}}}
    resolution = resolved(
        [*source("s", {"ref": BROKER, "uri": "/second"}), addressed], cluster=ClusterPolicy()
    )
    assert [each.sink.url for each in resolution.plan.sources if each.sink] == [f"http://{host}/second"]


@given(st.lists(st.integers(1, 60), min_size=1, max_size=6))
def test_the_plan_fits_and_each_namespace_is_sure_of_an_equal_part(counts):
    size = PlanSize(total=12_000, namespace=6_000, resource=1_000)
    manifests = [
        manifest
        for team, count in enumerate(counts)
        for number in range(count)
        for manifest in placed(source(f"s{number:02}", "http://10.0.0.1"), namespace=f"n{team}")
    ]
    resolution = resolved(
        manifests, "http://e.test/{namespace}/{name}", cluster=ClusterPolicy(plan_size=size)
    )
    assert sum(map(size_of, resolution.plan.sources)) <= size.total
    assured = min(size.total // len(counts), size.namespace) * 9 // 10 // size_of(resolution.plan.sources[0])
    ready = Counter(status.key.namespace for status in resolution.statuses if status.ready)
    assert all(ready[f"n{team}"] >= min(count, assured) for team, count in enumerate(counts))


def test_a_source_keeps_its_sink_while_the_kind_cannot_be_listed_but_not_when_it_is_forbidden():
    settings, (manifest,) = settings_with(cluster=ClusterPolicy()), source("s", {"ref": BROKER})
    before = resolve(Catalog([parse(manifest), parse(ADDRESSED)]), settings).plan
    for is_transient, sink in ((True, before.sources[0].sink), (False, None)):
        catalog = Catalog([parse(manifest)], unread_sinks={parse(ADDRESSED).key: Unread("why", is_transient)})
        assert resolve(catalog, settings, after_plan(before, settings)).plan.sources[0].sink == sink


def test_a_source_that_turns_invalid_keeps_its_route_and_takes_no_other():
    settings, (good,), (rest,) = (
        settings_with(),
        source("a", "http://a.test", path="/a"),
        source("b", "http://a.test"),
    )
    before = resolve(Catalog([parse(good), parse(rest)]), settings).plan
    (broken,) = placed(source("a", "http://a.test", paht="/a"), uid="1", resourceVersion="1")
    after = resolve(
        Catalog([watched_resource(CloudEventsSource, broken).resource, parse(rest)]),
        settings,
        after_plan(before, settings),
    ).plan
    assert [(each.routes, each.can_serve) for each in after.sources] == [
        (before.sources[0].routes, False),
        (before.sources[1].routes, True),
    ]
