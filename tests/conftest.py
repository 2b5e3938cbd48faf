import os
from contextlib import ExitStack

import pytest
import uvloop
from hypothesis import settings

pytest.register_assert_rewrite("tests.support")

from tests.support.process import start_gateway  # noqa: E402
from tests.support.sink import RecordingSink  # noqa: E402

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=200)
settings.load_profile("seeded")


def pytest_asyncio_loop_factories(config, item):
    return {"uvloop": uvloop.new_event_loop}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A worker gets a whole file, or all tests of the API server, so that what they share starts once."""
    for item in items:
        in_cluster = item.path.parent.name == "cluster"
        item.add_marker(pytest.mark.xdist_group("cluster" if in_cluster else item.path.stem))
        if in_cluster:
            item.add_marker(pytest.mark.timeout(400))


@pytest.fixture
def sink():
    with RecordingSink() as recording:
        yield recording


@pytest.fixture
def serve(tmp_path):
    """Starts `gateway serve` on manifests, and stops it after the test."""
    with ExitStack() as stack:
        yield lambda *args, **kwargs: stack.enter_context(start_gateway(tmp_path, *args, **kwargs))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("FAIL_ON_SKIP"):
        report.outcome = "failed"
        report.longrepr = f"FAIL_ON_SKIP is set. {report.longrepr[2]}"
    return report


def pytest_terminal_summary(terminalreporter):
    skipped = terminalreporter.stats.get("skipped", [])
    if skipped:
        terminalreporter.section("skipped")
        for report in skipped:
            terminalreporter.line(f"{report.nodeid}: {report.longrepr[2].removeprefix('Skipped: ')}")
        terminalreporter.line("`make test-tools` installs the missing programs.")
