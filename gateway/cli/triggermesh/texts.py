"""Follows the text of a config as it changes, whether it is in a file, in a flag or in the cluster."""

import asyncio
import base64
from collections.abc import AsyncGenerator
from contextlib import aclosing
from pathlib import Path

from gateway.errors import ConfigError

Texts = AsyncGenerator[bytes | ConfigError, None]

_POLL_SECONDS = 0.25


async def fixed_text(text: str) -> Texts:
    yield text.encode()


async def text_of_file(path: Path) -> Texts:
    def read() -> bytes | str:
        try:
            return path.read_bytes()
        except OSError as error:
            return f"{path}: cannot be read: {error.strerror}"

    latest = before = read()
    given = None
    while True:
        # Wait until the file has stopped changing, since a part of it may be valid too.
        if latest == before != given:
            given = latest
            yield ConfigError(latest) if isinstance(latest, str) else latest
        await asyncio.sleep(_POLL_SECONDS)
        before, latest = latest, await asyncio.to_thread(read)


async def text_in_cluster(plural: str, namespace: str, name: str, key: str) -> Texts:
    """Follow one key of a Secret or a ConfigMap."""
    # The Kubernetes client takes 25 MB, which only a pod needs to pay.
    from gateway.control.kube.api import Collection, connect
    from gateway.control.kube.informer import Informer, changes

    changed = asyncio.Event()
    async with connect() as api:
        informer = Informer(
            api, Collection("v1", plural), namespace, lambda found: found.get("data"), changed.set, name=name
        )
        async with aclosing(changes(changed, informer.run())) as updates:
            async for _ in updates:
                text = (informer.objects.get((namespace, name)) or {}).get(key)
                if informer.error or text is None:
                    yield ConfigError(
                        f"{plural} {namespace}/{name}: {informer.error or f'there is no key {key!r}'}"
                    )
                else:
                    yield base64.b64decode(text) if plural == "secrets" else text.encode()
