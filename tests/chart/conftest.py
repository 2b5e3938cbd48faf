import pytest

from tests.support.helm import EVERYTHING, rendered


@pytest.fixture(scope="session")
def everything():
    return rendered(EVERYTHING)


@pytest.fixture(scope="session")
def with_brokers():
    return rendered({"broker": {"enabled": True}})
