"""Kubernetes' own kinds that hold credentials and settings: Secret and ConfigMap."""

import base64
from typing import Annotated

from pydantic import BeforeValidator, Field

from gateway.control.resources.model import Object


def _from_base64(value: object) -> bytes:
    if value is None:
        return b""
    try:
        if isinstance(value, str):
            # `base64` wraps its output, and Kubernetes skips those line ends.
            return base64.b64decode(value.replace("\r", "").replace("\n", ""), validate=True)
    except ValueError:
        pass
    raise ValueError("is not base64; encode it, or move it to stringData")


class Secret(Object):
    data: dict[str, Annotated[bytes, BeforeValidator(_from_base64)]] | None = Field(None, repr=False)
    string_data: dict[str, str | None] | None = Field(None, repr=False)

    def value(self, key: str) -> bytes | None:
        """Return the key's value, if there is one. As in Kubernetes, stringData wins over data."""
        if self.string_data and key in self.string_data:
            return (self.string_data[key] or "").encode()
        return (self.data or {}).get(key)


class ConfigMap(Object):
    # Any ConfigMap may lie among the manifests, so a value is judged only where it is used.
    data: dict[str, object] | None = None

    def texts(self) -> dict[str, str]:
        return {key: "" if value is None else str(value).strip() for key, value in (self.data or {}).items()}
