"""Sinks that have an audience: which sender gets which token, and what its status says."""

import hashlib

import pytest

from gateway.control.controller.conditions import render
from gateway.control.resolver.catalog import Unread
from gateway.control.resolver.driver import resolve
from gateway.control.resolver.settings import ClusterPolicy, PlanSize
from gateway.control.resolver.status import IDENTITY_CREATED, Problem
from gateway.control.resolver.tokens import SenderIdentity, TokenState
from gateway.control.resources.model import ObjectKey
from gateway.plan import partition
from gateway.plan.model import SinkLogin
from tests.rigs.manifests import broker, reference_to, resource, source, trigger
from tests.support.channels import subscription
from tests.support.plans import after_plan, catalog_of, placed, settings_with

ON = ClusterPolicy(frozenset("*"), standalone=True, oidc=True)
OFF = ClusterPolicy(standalone=True)
AUDIENCE = "example.test/inbox/default/in"
GUARDED = {"uri": "https://sink.test", "audience": AUDIENCE}
QUOTA = Problem(IDENTITY_CREATED, "ServiceAccountNotCreated", "Over the quota.")


def inbox(namespace="default", **status):
    status = status or {"address": {"url": "https://sink.test", "audience": AUDIENCE}}
    return placed([resource("example.test/v1", "Inbox", "in", status=status)], namespace=namespace)[0]


def to(target, **more):
    return {"ref": reference_to(target) | {"namespace": target["metadata"].get("namespace")}, **more}


def one_pass(manifests, tokens=None, policy=ON, previous=None, unread_sinks=None, **settings):
    catalog = catalog_of(manifests).with_tokens(tokens or {})
    catalog.unread_sinks = unread_sinks or {}
    settings = settings_with("http://edge.test/{name}", cluster=policy, **settings)
    return resolve(catalog, settings, after_plan(previous, settings))


def granted(manifests, value="Bearer", **state):
    """What a controller would put in the Catalog. Each token's text names its sender and its audience."""
    return {
        (name := sender.login_name(audience)): TokenState(
            SinkLogin(name, value=f"{value} {sender.key.name} {audience}", issued=1, expires=2), **state
        )
        for sender, audiences in one_pass(manifests).wanted_tokens.items()
        for audience in audiences
    }


def with_tokens(manifests):
    return one_pass(manifests, granted(manifests))


def shown(status, before=None):
    rendered = render(status, 1, before or {}, "now")
    return rendered | {each["type"]: each.get("reason", each["status"]) for each in rendered["conditions"]}


def test_every_kind_of_sender_gets_its_own_token_for_each_audience():
    def at(audience):
        return GUARDED | {"audience": audience}

    channel = resource("messaging.knative.dev/v1", "Channel", "c")
    reader = subscription("sub", channel, "", reply=at("reply"), delivery={"deadLetterSink": at("own")})
    reader["spec"]["subscriber"] = at("a")
    resolution = with_tokens(
        [
            *source("ce", at("a")),
            resource(
                source("", "")[0]["apiVersion"],
                "WebhookSource",
                "hook",
                spec={"eventType": "t", "sink": at("a")},
            ),
            resource("sources.knative.dev/v1", "PingSource", "ping", spec={"sink": at("a")}),
            *broker("b", delivery={"deadLetterSink": at("inherited")}),
            trigger("t", "b", at("a")),
            channel,
            reader,
        ]
    )

    def tokens_in(part):
        return sorted(each.value.removeprefix("Bearer ") for each in part(resolution.plan).tokens())

    assert all(status.ready for status in resolution.statuses)
    assert tokens_in(partition.edge_part) == ["ce a", "hook a"]
    assert tokens_in(partition.broker_part) == [
        "ping a",
        "sub a",
        "sub own",
        "sub reply",
        "t a",
        "t inherited",
    ]
    assert [each.key.name for each in resolution.statuses if "auth" not in shown(each)] == ["b", "c"]


@pytest.mark.parametrize(
    ("sink", "audience"),
    [
        (to(inbox()), "first"),
        ({"ref": reference_to(inbox()) | {"address": "http"}}, "second"),
        (to(inbox(), uri="/below"), "first"),
        (to(inbox(), audience="written"), "written"),
    ],
)
def test_the_audience_is_the_destinations_or_else_that_of_the_chosen_address(sink, audience):
    addresses = [
        {"name": "https", "url": "https://sink.test", "audience": "first"},
        {"name": "http", "url": "http://sink.test", "audience": "second"},
    ]
    (status,) = with_tokens([inbox(addresses=addresses), *source("s", sink)]).statuses
    assert {
        "sinkAudience": audience,
        "auth": {"serviceAccountName": "s-oidc-sources.triggermesh.io-cloudeventssource"},
        IDENTITY_CREATED: "True",
    }.items() <= shown(status).items()


