import gzip

import pytest
import trustme

from gateway.control.feeds.plan_secret import decode_plan
from gateway.control.resolver.addresses import AddressTemplate
from gateway.errors import ConfigError
from gateway.plan import codec
from gateway.plan.model import Endpoint
from tests.rigs.manifests import source
from tests.support.plans import placed, resolved

BROKER = {"apiVersion": "eventing.knative.dev/v1", "kind": "Broker", "name": "b"}
SERVICE = {"apiVersion": "v1", "kind": "Service", "name": "web"}
PEM = trustme.CA().cert_pem.bytes().decode()
BCRYPT_TAIL = "RDu78sezRXO3vtgYxMHm5OnsnnmQH2n9k72.SArrZVg7U8QuTkQpe"
ARGON2 = "$argon2id$v=19$m=65536,t=3,p=4$zPm/NyaEMMYYgzDGmLO2tg$" + "A" * 43


def broker(status, namespace="default"):
    metadata = {"name": "b", "namespace": namespace}
    return {
        "apiVersion": "eventing.knative.dev/v1beta1",
        "kind": "Broker",
        "metadata": metadata,
        "status": status,
    }


AT_URL = broker({"address": {"url": "http://in.test/ns/b"}})
AT_TWO = broker(
    {
        "address": {"url": "http://old.test"},
        "addresses": [
            {"name": "https", "url": "https://a.test", "CACerts": PEM},
            {"name": "http", "url": "http://b.test"},
        ],
    }
)


@pytest.mark.parametrize(
    ("sink", "objects", "given", "expected"),
    [
        ({"uri": "http://a.test/x"}, [], {}, Endpoint("http://a.test/x")),
        ({"ref": BROKER}, [AT_URL], {}, Endpoint("http://in.test/ns/b")),
        ({"ref": BROKER, "uri": "x"}, [AT_URL], {}, Endpoint("http://in.test/ns/x")),
        ({"ref": BROKER, "uri": "/x?y=1"}, [AT_URL], {}, Endpoint("http://in.test/x?y=1")),
        ({"ref": BROKER}, [AT_URL], {"broker/b": "http://given.test"}, Endpoint("http://given.test")),
        (
            {"ref": BROKER},
            [],
            {"broker/b": "http://any", "broker/default/b": "http://own"},
            Endpoint("http://own"),
        ),
        ({"ref": BROKER}, [AT_TWO], {}, Endpoint("https://a.test", PEM)),
        ({"ref": BROKER | {"address": "http"}}, [AT_TWO], {}, Endpoint("http://b.test")),
        ({"ref": SERVICE}, [], {}, Endpoint("http://web.default.svc.cluster.local")),
        (
            {"ref": SERVICE | {"namespace": "n"}, "CACerts": PEM},
            [],
            {},
            Endpoint("https://web.n.svc.cluster.local", PEM),
        ),
        ({"ref": BROKER | {"address": "other"}}, [AT_TWO], {}, "SinkNotFound"),
        ({"ref": BROKER}, [broker(AT_URL["status"], "elsewhere")], {}, "SinkNotFound"),
        ({"ref": SERVICE | {"apiVersion": "serving.knative.dev/v1"}}, [], {}, "SinkNotFound"),
        ({"ref": BROKER}, [broker({"address": {"url": "file:///etc/passwd"}})], {}, "InvalidSink"),
        ({"uri": "https://a.test", "CACerts": "not PEM"}, [], {}, "InvalidSink"),
    ],
)
def test_a_sink_resolves(sink, objects, given, expected):
    resolution = resolved(source("s", sink) + objects, given_addresses=given)
    (plan,), (status,) = resolution.plan.sources, resolution.statuses
    assert (plan.sink or status.problems[0].reason) == expected
    assert status.ready is bool(plan.sink)


def test_the_older_source_keeps_a_route_even_while_it_is_broken():
    newer = placed(source("newer", "http://a.test", path="p"), creationTimestamp="2030-01-02T00:00:00Z")
    older = placed(source("older", {"ref": BROKER}, path="/p"), creationTimestamp="2030-01-01T00:00:00Z")
    resolution = resolved(newer + older)
    assert [plan.name for plan in resolution.plan.sources] == ["default/older"]
    (problem,) = resolution.statuses[1].problems
    assert (problem.reason, "default/older" in problem.message) == ("RouteConflict", True)


