"""A store that can be measured, and refuses events all the same."""

import pytest

from gateway.errors import Reason, Refusal
from tests.support.in_process import Rig


@pytest.mark.parametrize("store", ["Redis"])
async def test_a_refused_write_is_the_stores_problem_until_one_succeeds_or_a_minute_passes(
    request, store, tmp_path
):
    rig = Rig(request, store, tmp_path)
    rig.start()

    async def problem_after_a_refusal():
        rig.redis.execute_command(f"ACL SETUSER {rig.redis_user} -xadd")
        with pytest.raises(Refusal) as refusal:
            await rig.send("refused")
        assert refusal.value.reason == Reason.STORE_UNAVAILABLE
        await rig.usage()
        rig.redis.execute_command(f"ACL SETUSER {rig.redis_user} +xadd")
        return rig.broker.monitor.problem

    await rig.send("first")
    assert "xadd" in await problem_after_a_refusal()
    await rig.send("stored")
    assert rig.broker.monitor.problem is None
    assert await problem_after_a_refusal()
    await rig.advance(60)
    assert rig.broker.monitor.problem is None
    await rig.stop()
