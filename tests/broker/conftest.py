import pytest

from tests.support.in_process import Rig


@pytest.fixture(params=["Embedded", "Memory", "Redis", "Kafka"])
async def rig(request, tmp_path):
    made = Rig(request, request.param, tmp_path)
    made.start()
    yield made
    await made.stop()
