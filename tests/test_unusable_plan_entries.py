"""A Plan from a controller of another version may hold an entry that this instance cannot run.

And one from a controller that could not read everything holds entries that are older than the rest.
"""

import asyncio

import pytest
import uvloop
from msgspec import structs

from gateway.edge.auth.users import Login
from gateway.http.server.bind import Bind
from gateway.instance import Instance, InstanceSettings
from gateway.plan.model import Access
from tests.rigs.manifests import resource, source
from tests.rigs.programs import free_port
from tests.support.plans import resolved
from tests.support.sink import RecordingSink
from tests.support.targets import BEARER, target, to
from tests.support.webhooks import keys
from tests.support.wire import Wire


def odd_plan(sink_url):
    """A Plan with a source and a schedule that cannot run, and a source with credentials from before."""
    ping = resource("sources.knative.dev/v1", "PingSource", "p", spec={"sink": {"uri": sink_url}})
    partner = target("partner", f"{sink_url}/partner", BEARER)
    sinks = {"odd": sink_url, "rest": sink_url, "read": to(partner), "unread": to(partner)}
    manifests = [each for name, sink in sinks.items() for each in source(name, sink, path=f"/{name}")]
    before, now = (resolved([*manifests, ping, partner, keys(token=each)]).plan for each in ("old", "new"))
    odd = structs.replace(now.sources[0], access=Access({"logins": (Login("u", "$unknown$hash"),)}, {}))
    never = structs.replace(now.schedules[0], schedule="@never")
    return structs.replace(now, sources=(odd, *now.sources[1:3], before.sources[3]), schedules=(never,))


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """The status of an event for each source, and the sink. A process can run only one Instance."""
    port, stop, statuses = free_port(), asyncio.Event(), {}

    def post(path):
        with Wire(port) as wire:
            statuses[path] = wire.post(path, login="u:p").status

    async def feed():
        yield odd_plan(sink.url)
        for path in ("/odd", "/rest", "/read"):
            await asyncio.to_thread(post, path)
        stop.set()

    async def serve():
        anywhere, folder = Bind("127.0.0.1", 0), tmp_path_factory.mktemp("data")
        settings = InstanceSettings(Bind("127.0.0.1", port), anywhere, anywhere, data_dir=folder)
        await Instance(settings).run(feed(), stop)

    with RecordingSink() as sink:
        uvloop.run(serve())
    return statuses, sink


def test_only_that_source_or_schedule_stops(run):
    statuses, _ = run
    assert statuses == {"/odd": 503, "/rest": 202, "/read": 202}


def test_an_entry_that_could_not_be_read_gives_no_other_its_older_credentials(run):
    _, sink = run
    assert [each.headers["authorization"] for each in sink.at("/partner")] == ["Bearer new"]
