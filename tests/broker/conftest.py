import pytest

from gateway.broker import lanes
from tests.support.in_process import Rig


@pytest.fixture(params=["Embedded", "Memory", "Redis", "Kafka"])
async def rig(request, tmp_path, monkeypatch):
    if request.param == "Redis":
        # Whether a scan has to be repeated depends on real time, and the test's clock may be standing still.
        monkeypatch.setattr(lanes, "POLL_SECONDS", 0)
    made = Rig(request, request.param, tmp_path)
    made.start()
    yield made
    await made.stop()
