"""One value that the gateway itself keeps in a Secret."""

import base64
from collections.abc import Callable
from typing import Generic, TypeVar

from gateway.control.kube.api import SECRETS, Api, Json
from gateway.control.kube.informer import Informer, Name

T = TypeVar("T")


class WatchedSecret(Generic[T]):
    """Reads and writes one key of a Secret. The caller must run `informer`, which keeps the value current."""

    def __init__(
        self, api: Api, name: Name, key: str, decode: Callable[[bytes], T], changed: Callable[[], None]
    ) -> None:
        self.informer = Informer(api, SECRETS, name[0], self._version_and_value, changed, name=name[1])
        self._api = api
        self._name = name
        self._key = key
        self._decode = decode

    @property
    def value(self) -> T | None:
        """None if the Secret or its key is missing."""
        return self._latest[1]

    async def write(self, value: T, encoded: bytes) -> None:
        """Replace the value. Fails with 409 if anyone has written since the informer last heard."""
        namespace, name = self._name
        version = self._latest[0]
        secret = {
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"name": name, **({"resourceVersion": version} if version else {})},
            "data": {self._key: base64.b64encode(encoded).decode()},
        }
        # Unlike a POST, an apply names the object, so RBAC can limit even its creation to this one Secret.
        written = await self._api.write(
            "PATCH", SECRETS.path(namespace, name), secret, "application/apply-patch+yaml"
        )
        if self._latest[0] == version:
            self.informer.objects[self._name] = written["metadata"]["resourceVersion"], value

    @property
    def _latest(self) -> tuple[str | None, T | None]:
        return self.informer.objects.get(self._name, (None, None))

    def _version_and_value(self, secret: Json) -> tuple[str, T | None]:
        text = (secret.get("data") or {}).get(self._key)
        return secret["metadata"]["resourceVersion"], self._decode(base64.b64decode(text)) if text else None
