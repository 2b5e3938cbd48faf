import asyncio

from gateway.control.controller.metrics import ControllerMetrics
from gateway.control.controller.statuses import StatusWriter
from gateway.control.controller.watched import watched_resource
from gateway.control.resolver.status import Problem, Status
from gateway.control.resources.kinds.source import CloudEventsSource
from tests.rigs.manifests import source
from tests.support.plans import placed


class ApiThatDropsEveryKey:
    """No write changes the object, so its version stays, as under a CRD that lacks a key of the status."""

    def __init__(self):
        self.readiness = []

    async def write(self, method, _path, body, *_):
        if method == "PATCH":
            self.readiness.append(body[1]["value"]["conditions"][0]["status"])


async def test_a_write_that_changes_nothing_is_not_repeated_and_holds_up_no_later_status():
    (manifest,) = placed(source("s", "http://a.test"), uid="u", resourceVersion="1")
    watched, api = watched_resource(CloudEventsSource, manifest), ApiThatDropsEveryKey()
    writer = StatusWriter(api, lambda: True, lambda: None, ControllerMetrics())
    ready = Status(watched.resource.key)
    async with asyncio.TaskGroup() as tasks:
        writing = tasks.create_task(writer.run())
        for status in (ready, ready, ready.undeployed(Problem("Deployed", "Broken", "It broke."))):
            writer.want([(watched, status)])
            for _ in range(10):
                await asyncio.sleep(0)
        writing.cancel()
    assert api.readiness == ["True", "False"]
