"""How a ref to a CloudEventsTarget resolves."""

import gzip

import pytest

from gateway.control.controller.conditions import render
from gateway.control.feeds.plan_secret import decode_plan
from gateway.control.resolver.catalog import Catalog, Unread
from gateway.control.resolver.driver import resolve
from gateway.control.resolver.kinds.table import parse
from gateway.control.resolver.settings import ClusterPolicy
from gateway.control.resources.faults import InvalidManifest
from gateway.control.resources.kinds.target import CloudEventsTarget
from gateway.plan import codec, partition
from tests.rigs.manifests import broker, resource, source, trigger
from tests.support.plans import after_plan, catalog_of, placed, resolved, settings_with
from tests.support.targets import BASIC, BEARER, SIGNATURE, oauth2, target, to
from tests.support.webhooks import keys, webhook_source

URL = "https://api.test"
KEYS = keys(password="p4ss", token="t0ken", client="cl1ent", signing=f"whsec_{'A' * 32}")
PARTNER = target("partner", URL, BEARER)
ADAPTER = {"status": {"address": {"url": "http://adapter.test"}}}
CLUSTER = ClusterPolicy(standalone=True)


def sink_of(*manifests, destination=None, **settings):
    """The sink of a source that refers to the first manifest, or the source's problem."""
    sender = source("s", destination or to(manifests[0]))
    resolution = resolve(catalog_of([*sender, *manifests]), settings_with(**settings))
    return resolution.plan.sources[0].sink or resolution.statuses[0].problems[0].message


@pytest.mark.parametrize(
    ("endpoint", "path", "url"),
    [
        (URL, "/events", f"{URL}/events"),
        (f"{URL}/v1/?k=1", "a b", f"{URL}/v1/a%20b?k=1"),
        (f"{URL}/v1", "", f"{URL}/v1"),
    ],
)
def test_the_path_is_added_to_the_endpoints(endpoint, path, url):
    assert sink_of(target("t", endpoint, path=path)).url == url


@pytest.mark.parametrize("stored", ["t0ken", "t0ken\r\n", "Bearer t0ken", " bearer  t0ken "])
def test_a_token_as_people_store_it(stored):
    assert sink_of(PARTNER, keys(token=stored)).login.value == "Bearer t0ken"


@pytest.mark.parametrize("stored", ["", "a\nx: y", "\ufefft0ken"])
def test_a_token_that_no_header_can_carry_is_not_sent(stored):
    assert "one line of ASCII" in sink_of(PARTNER, keys(token=stored))


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"credentials": None}, "credentials is empty"),
        ({"credentials": {}}, "needs one of basicAuth"),
        ({"credentials": BASIC | BEARER}, "needs one of basicAuth"),
        ({"credentials": SIGNATURE | {"bearerToken": None}}, "bearerToken is empty"),
        ({"credentails": BEARER}, "did you mean 'credentials'"),
        ({"credentials": BEARER, "endpoint": "https://u:p@api.test"}, "both credentials and a user"),
        ({"credentials": oauth2("https://u:p@id.test")}, "use clientID and clientSecret"),
        ({"credentials": oauth2(URL, parameters={"client_secret": "x"})}, "cannot set client_secret"),
        ({"endpoint": "api.test"}, "starts with http"),
    ],
)
def test_a_fault_in_a_target_is_told_with_its_fix(spec, message):
    with pytest.raises(InvalidManifest, match=message):
        parse(PARTNER | {"spec": {"endpoint": URL} | spec})


@pytest.mark.parametrize(
    "damage", [{"spec": {"endpoint": URL, "credentails": BEARER}}, {}], ids=["invalid", "no Secret"]
)
def test_a_broken_target_in_a_cluster_never_falls_back_to_an_old_address(damage):
    assert "CloudEventsTarget default/partner is not Ready" in sink_of(
        PARTNER | ADAPTER | damage, cluster=CLUSTER
    )


def test_an_exported_target_runs_here_if_its_secret_is_in_the_files():
    assert sink_of(PARTNER | ADAPTER, KEYS).url == URL


@pytest.mark.parametrize(
    "manifest",
    [
        PARTNER,
        {key: value for key, value in PARTNER.items() if key != "spec"},
        {key: value for key, value in webhook_source("w", URL).items() if key != "spec"},
    ],
    ids=["no Secret", "no spec", "a WebhookSource with no spec"],
)
def test_an_object_that_the_files_know_only_by_its_address_runs_there(manifest):
    resolution = resolved([*source("s", to(manifest)), manifest | ADAPTER])
    (status,), (plan,) = resolution.statuses, resolution.plan.sources
    assert (status.ready, plan.sink.url, plan.sink.login) == (True, "http://adapter.test", None)


def test_an_address_from_resolve_gets_no_credentials():
    sink = sink_of(PARTNER, KEYS, given_addresses={"cloudeventstarget/partner": "http://local.test"})
    assert (sink.url, sink.login) == ("http://local.test", None)