def test_triggermeshs_trigger_gets_an_identity_from_its_targets_address():
    version = "eventing.triggermesh.io/v1alpha1"
    hub = resource(version, "MemoryBroker", "b", spec={})
    spec = {"broker": {"kind": "MemoryBroker", "name": "b"}, "target": {"ref": reference_to(inbox())}}
    resolution = with_tokens([inbox(), hub, resource(version, "Trigger", "t", spec=spec)])
    assert [each.value for each in resolution.plan.tokens()] == [f"Bearer t {AUDIENCE}"]
    assert shown(resolution.statuses[1])["auth"] == {
        "serviceAccountName": "t-oidc-eventing.triggermesh.io-trigger"
    }


def test_a_long_name_is_shortened_as_knative_does():
    name = "orders-from-the-web-shop-in-western-europe"
    digest = hashlib.md5(f"{name}-oidc-eventing.knative.dev-Trigger".encode()).hexdigest()
    sender = SenderIdentity(ObjectKey("eventing.knative.dev", "Trigger", "shop", name), "v1", "uid")
    assert sender.account_name == name[:31] + digest


@pytest.mark.parametrize("length", range(1, 40))
def test_an_accounts_name_is_valid_at_any_length(length):
    key = ObjectKey("sources.triggermesh.io", "CloudEventsSource", "shop", "a" * length)
    name = SenderIdentity(key, "v1", "uid").account_name
    assert (len(name) <= 63, name[-1].isalnum(), name.islower()) == (True, True, True)


def test_until_its_token_comes_a_source_is_closed_with_no_status_written():
    resolution = one_pass(source("s", GUARDED))
    assert resolution.plan.sources[0].sink is None
    assert [problem.is_provisional for problem in resolution.statuses[0].problems] == [True]


def test_a_sender_that_is_made_again_does_not_get_the_token_of_the_last():
    first, second = (placed(source("s", GUARDED), uid=uid) for uid in ("first", "second"))
    assert one_pass(second, granted(first)).plan.sources[0].sink is None


@pytest.mark.parametrize(("uid", "values"), [("first", [f"Renewed s {AUDIENCE}"]), ("second", [])])
def test_a_sink_that_is_kept_while_unread_has_the_present_token_of_the_same_sender_only(uid, values):
    before = [inbox(), *placed(source("s", to(inbox())), uid="first")]
    unread = {ObjectKey("example.test", "Inbox", "default", "in"): Unread("Not listed.", is_transient=True)}
    now = placed(source("s", to(inbox())), uid=uid)
    resolution = one_pass(
        now, granted(before, "Renewed"), previous=with_tokens(before).plan, unread_sinks=unread
    )
    assert [each.value for each in resolution.plan.tokens()] == values
    assert len(resolution.wanted_tokens) == len(values)


def test_a_failure_to_get_a_token_is_in_the_status_of_that_sender_alone():
    manifests = [*source("bad", GUARDED), *source("good", GUARDED)]
    tokens = granted(manifests)
    tokens[next(iter(tokens))] = TokenState(problem=QUOTA)
    bad, good = map(shown, one_pass(manifests, tokens).statuses)
    assert (bad["Ready"], bad[IDENTITY_CREATED], good["Ready"]) == (QUOTA.reason, QUOTA.reason, "True")


@pytest.mark.parametrize(("has_expired", "ready"), [(False, "True"), (True, "TokenExpired")])
def test_a_failed_renewal_is_a_note_until_the_token_expires(has_expired, ready):
    manifests = source("s", GUARDED)
    resolution = one_pass(manifests, granted(manifests, problem=QUOTA, has_expired=has_expired))
    status = shown(resolution.statuses[0])
    assert (status["Ready"], QUOTA.message in status["conditions"][0]["message"]) == (ready, True)
    assert len(list(resolution.plan.tokens())) == 1


@pytest.mark.parametrize(("reason", "stays"), [("TokenNotIssued", True), ("ServiceAccountTaken", False)])
def test_the_status_names_the_account_until_that_is_someone_elses(reason, stays):
    manifests = source("s", GUARDED)
    failed = dict.fromkeys(granted(manifests), TokenState(problem=Problem(IDENTITY_CREATED, reason, "")))
    before = shown(with_tokens(manifests).statuses[0])
    assert ("auth" in shown(one_pass(manifests, failed).statuses[0], before)) is stays


def test_a_sender_that_its_token_makes_too_large_goes_on_wanting_it():
    manifests = source("s", GUARDED)
    small = ClusterPolicy(oidc=True, plan_size=PlanSize(resource=1000))
    resolution = one_pass(manifests, granted(manifests, "x" * 1000), small)
    assert (shown(resolution.statuses[0])["Ready"], len(resolution.wanted_tokens)) == ("TooLarge", 1)


