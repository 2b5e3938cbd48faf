"""How embedded brokers share a disk, and what still works when it is full."""

import json

import pytest

from tests.support import needs
from tests.support.brokers import NO_ADDRESS, Kit, finished
from tests.support.history import ids_in_history
from tests.support.in_process import Log, event, until
from tests.support.small_disk import small_disk
from tests.support.waiting import eventually
from tests.support.wire import ATTRIBUTES, BATCH

MIB = 2**20


@pytest.fixture
def disk(request, started, tmp_path):
    """The data folder is a disk of 40 MiB, or of as many as the parameter says."""
    return started(small_disk(needs.program("unshare"), tmp_path / "data", getattr(request, "param", 40)))


def post_until_refused(gateway, kit):
    """Send batches of 500 kB, and return the number of events that were accepted."""
    count, size = 2, 250_000
    for accepted in range(0, 400 * count, count):
        events = [ATTRIBUTES | {"id": str(accepted + each), "data": "x" * size} for each in range(count)]
        if (status := gateway.post_inside(kit.path, BATCH, json.dumps(events).encode()).status) != 202:
            assert status == 503
            return accepted
    raise AssertionError("the disk took twice its size")


@pytest.mark.parametrize("disk", [100], indirect=True)
def test_backlogs_that_fill_the_disk_leave_room_for_a_healthy_and_an_empty_broker(request, serve, sink, disk):
    healthy, empty, *stuck = kits = [Kit(request, "Embedded") for _ in range(8)]
    triggers = [healthy.trigger("t", sink.url), *(kit.trigger("t", NO_ADDRESS) for kit in stuck)]
    gateway = serve([each for kit in kits for each in kit.broker()] + triggers, preexec_fn=disk.enter)
    assert sum(post_until_refused(gateway, kit) for kit in stuck) * 250_000 > 50 * MIB
    # Together these are more than the room that is left.
    for number in range(60):
        assert healthy.post(gateway, number, bytes(500_000)) == 202
        eventually(lambda: len(sink.received) > number)  # noqa: B023
    assert empty.post(gateway, "e", bytes(500_000)) == 202


def fill_with_history(gateway, kit, sink, numbers):
    """Send events of 500 kB as fast as they are delivered, which is faster than the store's own trimming."""
    for number in numbers:
        delivered = len(sink.received)
        assert kit.post(gateway, number, bytes(500_000)) == 202
        eventually(lambda: len(sink.received) > delivered)  # noqa: B023


@pytest.mark.parametrize("disk", [64], indirect=True)
def test_history_gives_way_to_a_small_disk_oldest_first_and_only_as_far_as_needed(request, serve, sink, disk):
    busy, quiet, stuck = kits = [Kit(request, "Embedded") for _ in range(3)]
    triggers = [busy.trigger("t", sink.url), quiet.trigger("t", sink.url), stuck.trigger("t", NO_ADDRESS)]
    gateway = serve([each for kit in kits for each in kit.broker()] + triggers, preexec_fn=disk.enter)
    fill_with_history(gateway, quiet, sink, ["rare"])
    for end in range(50, 151, 50):
        fill_with_history(gateway, busy, sink, range(end - 50, end))
        kept = ids_in_history(gateway, busy)
        assert len(kept) >= 50
        assert kept == [str(number) for number in range(end - len(kept), end)]
    assert ids_in_history(gateway, quiet) == ["rare"]

    # Another program takes all that is left, and then another broker's backlog needs the room.
    disk.fill()
    fill_with_history(gateway, busy, sink, range(150, 153))
    (disk.path / "filler").unlink()
    assert post_until_refused(gateway, stuck) * 250_000 > 32 * MIB
    assert ids_in_history(gateway, busy) == []


@pytest.mark.parametrize("command", [("drop", "--all"), ("replay",)])
def test_dropping_or_replaying_parked_events_frees_a_full_disk(request, serve, sink, disk, command):
    kit = Kit(request, "Embedded")
    sink.answer = lambda _: 400
    gateway = serve([*kit.broker(), kit.trigger("t", sink.url)], preexec_fn=disk.enter)
    accepted = post_until_refused(gateway, kit)
    eventually(lambda: kit.held(gateway, "t") == (0, accepted))
    disk.fill()
    assert kit.post(gateway, "refused", bytes(500_000)) == 503
    disk.fill()
    sink.answer = lambda _: 202
    assert len(gateway.parked(*command)) == accepted
    assert gateway.parked_events() == []
    eventually(lambda: disk.free > 15 * MIB and kit.post(gateway, "later") == 202)


@pytest.mark.parametrize("stop", ["kill", "terminate"])
def test_a_gateway_starts_on_a_full_disk_and_frees_it_by_delivering(request, serve, sink, disk, stop):
    kit = Kit(request, "Embedded")
    gateway = serve([*kit.broker(), kit.trigger("t", NO_ADDRESS)], preexec_fn=disk.enter)
    accepted = post_until_refused(gateway, kit)
    getattr(gateway, stop)()
    disk.fill()

    triggers = [kit.trigger("t", sink.url), kit.trigger("new", sink.url)]
    gateway = serve([*kit.broker(), *triggers], preexec_fn=disk.enter)
    eventually(lambda: finished(gateway) == accepted)
    eventually(lambda: disk.free > 15 * MIB and kit.post(gateway, "later") == 202)
    assert gateway.metric("gateway_lost_events_total") == 0


@pytest.mark.parametrize("rig", ["Embedded"], indirect=True)
async def test_a_store_that_has_gone_idle_takes_next_to_no_disk(rig, tmp_path):
    log = Log(rig, 202)
    rig.configure(rig.trigger("t"))
    for batch in range(6):
        await rig.broker.send_batch([event(f"{batch}-{each}", bytes(50_000)) for each in range(20)], {})
    await until(lambda: len(log.delivered) == 120 and rig.is_at_rest())
    await rig.advance(70)
    for _ in range(3):
        await rig.usage()
    assert sum(file.stat().st_size for file in tmp_path.glob("events.db*")) < 128 * 1024


def test_brokers_have_one_reserve_and_the_spare_files_of_earlier_versions_go(request, serve, tmp_path):
    spare = tmp_path / "data" / "broker" / "default" / "removed" / "ballast"
    spare.parent.mkdir(parents=True)
    spare.write_bytes(bytes(16 * MIB))
    spare.with_name("events.db").touch()
    kits = [Kit(request, "Embedded") for _ in range(4)]
    gateway = serve([each for kit in kits for each in kit.broker()])
    assert {kit.post(gateway, "e") for kit in kits} == {202}
    assert sum(file.stat().st_size for file in (tmp_path / "data").rglob("*")) < 18 * MIB


def test_an_expendable_trigger_gives_way_on_a_disk_that_is_smaller_than_the_cap(request, serve, disk):
    kit = Kit(request, "Embedded")
    trigger = kit.trigger("t", NO_ADDRESS)
    trigger["metadata"]["annotations"] = {"cloudevents-gateway/when-full": "drop-oldest"}
    gateway = serve([*kit.broker(), trigger], preexec_fn=disk.enter)
    assert {kit.post(gateway, number, bytes(500_000)) for number in range(120)} == {202}
    dropped = gateway.metric("gateway_trigger_events_total", outcome="dropped")
    eventually(lambda: kit.held(gateway, "t") == (120 - dropped, 0))
    assert dropped < 90
