"""An embedded store whose files are deleted, replaced or destroyed."""

import shutil

import pytest

from gateway.plan.model import Delivery
from gateway.stores.data_dir import DataDir, DataDirInUse
from tests.support.brokers import NO_ADDRESS, Kit
from tests.support.in_process import Log, Rig, event, until
from tests.support.waiting import eventually


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "b").mkdir()
    return tmp_path / "b"


@pytest.fixture
async def rig(request, folder):
    """A running broker, whose one trigger is paused."""
    rig = Rig(request, "Embedded", folder)
    rig.triggers = (rig.trigger("t", ready=False),)
    rig.start()
    yield rig
    await rig.stop()


async def hold(rig, ids):
    await rig.broker.send_batch(map(event, ids), {})

    async def all_are_read():
        return not (await rig.usage()).unread.events

    await until(all_are_read)


async def deliver_all(rig, **fields):
    log = Log(rig, 202)
    rig.configure(rig.trigger("t", **fields))

    async def is_drained():
        return await rig.backlog() == 0

    await until(is_drained)
    return log.delivered


def lost(rig):
    return [events for events, _ in rig.losses]


@pytest.mark.parametrize(
    ("pattern", "kept", "losses"),
    [("*", "de", [3]), ("events.db", "de", [3]), ("events.db-wal", "abcde", [])],
)
async def test_events_that_follow_a_deletion_outlast_a_crash(rig, folder, tmp_path, pattern, kept, losses):
    await hold(rig, "abc")
    for file in folder.glob(pattern):
        file.unlink()
    await hold(rig, "de")
    # A copy has what a crash would leave.
    shutil.copytree(folder, tmp_path / "crashed")
    await rig.stop()
    shutil.rmtree(folder)
    (tmp_path / "crashed").rename(folder)
    rig.start()
    assert (set(await deliver_all(rig)), lost(rig)) == (set(kept), losses)


async def test_an_idle_store_counts_its_unfinished_and_parked_events_once_and_goes_on(rig, folder):
    log = Log(rig, lambda name: {"parked": 400, "waiting": 503}.get(name, 202))
    rig.configure(rig.trigger("t", Delivery(retries=5, policy="constant", delay=60)))
    await hold(rig, ["finished", "parked", "waiting"])
    await until(lambda: rig.listed("parked"))
    await until(lambda: len(log.attempts) == 3 and rig.is_at_rest())
    await rig.usage()
    (folder / "events.db").unlink()
    assert ((await rig.usage()).total.events, lost(rig)) == (0, [2])
    await rig.advance(100)
    await rig.send("later")
    await until(lambda: "later" in log.delivered)
    assert lost(rig) == [2]


async def test_an_event_in_flight_at_a_deletion_is_counted_once(rig, folder):
    async def fail_after_a_deletion(_name):
        await rig.usage()
        (folder / "events.db").unlink()
        await rig.usage()
        return 400

    log = Log(rig, fail_after_a_deletion)
    rig.configure(rig.trigger("t"))
    await rig.send("e")
    await until(lambda: log.attempts and rig.losses and rig.is_at_rest())
    assert (await rig.listed("parked"), await rig.backlog(), lost(rig)) == ([], 0, [1])


@pytest.mark.parametrize("what", ["file", "folder"])
async def test_an_older_copy_that_is_moved_in_under_a_running_store_is_used(rig, folder, tmp_path, what):
    await hold(rig, "ab")
    if what == "file":
        await rig.stop()
    # The copy of a running store has its events in the write-ahead log.
    copy = shutil.copytree(folder, tmp_path / "copy")
    if what == "file":
        rig.start()
    await hold(rig, "cde")
    if what == "file":
        (copy / "events.db").replace(folder / "events.db")
    else:
        folder.rename(tmp_path / "away")
        copy.rename(folder)
    await hold(rig, "f")
    assert (await deliver_all(rig, ordered=True), lost(rig)) == (list("abf"), [3])


@pytest.mark.parametrize(
    ("fault", "kept", "count"), [("older copy", "ab", 3), ("deleted", "", 5), ("first page", "", 5)]
)
async def test_what_a_stopped_store_has_lost_is_counted_once(rig, folder, fault, kept, count):
    file = folder / "events.db"
    await hold(rig, "ab")
    await rig.stop()
    older = file.read_bytes()
    rig.start()
    await hold(rig, "cde")
    await rig.stop()
    if fault == "deleted":
        file.unlink()
    else:
        file.write_bytes(older if fault == "older copy" else b"\xff" * 4096 + file.read_bytes()[4096:])
    rig.start()
    await hold(rig, "f")
    await rig.stop()
    rig.start()
    assert (set(await deliver_all(rig)), lost(rig)) == ({*kept, "f"}, [count])