@pytest.mark.parametrize(
    ("policy", "sink", "fix"),
    [
        (OFF, to(inbox()), "give its URL as the `uri`"),
        (OFF, GUARDED, "remove `audience`"),
        (None, to(inbox()), "add --resolve Inbox/in=URL"),
        (None, GUARDED, "remove `audience`"),
    ],
)
def test_without_oidc_the_sender_is_not_ready_and_says_how_to_fix_it(policy, sink, fix):
    resolution = one_pass([inbox(), *source("s", sink)], policy=policy)
    (problem,) = resolution.statuses[0].problems
    assert (problem.reason, resolution.plan.sources[0].sink) == ("OIDCDisabled", None)
    assert all(words in problem.message for words in (AUDIENCE, "oidc.enabled", fix))


@pytest.mark.parametrize(("more", "ready"), [({}, True), ({"audience": AUDIENCE}, False)])
def test_a_given_address_replaces_only_the_audience_of_the_address(more, ready):
    manifests = [inbox(), *source("s", to(inbox(), **more))]
    resolution = one_pass(manifests, policy=None, given_addresses={"inbox/in": "http://127.0.0.1:1"})
    assert resolution.statuses[0].ready is ready


def test_without_oidc_a_trigger_parks_what_would_go_to_a_dead_letter_sink_with_an_audience():
    manifests = [*broker("b", delivery={"deadLetterSink": GUARDED}), trigger("t", "b", "http://a.test")]
    resolution = one_pass(manifests, policy=OFF)
    (planned,) = resolution.plan.brokers[0].triggers
    assert (planned.ready, planned.delivery.dead_letter) == (True, None)
    assert [shown(each)["DeadLetterSinkResolved"] for each in resolution.statuses] == ["OIDCDisabled"] * 2


@pytest.mark.parametrize("policy", [None, OFF, ON], ids=["files", "off", "on"])
def test_our_own_broker_needs_no_token_whatever_knative_left_behind(policy):
    ours = broker("b")[0] | {"status": inbox()["status"]}
    senders = [trigger("t", "b", "http://a.test"), *source("s", to(ours, audience=AUDIENCE))]
    resolution = one_pass([ours, *senders], policy=policy)
    assert ([each.ready for each in resolution.statuses], resolution.wanted_tokens) == ([True] * 3, {})


@pytest.mark.parametrize(
    ("published", "written", "reason"),
    [
        ("example.test/inbox/other/in", None, "True"),
        ("eventing.knative.dev/broker/default/payments", None, "AudienceNotAllowed"),
        ("eventing.knative.dev/broker/other/../default/payments", None, "AudienceNotAllowed"),
        ("vault", None, "AudienceNotAllowed"),
        ("https://other/", None, "AudienceNotAllowed"),
        ("api://other/x", None, "AudienceNotAllowed"),
        ("vault", "vault", "True"),
    ],
)
def test_another_teams_address_gets_only_a_token_for_its_own_namespace(published, written, reason):
    theirs = inbox("other", address={"url": "https://other.test", "audience": published})
    resolution = with_tokens([theirs, *source("s", to(theirs, audience=written))])
    assert shown(resolution.statuses[0])["Ready"] == reason
    assert bool(resolution.wanted_tokens) is (reason == "True")


TARGET = resource(
    "targets.triggermesh.io/v1alpha1", "CloudEventsTarget", "t", spec={"endpoint": "https://a.test"}
)


@pytest.mark.parametrize(
    ("sink", "published", "reason"),
    [
        (GUARDED | {"audience": ""}, None, "InvalidSpec"),
        (GUARDED | {"audience": "a\n"}, None, "InvalidSpec"),
        (GUARDED | {"uri": "https://user:password@sink.test"}, None, "InvalidSink"),
        (to(TARGET, audience=AUDIENCE), None, "InvalidSink"),
        (to(inbox()), " ", "InvalidSink"),
        (to(inbox()), "", "True"),
    ],
)
def test_no_token_is_requested_for_an_empty_or_misplaced_audience(sink, published, reason):
    address = {"url": "https://sink.test", "audience": published}
    resolution = one_pass([*source("s", sink), inbox(address=address), TARGET])
    assert (shown(resolution.statuses[0])["Ready"], resolution.wanted_tokens) == (reason, {})


def test_a_refused_sink_gets_a_token_whose_audience_is_not_shown_as_the_sinks():
    resolution = with_tokens(source("s", "http://sink.test", {"shop": "p"}, refusedSink=GUARDED))
    (plan,), status = resolution.plan.sources, shown(resolution.statuses[0])
    assert (plan.sink.login, plan.refused_sink.login.value) == (None, f"Bearer s {AUDIENCE}")
    assert list(resolution.plan.tokens()) == [plan.refused_sink.login]
    assert (status["refusedSinkUri"], "sinkAudience" in status) == (GUARDED["uri"], False)
