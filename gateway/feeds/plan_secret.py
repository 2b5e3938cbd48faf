"""Plans from the one Secret that the controller writes."""

import asyncio

from gateway.errors import ConfigError
from gateway.feeds.feed import Feed, Stale
from gateway.kube.api import connect
from gateway.kube.plan_secret import PlanSecret


async def follow_plan_secret(namespace: str, name: str) -> Feed:
    changed = asyncio.Event()
    async with connect() as api:
        secret = PlanSecret(api, namespace, name, changed.set)
        # A task group cannot span a yield, so a failure of the watch is passed on by hand.
        watch = asyncio.create_task(secret.mirror.run(), name="watch the Plan")
        watch.add_done_callback(lambda _: changed.set())
        try:
            while await changed.wait() and not watch.done():
                changed.clear()
                try:
                    yield secret.read()
                except ConfigError as error:
                    yield Stale(error.args)
            watch.result()
        finally:
            watch.cancel()