@pytest.mark.parametrize(("is_transient", "keeps_its_sink"), [(True, True), (False, False)])
def test_a_source_keeps_its_target_only_while_a_failure_to_read_it_may_pass(is_transient, keeps_its_sink):
    manifests, settings = [*source("s", to(PARTNER)), PARTNER, KEYS], settings_with(cluster=CLUSTER)
    before = resolve(catalog_of(manifests), settings).plan
    unread = {(CloudEventsTarget, "default"): Unread("It cannot be read.", is_transient)}
    after = resolve(
        Catalog(map(parse, manifests), unread_kinds=unread), settings, after_plan(before, settings)
    ).plan
    assert after.sources[0].sink == (before.sources[0].sink if keeps_its_sink else None)


@pytest.mark.parametrize(
    ("others", "message"),
    [
        ({"uri": "/admin"}, "leaves the CloudEventsTarget's path"),
        ({"uri": "%2e%2e/admin"}, "leaves"),
        ({"uri": "..;/admin"}, "leaves"),
        ({"uri": "..\\admin"}, "leaves"),
        ({"CACerts": "x"}, "Move CACerts"),
    ],
)
def test_a_sender_cannot_take_a_targets_credentials_elsewhere(others, message):
    partner = target("partner", URL, BEARER, path="/events/")
    assert message in sink_of(partner, KEYS, destination=to(partner, **others))
    assert sink_of(partner, KEYS, destination=to(partner, uri="orders")).login.value == "Bearer t0ken"


def test_a_relative_uri_keeps_the_key_in_a_targets_query():
    partner = target("partner", f"{URL}/events?code=k3y")
    assert (
        sink_of(partner, destination=to(partner, uri="/events/orders")).url == f"{URL}/events/orders?code=k3y"
    )


def test_a_relative_uri_adds_to_a_targets_query():
    partner = target("partner", f"{URL}/events?code=k3y")
    assert sink_of(partner, destination=to(partner, uri="?a=1")).url == f"{URL}/events?code=k3y&a=1"


def test_a_password_in_a_targets_url_stays_below_its_path_too():
    partner = target("partner", "https://u:p@api.test/events")
    assert "leaves" in sink_of(partner, destination=to(partner, uri="/admin"))


def test_a_team_cannot_use_another_teams_target_or_secret():
    theirs = placed([PARTNER, KEYS], namespace="other")
    destination = {"ref": to(PARTNER)["ref"] | {"namespace": "other"}}
    assert "in the namespace other" in sink_of(*theirs, destination=destination, cluster=CLUSTER)
    assert "Secret default/keys is missing" in sink_of(PARTNER, theirs[1], cluster=CLUSTER)


def test_a_token_url_stays_in_its_namespace_as_a_sink_does():
    partner = target("partner", URL, oauth2("http://id.other.svc/token"))
    assert "in the namespace other" in sink_of(partner, KEYS, cluster=CLUSTER)


def test_each_set_of_pods_gets_only_the_credentials_that_it_sends():
    edges, brokers = target("edges", URL, oauth2(URL)), target("brokers", URL, BEARER)
    schedule = resource(
        "sources.knative.dev/v1", "PingSource", "p", spec={"schedule": "@daily", "sink": to(brokers)}
    )
    delivery = {"deadLetterSink": to(brokers)}
    hub = broker("b", delivery=delivery)
    senders = [*source("a", to(edges), path="/a"), *source("b", to(hub[0]), path="/b"), schedule]
    resolution = resolved(
        [edges, brokers, *senders, *hub, trigger("t", "b", to(brokers)), KEYS], cluster=CLUSTER
    )
    assert all(status.ready for status in resolution.statuses)

    parts = [codec.encode(part(resolution.plan)) for part in (partition.edge_part, partition.broker_part)]
    texts = [gzip.decompress(each) for each in parts]
    assert [(b"t0ken" in text, b"client_secret" in text) for text in texts] == [(False, True), (True, False)]
    assert decode_plan(codec.encode(resolution.plan)) == resolution.plan
    statuses = [render(status, 1, {}, "now") for status in resolution.statuses]
    assert "t0ken" not in repr((statuses, resolution.plan))


def test_a_trigger_cannot_ask_for_binary_mode_from_a_target_that_signs():
    partner = target("partner", URL, SIGNATURE)
    manifests = [partner, *broker("b"), trigger("t", "b", to(partner), delivery={"format": "binary"}), KEYS]
    assert "needs structured mode" in resolved(manifests).statuses[-1].summary


def test_credentials_over_plain_http_get_a_warning():
    (status,) = resolved([target("partner", "http://api.test", BASIC), KEYS]).statuses
    assert (status.ready, status.notes) == (
        True,
        ("The endpoint is not https, so the network can read the credentials.",),
    )
