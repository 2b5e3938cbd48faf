"""A Plan from a controller of another version may hold an entry that this instance cannot run.

And one from a controller that could not read everything holds entries that are older than the rest.
"""

import asyncio

from msgspec import structs

from gateway.edge.auth.users import Login
from gateway.instance import Instance, InstanceSettings
from gateway.plan.model import Access
from gateway.server.listener import Bind
from tests.rigs.manifests import resource, source
from tests.rigs.programs import free_port
from tests.support.plans import resolved
from tests.support.targets import BEARER, target, to
from tests.support.webhooks import keys
from tests.support.wire import Wire


async def statuses_under(plan, paths, data_dir):
    """Run an instance with this Plan, and post an event to each path."""
    port, stop, statuses = free_port(), asyncio.Event(), []

    def post(path):
        with Wire(port) as wire:
            return wire.post(path, login="u:p").status

    async def feed():
        yield plan
        statuses.extend([await asyncio.to_thread(post, path) for path in paths])
        stop.set()

    anywhere = Bind("127.0.0.1", 0)
    settings = InstanceSettings(Bind("127.0.0.1", port), anywhere, anywhere, data_dir=data_dir)
    await Instance(settings).run(feed(), stop)
    return statuses


async def test_only_that_source_or_schedule_stops(sink, tmp_path):
    ping = resource("sources.knative.dev/v1", "PingSource", "p", spec={"sink": {"uri": sink.url}})
    plan = resolved([*source("odd", sink.url, path="/odd"), *source("rest", sink.url), ping]).plan
    odd = structs.replace(plan.sources[0], access=Access({"logins": (Login("u", "$unknown$hash"),)}, {}))
    never = structs.replace(plan.schedules[0], schedule="@never")
    changed = structs.replace(plan, sources=(odd, plan.sources[1]), schedules=(never,))
    assert await statuses_under(changed, ["/odd", "/rest"], tmp_path) == [503, 202]


async def test_an_entry_that_could_not_be_read_gives_no_other_its_older_credentials(sink, tmp_path):
    partner = target("partner", sink.url, BEARER)
    manifests = [partner, *source("read", to(partner), path="/read"), *source("unread", to(partner))]
    before, now = (resolved([*manifests, keys(token=token)]).plan for token in ("old", "new"))
    plan = structs.replace(now, sources=(now.sources[0], before.sources[1]))
    assert await statuses_under(plan, ["/read"], tmp_path) == [202]
    assert sink.only.headers["authorization"] == "Bearer new"
