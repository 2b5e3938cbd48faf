import pytest
import redis

from tests.support.brokers import Kit


@pytest.fixture(params=["Embedded", "Memory", "Redis", "Kafka"])
def kit(request):
    return Kit(request, request.param)


@pytest.fixture
def database(kit, tmp_path):
    """The file of the kit's broker, on the Embedded store."""
    return tmp_path / "data" / "broker" / "default" / kit.name / "events.db"


@pytest.fixture
def redis_client(started, redis_port):
    return started(redis.Redis(port=redis_port))
