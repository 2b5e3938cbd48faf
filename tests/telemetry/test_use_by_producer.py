"""Who has sent how much, and with which credential."""

from tests.support.producers import bearer, from_secret, guarded, user
from tests.support.wire import BATCH, batch_of

SECRETS = {"next": "n3xt", "token": "t0ken"}
OLD, NEW = user("shop"), user("shop", password=from_secret("next"))
TOKEN = {"name": "erp", "token": from_secret("token")}


def shared_resources(url):
    return guarded(url, {"basicAuths": [OLD, user("idle")], "bearerTokens": [TOKEN]}, SECRETS)


def producer(gateway, name):
    return next(each for each in gateway.status()["sources"][0]["producers"] if each["name"] == name)


def is_used(gateway):
    """By entry, whether the page and the metric, which must agree, show a use."""
    shown = {each["entry"]: each["last_used"] or 0 for each in producer(gateway, "shop")["credentials"]}
    metric = "gateway_credential_last_used_timestamp_seconds"
    assert shown == {each.labels["entry"]: each.value for each in gateway.samples() if each.name == metric}
    return {entry: bool(time) for entry, time in shown.items()}


def test_events_are_counted_by_producer(shared):
    shared.post("/", BATCH, batch_of(1, 2, 3), login="shop:p")
    shared.post("/", bearer("t0ken"))
    counts = [
        shared.metric("gateway_producer_events_total", producer=each) for each in ("shop", "erp", "idle")
    ]
    assert counts == [3, 1, 0]


def test_a_wrong_password_counts_against_its_user_and_is_no_use_of_the_credential(shared):
    shared.post(login="idle:wrong")
    idle = producer(shared, "idle")
    assert (idle["refused"], idle["last_login"], idle["credentials"][0]["last_used"]) == (1, None, None)


def test_a_rotation_can_be_followed_to_its_end(serve, sink):
    def with_entries(*entries, **secrets):
        return guarded(sink.url, {"basicAuths": entries}, SECRETS | secrets)

    gateway = serve(with_entries(OLD))
    gateway.post(login="shop:p")
    gateway.reload(with_entries(NEW, OLD))
    assert is_used(gateway) == {"basicAuths[0]": False, "basicAuths[1]": True}
    gateway.post(login="shop:n3xt")
    gateway.reload(with_entries(NEW))
    assert is_used(gateway) == {"basicAuths[0]": True}
    gateway.reload(with_entries(NEW, next="another"))
    assert is_used(gateway) == {"basicAuths[0]": False}
