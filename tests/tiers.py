"""A pytest plugin that puts each test in a tier, and keeps the first tier to Python alone.

`make test` runs the first tier. The second is every test that has the mark `second_tier`, or gets it here.
"""

import inspect
import os
import sys
from pathlib import Path

import pytest

from tests.support import needs

_FOLDERS = {"chart", "cluster"}
_STORE_PARAMETERS = ("store", "kit", "rig")
_STORES_ON_A_SERVER = {"redis", "kafka"}
_NEEDS = {needs.program.__name__, needs.second_tier.__name__}


def _says_what_it_needs(function):
    names = inspect.unwrap(function).__code__.co_names
    return "needs" in names and not _NEEDS.isdisjoint(names)


def _needs_more_than_python(item):
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    stores = {str(parameters.get(name)).lower() for name in _STORE_PARAMETERS}
    fixtures = [each.func for chain in item._fixtureinfo.name2fixturedefs.values() for each in chain]
    return (
        item.path.parent.name in _FOLDERS
        or not stores.isdisjoint(_STORES_ON_A_SERVER)
        or any(map(_says_what_it_needs, [item.function, *fixtures]))
    )


def pytest_itemcollected(item):
    if _needs_more_than_python(item):
        item.add_marker(pytest.mark.second_tier)


def _check_each_program(event, arguments):
    if event == "subprocess.Popen":
        program = Path(os.fsdecode(arguments[0]))
        if program.parent != Path(sys.executable).parent:
            needs.second_tier(program.name)


def pytest_configure(config):
    config.addinivalue_line("markers", "second_tier: left out of `make test`, and run by `make test-all`")
    sys.addaudithook(_check_each_program)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    needs.in_first_tier = item.get_closest_marker("second_tier") is None
    try:
        return (yield)
    finally:
        needs.in_first_tier = False
