"""A gateway that answers before its store has the event, to show that the ledger notices."""

import asyncio
from collections.abc import Mapping

from gateway.broker.broker import Broker
from gateway.cli.main import main
from gateway.events.event import Event

_send = Broker.send
_unstored: set[asyncio.Task[None]] = set()


async def _store_later(broker: Broker, event: Event, context: Mapping[str, str]) -> None:
    await asyncio.sleep(0.5)
    await _send(broker, event, context)


async def _acknowledge_first(self: Broker, event: Event, context: Mapping[str, str]) -> int:
    task = asyncio.create_task(_store_later(self, event, context))
    _unstored.add(task)
    task.add_done_callback(_unstored.discard)
    return 202


Broker.send = _acknowledge_first  # type: ignore[method-assign]
main()
