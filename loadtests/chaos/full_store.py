"""Fill a broker's small store behind a stalled subscriber, and then check that it takes events again."""

import asyncio

import httpx

from loadtests.chaos.events import SMALL_BROKERS, attributes_of, data_of
from loadtests.chaos.ledger import Ledger
from loadtests.chaos.mesh import Mesh
from loadtests.chaos.subscriber import Subscriber

_EVENTS_AFTERWARDS = 50
_PAUSE_SECONDS = 0.1
# Redis estimates its size about once a second, so a faster producer could finish before the cap applies.
_SECONDS_BETWEEN_EVENTS = 0.002


async def fill(mesh: Mesh, ledger: Ledger, subscriber: Subscriber, broker: str, full_seconds: float) -> None:
    """Send events until the broker says store_full, keep it full for a time, and then let it drain.

    The events go straight to the broker's address, so that the refusal is the broker's own.
    """
    url = mesh.address_of(broker)
    ledger.store_full[broker] = 0
    subscriber.stalled.add(broker)
    left = _EVENTS_AFTERWARDS
    async with httpx.AsyncClient(trust_env=False, timeout=30) as client:
        for number in SMALL_BROKERS[broker]:
            while (response := await _post(client, url, number, ledger)) is None or response.is_error:
                if response is not None and response.status_code == 503 and "store_full" in response.text:
                    if not ledger.store_full[broker]:
                        asyncio.get_running_loop().call_later(
                            full_seconds, subscriber.stalled.discard, broker
                        )
                    ledger.store_full[broker] += 1
                await asyncio.sleep(_PAUSE_SECONDS)
            ledger.accepted.add(number)
            left -= broker not in subscriber.stalled
            if not left:
                break
            await asyncio.sleep(_SECONDS_BETWEEN_EVENTS)
    subscriber.stalled.discard(broker)


async def _post(client: httpx.AsyncClient, url: str, number: int, ledger: Ledger) -> httpx.Response | None:
    headers = {f"ce-{name}": value for name, value in attributes_of(number).items()}
    headers |= {"ce-specversion": "1.0", "content-type": "application/json"}
    try:
        response = await client.post(url, headers=headers, content=data_of(number))
    except httpx.TransportError:
        ledger.answers["no answer"] += 1
        return None
    ledger.answers[response.status_code] += 1
    return response
