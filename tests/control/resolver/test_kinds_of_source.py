"""A CloudEventsSource and a WebhookSource side by side."""

import pytest

from gateway.control.resolver.catalog import ALL_NAMESPACES, Catalog, Pods, Unread
from gateway.control.resolver.driver import resolve
from gateway.control.resolver.kinds.table import parse
from gateway.control.resources.kinds.source import CloudEventsSource
from gateway.control.resources.kinds.webhook_source import WebhookSource
from tests.rigs.manifests import source
from tests.support.plans import after_plan, resolved, settings_with
from tests.support.webhooks import webhook_source

SETTINGS = settings_with("https://{kind}-{name}.{namespace}.test")
OLD, NEW = "http://10.0.0.1", "http://10.0.0.2"


def one_of_each(sink):
    return [*source("s", sink), webhook_source("s", sink, path=None, eventType="t")]


def sinks_after_an_edit(**unread):
    """The sink of each source by its name in the Plan, or None if it is closed."""
    before = resolve(Catalog(map(parse, one_of_each(OLD))), SETTINGS).plan
    after = resolve(
        Catalog(map(parse, one_of_each(NEW)), **unread), SETTINGS, after_plan(before, SETTINGS)
    ).plan
    return {each.name: each.sink and each.sink.url for each in after.sources}


def test_the_placeholder_kind_tells_sources_of_one_name_apart():
    resolution = resolved(one_of_each(OLD), SETTINGS.public_addresses.text)
    hosts = ["cloudeventssource-s.default.test", "webhooksource-s.default.test"]
    assert [each.routes[0].host for each in resolution.plan.sources] == hosts
    assert [each.url for each in resolution.statuses] == [f"https://{host}" for host in hosts]


def test_without_that_placeholder_the_newer_is_told_of_the_other_kind():
    older, newer = resolved(one_of_each(OLD), "https://e.test/{namespace}/{name}").statuses
    assert older.ready
    assert "A source of another kind with this name" in newer.summary


@pytest.mark.parametrize(
    ("model", "namespace", "is_transient", "sinks"),
    [
        (WebhookSource, "default", True, (NEW, OLD)),
        (WebhookSource, ALL_NAMESPACES, False, (NEW, None)),
        (CloudEventsSource, "default", False, (None, NEW)),
        (WebhookSource, "other", False, (NEW, NEW)),
    ],
)
def test_a_kind_that_cannot_be_read_holds_up_only_its_own_sources(model, namespace, is_transient, sinks):
    after = sinks_after_an_edit(unread_kinds={(model, namespace): Unread("why", is_transient)})
    assert (after["default/s"], after["webhooksource/default/s"]) == sinks


def test_a_closed_kind_stays_closed_while_its_namespace_fails_for_a_moment():
    after = sinks_after_an_edit(
        unread_kinds={(WebhookSource, "default"): Unread("denied", is_transient=False)},
        unread_namespaces={(Pods.EDGE, "default"): Unread("failing", is_transient=True)},
    )
    assert after == {"default/s": OLD, "webhooksource/default/s": None}
