"""The rule that puts a test in a tier, and the check that keeps the first tier to Python."""

import subprocess

import pytest

from tests.support import needs
from tests.support.helm import rendered


def is_in_second_tier(request):
    return request.node.get_closest_marker("second_tier") is not None


@pytest.fixture
def shell():
    return needs.program("sh")


@pytest.fixture
def script(shell):
    return [shell, "-c", "exit 0"]


def test_the_first_tier_cannot_reach_a_program_through_a_helper():
    with pytest.raises(pytest.fail.Exception, match="reached for helm"):
        rendered({})


def test_the_first_tier_cannot_start_a_program_that_it_never_asked_for():
    with pytest.raises(pytest.fail.Exception, match="reached for sh"):
        subprocess.run(["sh", "-c", "exit 0"], check=True)


def test_the_first_tier_cannot_ask_for_a_server_while_it_runs(request):
    with pytest.raises(pytest.fail.Exception, match="reached for Kafka"):
        request.getfixturevalue("mock_kafka")


def test_a_fixtures_need_puts_a_test_in_the_second_tier(request, script):
    assert is_in_second_tier(request)
    subprocess.run(script, check=True)


@pytest.mark.parametrize(("store", "is_second"), [("Embedded", False), ("Redis", True), ("Kafka", True)])
def test_a_store_on_a_server_puts_a_test_in_the_second_tier(request, store, is_second):
    assert is_in_second_tier(request) == is_second
