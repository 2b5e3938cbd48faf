import subprocess
import sys

import pytest

from loadtests.run_locust import differences
from tests.support.needs import ROOT


@pytest.mark.second_tier
def test_one_round_of_the_locust_phases_delivers_what_it_accepts(tmp_path):
    command = [
        sys.executable,
        "-m",
        "loadtests.run_locust",
        "--seconds=15",
        "--users=3",
        f"--report={tmp_path}/r.html",
    ]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=100)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "wrong password" in (tmp_path / "r.html").read_text()


def test_the_comparison_of_ids_can_fail():
    assert differences(["a", "b"], ["b", "a"]) == []
    assert "not delivered: 1" in differences(["a", "b"], ["a"])[0]
    assert "twice: 1" in differences(["a"], ["a", "a"])[0]
    assert differences([], []) == ["No event was accepted."]
