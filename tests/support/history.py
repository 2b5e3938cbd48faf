"""Reads a store's history to its end."""

import json
from urllib.parse import urlencode

from gateway.stores import records
from gateway.stores.store import HistoryQuery


async def pages_of(store, query):
    pages = [await store.history(query, None)]
    while pages[-1].next is not None:
        pages.append(await store.history(query, pages[-1].next))
    return pages


async def history_of(store, *query, **named):
    return [each for page in await pages_of(store, HistoryQuery(*query, **named)) for each in page.events]


def id_in(stored):
    return records.unpack(stored.record)[0].attributes["id"]


def ids_in(found):
    return list(map(id_in, found))


def ids_in_history(gateway, kit):
    """The ids that a running gateway has in the history of this kit's broker."""
    ids, query = [], {"broker": f"broker{kit.path}"}
    while True:
        step = json.loads(gateway.admin(f"/history?{urlencode(query)}").body)
        ids += [each["id"] for each in step["events"]]
        if step["next"] is None:
            return ids
        query["after"] = step["next"]
