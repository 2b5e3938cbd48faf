"""What the controller does as reports come, and stop coming."""

import json

import pytest

from gateway.control.controller.store_watch import StoreWatch
from gateway.control.feeds.store_reports import store_id
from gateway.control.kube.api import ApiError
from gateway.control.resolver.settings import ClusterPolicy
from tests.rigs.manifests import broker
from tests.support.plans import resolved


class Watching:
    """A StoreWatch, with its clock and its API server."""

    def __init__(self):
        self.now, self.passes, self.patches = 0, 0, []
        self.resolution = resolved(broker("b"), cluster=ClusterPolicy())
        self.watch = StoreWatch(self, ("events", "plan"), lambda: True, self._count_a_pass, lambda: self.now)
        self.watch.informer.synced = True
        self.watch.statuses_of(self.resolution)

    def _count_a_pass(self):
        self.passes += 1

    async def write(self, _method, _path, body, _content_type):
        self.patches.append(body["metadata"]["annotations"])

    def renew(self):
        report = {
            "pod": "p",
            "working": [store_id(self.resolution.plan.brokers[0])],
            "written_at": str(self.now),
        }
        self.watch.informer.objects["events", "plan-stores"] = {"its-key": json.dumps(report)}
        self.watch.refresh()

    async def reasons_after(self, seconds):
        self.now += seconds
        self.watch.refresh()
        await self.watch.maintain_lease()
        return [problem.reason for problem in self.watch.statuses_of(self.resolution)[0].problems]


@pytest.fixture
def watching():
    watching = Watching()
    watching.renew()
    return watching


async def test_a_renewal_resolves_nothing_and_writes_nothing(watching):
    for _ in range(10):
        assert await watching.reasons_after(10) == []
        watching.renew()
    assert (watching.passes, watching.patches) == (1, [])


async def test_the_report_of_a_pod_that_is_gone_is_removed(watching):
    assert await watching.reasons_after(45) == ["NoBrokerPod"]
    assert (watching.passes, watching.patches) == (2, [{"its-key": None}])


async def test_an_outage_of_the_api_server_changes_no_status(watching):
    watching.watch.informer.error = ApiError(0, "no answer")
    assert await watching.reasons_after(600) == []
    watching.watch.informer.error = None
    assert (await watching.reasons_after(1), watching.patches) == ([], [])
