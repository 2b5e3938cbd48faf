"""Reads a store's history to its end."""


async def pages_of(store, query):
    pages = [await store.history(query, None)]
    while pages[-1].next is not None:
        pages.append(await store.history(query, pages[-1].next))
    return pages