def test_without_timestamps_the_first_wins():
    resolution = resolved(source("z", "http://a.test") + source("a", "http://a.test", path="/"))
    assert [plan.name for plan in resolution.plan.sources] == ["default/z"]


def test_a_secret_is_read_only_from_the_sources_namespace():
    mine, secret = source("s", "http://a.test", {"u": "p"})
    resolution = resolved([mine, *placed([secret], namespace="other")])
    assert resolution.statuses[0].problems[0].reason == "SecretNotFound"
    assert not resolution.plan.sources[0].can_serve


def test_a_plan_survives_serialising_and_shows_no_password_nor_who_shares_one():
    plan = resolved(source("s", "http://a.test", {"a": "hunter2", "b": "hunter2"})).plan
    stored = codec.encode(plan)
    assert decode_plan(stored) == plan
    assert b"hunter2" not in gzip.decompress(stored)
    assert len({login.verifier for login in plan.sources[0].access.credentials["logins"]}) == 2


@pytest.mark.parametrize(
    ("stored", "fault"),
    [
        ("", "is empty"),
        (f"$2b$15${BCRYPT_TAIL}", "too high a cost"),
        ("$argon2id$v=19$m=4194304,t=3,p=4$zPm/NyaEMMYYgzDGmLO2tg$" + "A" * 43, "too high a cost"),
        ("$5$rounds=999999999$saltsalt$" + "." * 43, "too high a cost"),
        (f"$2b$10${BCRYPT_TAIL[:30]}", "no complete"),
        (f"$2b$10${BCRYPT_TAIL[:22]}", "no complete"),
        ("$argon2id$v=19$m=65536,t=3,p=4$zPm/NyaEMMYYgzDGmLO2tg$" + "A" * 38, "no complete"),
        ("$argon2id$v=19", "no complete"),
        (ARGON2 + '"', "no complete"),
        (f'"{ARGON2}"', "remove any quotes"),
        (f"'$2b$10${BCRYPT_TAIL}'", "remove any quotes"),
        (ARGON2.replace("$", "\\$"), "remove any quotes or escapes"),
        (f"$$2b$$10$${BCRYPT_TAIL}", "remove any quotes or escapes"),
        (f":$2b$10${BCRYPT_TAIL}", "no complete"),
        (f"{{BCRYPT}}$2b$10${BCRYPT_TAIL}", "no complete"),
        (f"\u201c{ARGON2}\u201d", "no complete"),
        ("\0".join(ARGON2), "no complete"),
        (f"2b$10${BCRYPT_TAIL}", "no complete"),
        (ARGON2.replace("v=19", "v=17"), "no complete"),
        (ARGON2.replace("p=4", "p=4,data=AAAA"), "no complete"),
        ("{SHA}W6ph5Mm5Pz8GgiULbPgzG37mj9g=", "no complete"),
        ("$1$saltsalt$qjXMvbEw8oaL.CzflDtaK/", "no complete"),
        (f"user:$2y$10${BCRYPT_TAIL}\n\n", "htpasswd line"),
    ],
)
def test_a_value_that_cannot_be_used_admits_nobody(stored, fault):
    resolution = resolved(source("s", "http://a.test", {"u": stored}))
    assert resolution.plan.sources[0].access.credentials["logins"][0].verifier is None
    assert fault in resolution.statuses[0].problems[0].message


@pytest.mark.parametrize(
    "stored",
    ["pa$$word", "5$ each", "cost$2b$10", "1$" + "a" * 40, "a$6$b$c", "P$ss$word1234567890abcdefghij"],
)
def test_a_password_with_dollar_signs_is_still_a_password(stored):
    assert resolved(source("s", "http://a.test", {"u": stored})).statuses[0].ready


def test_the_status_tells_what_is_open_or_not_applied():
    overrides = {"public": True, "nodeSelector": {"a": "b"}, "env": [{"name": "X", "value": "y"}]}
    (status,) = resolved(
        source("s", "http://u:p@a.test/?token", path="a b", adapterOverrides=overrides)
    ).statuses
    assert (status.ready, status.url, status.sink_url) == (
        True,
        "http://edge.test/a%20b",
        "http://***@a.test/?***",
    )
    assert "open" in status.notes[0]
    assert "not applied: env, nodeSelector" in status.notes[1]


@pytest.mark.parametrize(
    "template", ["example.com/{name}", "https://{nmae}.test", "https://a.test/?x={name}"]
)
def test_a_bad_template_is_refused(template):
    with pytest.raises(ConfigError, match="template"):
        AddressTemplate(template)
