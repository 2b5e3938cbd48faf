"""An embedded store whose folder or files cannot be written, and then can again."""

import ctypes
import os

import pytest

from gateway.errors import Reason, Refusal
from gateway.stores.errors import StoreUnavailable
from tests.support.in_process import Log, Rig, until

_CAPABILITIES_VERSION = 0x20080522
_DAC_OVERRIDE = 1 << 1


@pytest.fixture
def obeys_file_modes():
    """Make even root obey file modes, in this thread and in those that it starts."""
    if os.geteuid() != 0:
        yield
        return
    libc, header = ctypes.CDLL(None), (ctypes.c_uint32 * 2)(_CAPABILITIES_VERSION, 0)
    sets = (ctypes.c_uint32 * 6)()
    assert libc.capget(header, sets) == 0
    effective = sets[0]
    sets[0] &= ~_DAC_OVERRIDE
    assert libc.capset(header, sets) == 0
    yield
    sets[0] = effective
    assert libc.capset(header, sets) == 0


@pytest.fixture
async def rig(request, tmp_path, obeys_file_modes):
    rig = Rig(request, "Embedded", tmp_path)
    rig.triggers = (rig.trigger("t"),)
    yield rig
    await rig.stop()


async def assert_down(rig, path):
    cause = f"{path} cannot be written: Permission denied"
    with pytest.raises(StoreUnavailable) as failure:
        await rig.usage()
    with pytest.raises(Refusal) as refusal:
        await rig.send("refused")
    assert (str(failure.value), refusal.value.reason) == (cause, Reason.STORE_UNAVAILABLE)


async def test_a_folder_that_is_unwritable_from_the_start_works_once_it_can_be_written(rig, tmp_path):
    log = Log(rig, 202)
    tmp_path.chmod(0o500)
    rig.start()
    await assert_down(rig, tmp_path)
    tmp_path.chmod(0o700)
    await rig.send("after")
    assert await until(lambda: log.delivered) == ["after"]


@pytest.mark.parametrize("name", ["", "events.db"])
async def test_a_database_that_is_found_unwritable_keeps_its_events_until_it_can_be_written(
    rig, tmp_path, name
):
    log, path = Log(rig, 202), tmp_path / name
    rig.triggers = (rig.trigger("t", ready=False),)
    rig.start()
    await rig.send("before")
    await rig.stop()
    path.chmod(0o500)
    rig.triggers = (rig.trigger("t"),)
    rig.start()
    await assert_down(rig, path)
    path.chmod(0o700)
    await rig.send("after")
    await until(lambda: len(log.delivered) == 2)
    assert sorted(log.delivered) == ["after", "before"]


async def test_an_idle_store_notices_that_its_folder_has_turned_unwritable(rig, tmp_path):
    log = Log(rig, 202)
    rig.start()
    await rig.send("before")
    await until(lambda: log.delivered)
    tmp_path.chmod(0o500)
    await rig.advance(5)
    await assert_down(rig, tmp_path)
    tmp_path.chmod(0o700)
    await rig.send("after")
    await until(lambda: "after" in log.delivered)
    assert (log.delivered, rig.losses) == (["before", "after"], [])
