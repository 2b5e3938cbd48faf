"""A quota's count outlasts the process, and the Plan that it began under."""

import re
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from gateway.edge.limits.periods import Period
from gateway.edge.limits.quota import QuotaCounter
from gateway.edge.limits.quota_file import CountKey, QuotaFile, QuotaFileError
from gateway.edge.limits.quota_ledger import QuotaLedger
from gateway.plan.model import Quota
from tests.rigs.manifests import broker, source
from tests.rigs.programs import free_port
from tests.support.producers import guarded, user
from tests.support.waiting import eventually

KEY = CountKey("default/s", "u", Period(0, 3600))


@pytest.fixture
def resources(sink):
    # The period is so long that a test all but never straddles two.
    return guarded(sink.url, {"basicAuths": [user("u", quota="100/360 days"), user("other")]})


@pytest.fixture
def file(tmp_path):
    """The file of the gateways that `serve` starts."""
    return QuotaFile(tmp_path / "data")


def left_after(gateway, events):
    responses = [gateway.post(login="u:p") for _ in range(events)]
    assert {response.status for response in responses} == {202}
    return int(re.search(r"r=(\d+)", responses[-1].headers["ratelimit"])[1])


def stop(gateway):
    gateway.process.terminate()
    assert gateway.process.wait(30) == 0


def saved(file):
    return sum(file.read(time.time()).values())


def alerts(gateway):
    return gateway.status()["alerts"]


def test_a_quota_goes_on_after_a_restart(serve, resources):
    for left in (97, 94, 91):
        gateway = serve(resources)
        assert left_after(gateway, 3) == left
        stop(gateway)


def test_a_quota_goes_on_after_kill_9(serve, resources, file):
    gateway = serve(resources)
    left_after(gateway, 3)
    eventually(lambda: saved(file) == 3)
    gateway.process.kill()
    assert left_after(serve(resources), 1) == 96


def test_events_that_the_sink_refused_are_not_in_the_saved_count(serve, resources, sink, file):
    gateway = serve(resources)
    sink.answer = lambda _: 500
    sink.gate.clear()
    with ThreadPoolExecutor() as pool:
        refused = pool.submit(gateway.post, login="u:p")
        eventually(lambda: saved(file) == 1)
        sink.gate.set()
        assert refused.result().status == 502
    stop(gateway)
    assert saved(file) == 0


def test_removing_a_source_or_a_producer_does_not_refill_its_quota(serve, resources, sink):
    gateway = serve(resources)
    left_after(gateway, 1)
    without_the_source = source("elsewhere", sink.url)
    without_the_producer = guarded(sink.url, {"basicAuths": [user("other")]})
    without_the_quota = guarded(sink.url, {"basicAuths": [user("u")]})
    for left, between in ((98, without_the_source), (97, without_the_producer), (96, without_the_quota)):
        gateway.reload(between)
        gateway.reload(resources)
        assert left_after(gateway, 1) == left


def test_processes_on_one_data_dir_add_up_beside_an_embedded_store(serve, resources):
    gateways = [serve(resources), serve(resources)]
    assert [left_after(gateway, 5) for gateway in gateways] == [95, 95]
    with_store = serve([*resources, *broker("b", "Embedded")])
    left_after(with_store, 5)
    for gateway in (*gateways, with_store):
        stop(gateway)
    assert left_after(serve(resources), 1) == 84


def test_a_gateway_without_a_quota_writes_no_quota_file(serve, sink, file):
    gateway = serve(source("s", sink.url))
    assert gateway.post().status == 202
    stop(gateway)
    assert not file.path.exists()


def test_a_restart_adds_nothing_to_the_shared_count(serve, resources, redis_port):
    for left in (97, 94):
        gateway = serve(resources, "--shared-state", f"redis://127.0.0.1:{redis_port}")
        eventually(lambda gateway=gateway: gateway.metric("gateway_shared_state_down") == 0)
        assert left_after(gateway, 3) == left
        stop(gateway)


def test_the_count_goes_on_after_a_restart_while_redis_is_down(serve, resources):
    for left in (97, 94):
        gateway = serve(resources, "--shared-state", f"redis://127.0.0.1:{free_port()}")
        assert left_after(gateway, 3) == left
        stop(gateway)


def test_a_damaged_file_is_an_alert_until_it_is_deleted(serve, resources, file):
    file.path.parent.mkdir()
    file.path.write_bytes(b"not a database" * 100)
    gateway = serve(resources)
    assert left_after(gateway, 3) == 97
    assert str(file.path) in alerts(gateway)[0]
    assert len(gateway.logged("cannot keep quota counts on disk")) == 1
    file.path.unlink()
    eventually(lambda: not alerts(gateway))
    assert saved(file) == 3


def test_a_data_dir_that_cannot_be_made_is_an_alert(serve, resources, tmp_path):
    (tmp_path / "plain").touch()
    gateway = serve(resources, "--data-dir", tmp_path / "plain" / "data")
    assert left_after(gateway, 2) == 98
    assert "Not a directory" in eventually(lambda: alerts(gateway))[0]
    assert left_after(gateway, 1) == 97
    stop(gateway)


async def test_a_file_that_is_read_late_counts_each_event_once(file):
    file.add({KEY: 4}, 0)
    content = file.path.read_bytes()
    file.path.write_bytes(b"not a database" * 100)
    ledger = QuotaLedger(file, lambda: 0)
    counter = QuotaCounter("default/s", "u", Quota(10, 3600), ledger, None)
    await counter.spend(1)
    await ledger.sync()
    file.path.write_bytes(content)
    await ledger.sync()
    await ledger.sync()
    assert (counter.standing()[0], file.read(0), ledger.alert) == (5, {KEY: 5}, None)


def test_concurrent_writers_lose_nothing(file):
    def add_one(_number):
        try:
            file.add({KEY: 1}, 0)
        except QuotaFileError:
            return 0  # On a slow disk the wait for the lock can run out.
        return 1

    with ThreadPoolExecutor(4) as pool:
        added = sum(pool.map(add_one, range(40)))
    assert file.read(0) == {KEY: added}


def test_a_write_removes_the_periods_that_have_ended(file):
    later = KEY._replace(period=Period(3600, 7200))
    file.add({KEY: 1}, 0)
    file.add({later: 2}, 3600)
    assert file.read(0) == {later: 2}


def test_a_full_file_drops_its_oldest_counts(tmp_path):
    for name in "abc":
        QuotaFile(tmp_path, max_counts=2).add({KEY._replace(producer=name): 1}, 0)
    assert {key.producer for key in QuotaFile(tmp_path).read(0)} == {"b", "c"}


def change(file, statement):
    with closing(sqlite3.connect(file.path, isolation_level=None)) as database:
        database.execute(statement)


def test_a_file_of_a_newer_format_is_left_as_it_is(file):
    file.add({KEY: 1}, 0)
    change(file, "PRAGMA user_version = 2")
    content = file.path.read_bytes()
    with pytest.raises(QuotaFileError, match="format 2"):
        file.add({KEY: 1}, 0)
    assert file.path.read_bytes() == content


def test_a_count_that_is_no_number_is_damage(file):
    file.add({KEY: 1}, 0)
    change(file, "UPDATE counts SET events = 'many'")
    with pytest.raises(QuotaFileError, match="damaged"):
        file.read(0)