async def test_deleting_a_store_that_has_finished_its_events_loses_none(rig, folder):
    await hold(rig, "abc")
    await deliver_all(rig)
    await rig.stop()
    (folder / "events.db").unlink()
    rig.start()
    await rig.usage()
    assert rig.losses == []


def test_a_data_folder_that_is_deleted_under_a_gateway_is_made_and_locked_again(
    request, serve, sink, tmp_path
):
    kit = Kit(request, "Embedded")
    gateway = serve([*kit.broker(), kit.trigger("t", NO_ADDRESS)])
    assert kit.post_batch(gateway, "abc") == 202
    (tmp_path / "data").rename(tmp_path / "deleted")
    shutil.rmtree(tmp_path / "deleted")
    assert {kit.post(gateway, number) for number in range(100)} == {202}
    assert gateway.metric("gateway_lost_events_total") == 3
    eventually(lambda: any("has lost 3 events" in alert for alert in gateway.status()["alerts"]))
    with pytest.raises(DataDirInUse):
        DataDir(tmp_path / "data").claim()
    gateway.kill()

    serve([*kit.broker(), kit.trigger("t", sink.url)])
    eventually(lambda: set(sink.ids) == set(map(str, range(100))))


def test_a_deleted_folder_is_counted_for_a_broker_that_still_runs_and_forgotten_for_a_removed_one(
    request, serve, tmp_path
):
    kept, removed = kits = Kit(request, "Embedded"), Kit(request, "Embedded")
    gateway = serve([each for kit in kits for each in (*kit.broker(), kit.trigger("t", NO_ADDRESS))])
    assert (kept.post_batch(gateway, "abc"), removed.post_batch(gateway, "de")) == (202, 202)
    gateway.terminate()
    shutil.rmtree(tmp_path / "data" / "broker")

    gateway = serve([*kept.broker(), kept.trigger("t", NO_ADDRESS)])
    assert eventually(lambda: gateway.metric("gateway_lost_events_total")) == 3
    gateway.terminate()

    gateway = serve([*removed.broker(), removed.trigger("t", NO_ADDRESS)])
    assert (removed.post(gateway, "new"), gateway.metric("gateway_lost_events_total")) == (202, 0)


@pytest.mark.parametrize("order", [{"ordered": True}, {"order_by": "partitionkey"}])
async def test_an_event_that_went_with_the_file_holds_up_no_later_one(rig, folder, order):
    log = Log(rig, lambda name: 202 if name == "later" else 500)
    rig.configure(rig.trigger("t", Delivery(retries=5, policy="constant", delay=60), **order))
    for name in ("failing", "behind"):
        await rig.send(name, partitionkey="k")
    await until(lambda: log.attempts and rig.is_at_rest())
    await rig.usage()
    (folder / "events.db").unlink()
    await rig.send("later", partitionkey="k")
    await until(rig.is_at_rest)
    await rig.advance(70)
    assert (await until(lambda: log.delivered), lost(rig)) == (["later"], [2])


def test_a_broker_that_is_removed_deleted_and_added_again_has_lost_nothing(request, serve, tmp_path):
    kit, other = Kit(request, "Embedded"), Kit(request, "Embedded")
    resources = [*other.broker(), *kit.broker(), kit.trigger("t", NO_ADDRESS)]
    gateway = serve(resources)
    assert kit.post_batch(gateway, "abc") == 202
    eventually(lambda: kit.held(gateway, "t") == (3, 0))
    gateway.terminate()
    shutil.rmtree(tmp_path / "data" / "broker" / "default" / kit.name)
    gateway = serve(other.broker())
    assert other.post(gateway, "meanwhile") == 202
    gateway.reload(resources)
    assert (kit.post(gateway, "new"), gateway.metric("gateway_lost_events_total")) == (202, 0)


async def test_events_that_went_together_with_their_bookkeeping_are_counted(rig, folder):
    for batch in range(10):
        await rig.broker.send_batch([event(f"{batch}-{each}", bytes(1000)) for each in range(100)], {})
        await hold(rig, [f"last of {batch}"])
    await rig.stop()
    content = (file := folder / "events.db").read_bytes()
    half = len(content) // 8192 * 4096
    file.write_bytes(content[:half].ljust(len(content), b"\0"))
    rig.start()
    delivered = set(await deliver_all(rig))
    assert len(delivered) + sum(events or 1 for events in lost(rig)) == 1010
