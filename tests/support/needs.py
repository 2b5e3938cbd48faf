"""What a test needs from outside the project. It skips where that is missing."""

from pathlib import Path

import pytest

from tests.rigs.programs import find_program

ROOT = Path(__file__).resolve().parents[2]
PROGRAM_IS_MISSING = "needs the program"

# True while a test of the first tier runs. `tests.tiers` sets it.
in_first_tier = False


def second_tier(what):
    """Say that the test uses something that the first tier must do without."""
    if in_first_tier:
        pytest.fail(f"A test of the first tier reached for {what}. Mark it with `pytest.mark.second_tier`.")


def program(name):
    second_tier(name)
    return find_program(name) or pytest.skip(f"{PROGRAM_IS_MISSING} {name}")


def shared(relative):
    path = ROOT.parent / "shared" / relative
    return path if path.exists() else pytest.skip(f"needs the outside test data ../shared/{relative}")
