"""Whatever one resource or namespace does, the others keep their part of the Plan."""

import pytest

from gateway.control.resolver.catalog import Catalog, Pods, Unread
from gateway.control.resolver.driver import resolve
from gateway.control.resolver.kinds.sources import CloudEventsSourceKind
from gateway.control.resolver.kinds.table import parse
from gateway.control.resolver.settings import ClusterPolicy
from tests.rigs.manifests import broker, resource, source, trigger
from tests.support.plans import after_plan, placed, resolved, settings_with

SINK = "http://10.0.0.1"
SETTINGS = settings_with("http://e.test/{namespace}", cluster=ClusterPolicy(standalone=True))


def team(namespace, password="p"):
    ping = resource("sources.knative.dev/v1", "PingSource", "p", spec={"sink": {"uri": SINK}})
    return placed(
        [*source("s", SINK, {"u": password}), *broker("b"), trigger("t", "b", SINK), ping],
        namespace=namespace,
    )


def entries(plan, namespace):
    return [each for each in (*plan.sources, *plan.brokers, *plan.schedules) if f"{namespace}/" in each.name]


def resolved_without_billing(is_transient, pods=tuple(Pods)):
    """The Plan before and after billing turns unreadable, and shop changes its password."""
    before = resolve(Catalog(map(parse, team("shop") + team("billing"))), SETTINGS).plan
    unread = {(each, "billing"): Unread("why", is_transient) for each in pods}
    catalog = Catalog(map(parse, team("shop", "new") + team("billing", "stale")), unread_namespaces=unread)
    return before, resolve(catalog, SETTINGS, after_plan(before, SETTINGS))


@pytest.mark.parametrize("method", ["is_ours", "exclusive_names", "resolve"])
def test_a_bug_in_a_kind_closes_one_resource_and_shows_no_secret(monkeypatch, method):
    real = getattr(CloudEventsSourceKind, method)

    def failing(self, written, scope):
        if written.key.name == "unlucky":
            raise RuntimeError("hunter2")
        return real(self, written, scope)

    monkeypatch.setattr(CloudEventsSourceKind, method, failing)
    resolution = resolved(source("unlucky", SINK, path="/a") + source("other", SINK))
    assert [(each.routes[0].path, each.can_serve) for each in resolution.plan.sources] == [
        ("/a", False),
        ("/", True),
    ]
    (problem,) = resolution.statuses[0].problems
    assert (problem.reason, "RuntimeError at test_containment.py" in problem.message) == (
        "InternalError",
        True,
    )
    assert "hunter2" not in problem.message


@pytest.mark.parametrize("is_transient", [True, False])
def test_other_namespaces_go_on_while_one_cannot_be_read(is_transient):
    _, after = resolved_without_billing(is_transient)
    alone = resolve(Catalog(map(parse, team("shop", "new"))), SETTINGS)
    assert (entries(after.plan, "shop"), after.statuses) == (entries(alone.plan, "shop"), alone.statuses)


def test_a_failure_that_may_pass_keeps_the_namespaces_last_entries():
    before, after = resolved_without_billing(is_transient=True)
    assert entries(after.plan, "billing") == entries(before, "billing")


def test_a_denied_namespace_keeps_only_closed_routes_and_paused_brokers():
    before, after = resolved_without_billing(is_transient=False)
    *sources, paused = entries(after.plan, "billing")
    assert [each.routes for each in sources] == [each.routes for each in entries(before, "billing")[:2]]
    assert ([each.can_serve for each in sources], paused.store) == ([False, False], None)


def test_a_namespaces_sources_go_on_while_only_its_brokers_cannot_be_read():
    _, after = resolved_without_billing(is_transient=False, pods=[Pods.BROKER])
    assert [each.name for each in after.plan.sources if each.can_serve and "billing" in each.name] == [
        "billing/s"
    ]
