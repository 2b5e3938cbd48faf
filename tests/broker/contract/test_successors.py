"""A trigger's events go to the team that they were stored for, and not to whoever next has its name."""

from tests.rigs import manifests
from tests.support.brokers import RETRY_IN_AN_HOUR, finished, ids_at, on_stores
from tests.support.plans import placed
from tests.support.waiting import eventually


def team(kit, uid, subscriber):
    return placed([*kit.broker(), kit.trigger("t", subscriber, delivery=RETRY_IN_AN_HOUR)], uid=uid)


def serve_the_old_team(serve, sink, kit):
    """Its trigger has one parked event and one in back-off. Only the target /new takes events."""
    statuses = {"parked": 400, "waiting": 503}
    sink.answer = lambda received: 202 if received.target == "/new" else statuses[received.id]
    gateway = serve(team(kit, "old", sink.url))
    for name in statuses:
        assert kit.post(gateway, name, partitionkey="k") == 202
    eventually(lambda: len(sink.received) == 2 and finished(gateway, outcome="parked"))
    return gateway


def assert_gets_only_its_own_event(gateway, sink, kit):
    assert kit.post(gateway, "own", partitionkey="k") == 202
    eventually(lambda: "own" in ids_at(sink, "/new"))
    eventually(lambda: "parked" in {event["id"] for event in gateway.parked_events()})
    gateway.parked("replay")
    assert ids_at(sink, "/new") == ["own"]


@on_stores("Embedded", "Kafka")
def test_a_new_team_does_not_get_the_events_of_a_deleted_trigger_of_the_same_name(serve, sink, kit):
    gateway = serve_the_old_team(serve, sink, kit)
    gateway.reload(manifests.source("bystander", sink.url))
    gateway.reload(team(kit, "new", f"{sink.url}/new"))
    eventually(lambda: len(gateway.parked_events()) == 2)
    assert_gets_only_its_own_event(gateway, sink, kit)

    earlier = f"{kit.label('t')}~first"
    eventually(lambda: gateway.metric("gateway_trigger_parked_events", trigger=earlier) == 1)
    assert gateway.row_of(earlier)["replay_command"].endswith("--to NAMESPACE/NAME")
    gateway.parked("replay", "--trigger", earlier, "--to", kit.label("t"))
    assert sorted(ids_at(sink, "/new")) == ["own", "parked", "waiting"]


@on_stores("Embedded", "Redis", "Kafka")
def test_a_team_that_came_during_a_restart_has_parked_events_of_its_own(serve, sink, kit):
    serve_the_old_team(serve, sink, kit).terminate()
    gateway = serve(team(kit, "new", f"{sink.url}/new"))
    assert_gets_only_its_own_event(gateway, sink, kit)

    sink.answer = lambda _: 400
    assert kit.post(gateway, "refused") == 202
    eventually(lambda: kit.held(gateway, "t") == (0, 1))
    sink.answer = lambda _: 202
    gateway.parked("replay")
    assert ids_at(sink, "/new") == ["own", "refused", "refused"]


@on_stores("Embedded")
def test_a_new_team_on_another_store_does_not_get_the_former_stores_events(serve, sink, kit):
    gateway = serve_the_old_team(serve, sink, kit)
    kit.store = "Memory"
    gateway.reload(team(kit, "new", f"{sink.url}/new"))
    assert_gets_only_its_own_event(gateway, sink, kit)


@on_stores("Embedded")
def test_a_restored_trigger_with_the_same_subscriber_resumes(serve, sink, kit):
    sink.answer = lambda _: 503

    def resources(uid):
        return placed([*kit.broker(), kit.trigger("t", sink.url)], uid=uid)

    gateway = serve(resources("old"))
    assert kit.post(gateway, "waiting") == 202
    eventually(lambda: sink.received)
    gateway.reload(manifests.source("bystander", sink.url))
    sink.answer = lambda _: 202
    gateway.reload(resources("restored"))
    eventually(lambda: finished(gateway, outcome="delivered", trigger=kit.label("t")))
