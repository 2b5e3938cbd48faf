"""What a pod does that a gateway on files does not, and how one broker pod takes over from another."""

import pytest

from tests.rigs.manifests import broker, trigger
from tests.support.plans import resolved
from tests.support.pod import start_pod
from tests.support.waiting import eventually
from tests.support.wire import BINARY, Wire, request


@pytest.fixture
def pod(started, tmp_path):
    return lambda plan, data_dir=tmp_path / "data", **how: started(start_pod(tmp_path, plan, data_dir, **how))


def post(pod, event_id, name="b"):
    return pod.post_inside(f"/default/{name}", BINARY | {"ce-id": event_id}).status


def test_a_new_pod_waits_for_the_lock_while_the_old_one_takes_events_and_ends_a_delivery(pod, sink):
    plan = resolved([*broker("b"), trigger("t", "b", sink.url)]).plan
    (old := pod(plan)).wait_until_ready()
    new = pod(plan)
    eventually(lambda: b"waiting for another process" in new.admin("/readyz").body)
    sink.gate.clear()
    assert post(old, "slow") == 202
    sink.wait_for(1)
    old.process.terminate()
    eventually(lambda: old.logged("draining"))
    assert (old.admin("/readyz").status, post(old, "meanwhile"), new.admin("/readyz").status) == (
        200,
        202,
        503,
    )

    sink.gate.set()
    new.wait_until_ready()
    assert (old.process.wait(60), post(new, "after")) == (0, 202)
    sink.wait_for(3)
    assert sorted(sink.ids) == ["after", "meanwhile", "slow"]


def test_a_pod_waits_for_the_one_before_it_even_if_no_store_is_on_the_volume(pod):
    plan = resolved(broker("b", "Memory")).plan
    pod(plan).wait_until_ready()
    new = pod(plan)
    eventually(lambda: b"waiting for another process" in new.admin("/readyz").body)


def test_a_stalled_request_keeps_the_ports_of_a_stopping_pod_open(pod):
    (old := pod(resolved(broker("b")).plan)).wait_until_ready()
    with Wire(old.internal_port) as stalled:
        stalled.send(request("/default/b", body=b"abc")[:-1])
        eventually(lambda: old.metric("gateway_body_bytes"))
        old.process.terminate()
        eventually(lambda: old.logged("draining"))
        assert (old.admin("/readyz").status, post(old, "meanwhile")) == (200, 202)
        assert stalled.send(b"c").answer().status == 202
    assert old.process.wait(60) == 0


def test_while_a_memory_broker_empties_it_refuses_events_and_a_durable_one_takes_them(pod, sink):
    resources = [*broker("b"), *broker("volatile", "Memory"), trigger("t", "volatile", sink.url)]
    (old := pod(resolved(resources).plan)).wait_until_ready()
    sink.gate.clear()
    accepted = [post(old, "first", "volatile")]
    old.process.terminate()
    eventually(lambda: accepted.append(post(old, "next", "volatile")) or accepted[-1] == 503)
    assert post(old, "meanwhile") == 202
    sink.gate.set()
    assert (old.process.wait(60), len(sink.ids), old.logged("events lost")) == (0, accepted.count(202), [])


def test_a_folder_that_cannot_be_written_closes_only_the_embedded_broker(pod, tmp_path):
    (tmp_path / "file").touch()
    running = pod(resolved([*broker("b"), *broker("other", "Memory")]).plan, tmp_path / "file" / "data")
    running.wait_until_ready()
    assert (post(running, "1"), post(running, "2", "other")) == (503, 202)


def test_a_missing_first_plan_is_an_error_only_once_it_lasts(pod):
    running = pod(None)
    overdue = eventually(lambda: running.logged("still not ready"))[0]
    assert (overdue["level"], overdue["problems"]) == ("error", ["There is no Plan in it."])
    assert [line["level"] for line in running.logged("no Plan yet")] == ["info"]
