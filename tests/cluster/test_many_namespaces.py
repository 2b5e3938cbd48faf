"""Teams that share a gateway."""

import json
from contextlib import contextmanager

import pytest
import trustme

from tests.rigs.cluster import path_of
from tests.rigs.manifests import source
from tests.rigs.release import FEW_KINDS, LOOPBACK_SINKS
from tests.support.cluster import pod, ready_condition, settled
from tests.support.waiting import eventually
from tests.support.wire import BINARY

BY_PREFIX = "https://events.example.com/{namespace}/{name}"
BY_HOST = "https://cloudeventssource-{name}.{namespace}.example.com"


@contextmanager
def serving(release, **values):
    release.install(FEW_KINDS | LOOPBACK_SINKS | values)
    with pod(release, "controller"), pod(release, "edge") as edge:
        yield edge


def post_to(edge, url):
    host, _, path = url.removeprefix("https://").partition("/")
    return edge.post(f"/{path}", BINARY | {"host": host}).status


@pytest.mark.parametrize(("template", "everywhere"), [(BY_PREFIX, True), (BY_HOST, False)])
def test_two_sources_with_no_path_both_work(cluster, release, sink, template, everywhere):
    teams = [cluster.new_namespace(), cluster.new_namespace()]
    watch = {"allNamespaces": True} if everywhere else {"namespaces": teams}
    with serving(release, addressTemplate=template, watch=watch) as edge:
        for team in teams:
            cluster.apply(team, *source("s", f"{sink.url}/{team}"))
        for team in teams:
            url = settled(cluster, team, source("s", "")[0])["address"]["url"]
            assert url == template.format(namespace=team, name="s")
            eventually(lambda url=url: post_to(edge, url) == 202)
    assert [received.target for received in sink.received] == [f"/{team}" for team in teams]


def test_a_broken_conflicting_or_oversized_source_leaves_the_others_alone(cluster, release, sink):
    good, bad, shared = cluster.new_namespace(), cluster.new_namespace(), cluster.new_namespace()
    values = {"addressTemplate": "https://e.test/{namespace}", "watch": {"allNamespaces": True}}
    pem = trustme.CA().cert_pem.bytes().decode()

    def in_namespace(namespace):
        return {"ref": {"apiVersion": "v1", "kind": "Service", "name": "web", "namespace": namespace}}

    with serving(release, **values, allowSinkNamespaces=[shared], admissionPolicy={"enabled": False}) as edge:
        (first,), (neighbour,) = source("first", sink.url), source("neighbour", sink.url)
        cluster.apply(bad, first)
        cluster.apply(good, neighbour)
        for namespace in (good, shared):
            web = {"apiVersion": "v1", "kind": "Service", "metadata": {"name": "web"}}
            cluster.apply(namespace, web | {"spec": {"ports": [{"port": 80}]}})
        cases = [
            ("RouteConflict", source("second", sink.url)),
            ("InvalidSpec", source("invalid", "ftp://a.test", path="/invalid")),
            ("TooLarge", source("large", {"uri": sink.url, "CACerts": pem * 100}, path="/large")),
            ("SinkInOtherNamespace", source("ref", in_namespace(good), path="/ref")),
            ("SinkInOtherNamespace", source("uri", f"http://web.{good}.svc.cluster.local", path="/uri")),
            (None, source("allowed", in_namespace(shared), path="/allowed")),
        ]
        for reason, (manifest,) in cases:
            cluster.apply(bad, manifest)
            assert reason is None or ready_condition(settled(cluster, bad, manifest, reason))["message"]
        assert settled(cluster, bad, manifest)["sinkUri"] == f"http://web.{shared}.svc.cluster.local"
        broken = ("invalid", "large", "ref", "uri")
        eventually(lambda: [edge.post(f"/{bad}/{path}").status for path in broken] == [503] * 4)
        assert [edge.post(f"/{team}").status for team in (good, bad)] == [202, 202]

        (deep,) = source("deep", sink.url, path="/deep", junk="NESTED")
        text = json.dumps(deep).replace('"NESTED"', "[" * 9000 + "]" * 9000)
        collection = path_of(bad, deep).removesuffix("/deep")
        assert cluster.http.post(
            collection, content=text, headers={"content-type": "application/json"}
        ).is_success
        eventually(lambda: edge.post(f"/{bad}/deep").status == 503)
        assert cluster.http.delete(path_of(bad, deep)).is_success

        cluster.call("DELETE", path_of(bad, first))
        settled(cluster, bad, cases[0][1][0])
