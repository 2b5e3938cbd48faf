"""Knative's Destination, and the objects that one can point at."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Self

from pydantic import Field, field_validator, model_validator

from gateway.control.resources.faults import InvalidManifest, validated
from gateway.control.resources.model import ForeignModel, Object, ObjectKey, group_of
from gateway.values.fields import Model, Text
from gateway.values.urls import http_url

# Never empty, because the API server would fill in its own audience.
AUDIENCE = re.compile("[!-~]{1,1024}")


class Reference(Model):
    api_version: Text
    """API version of the object, such as eventing.knative.dev/v1."""
    kind: Text
    """Kind of the object, such as Broker or Service."""
    name: Text
    """Name of the object."""
    namespace: str | None = None
    """Namespace of the object. The default is that of the resource that refers to it."""
    address: str | None = None
    """Name of the entry in the object's status.addresses. The default is the first."""

    def key(self, own_namespace: str) -> ObjectKey:
        return ObjectKey(group_of(self.api_version), self.kind, self.namespace or own_namespace, self.name)


class Destination(Model):
    ref: Reference | None = None
    """A Service, or any object that has a status.address."""
    uri: str | None = None
    """An http or https URL. Beside ref, a relative URI that is resolved against the object's address."""
    ca_certs: str | None = Field(None, alias="CACerts")
    """PEM certificates of the authorities to trust, in place of the system's."""
    audience: str | None = None
    """The OIDC audience for which the sender gets a ServiceAccount token. The default is the address's."""

    @field_validator("audience")
    @classmethod
    def _is_an_audience(cls, audience: str | None) -> str | None:
        if audience is not None and not AUDIENCE.fullmatch(audience):
            raise ValueError("must be 1 to 1024 characters of ASCII, with no space")
        return audience

    @model_validator(mode="before")
    @classmethod
    def _from_flat_form(cls, value: Any) -> Any:
        """Accept the form from before v1, in which the keys of the ref stood in the destination itself."""
        return {"ref": value} if isinstance(value, dict) and "kind" in value and "ref" not in value else value

    @model_validator(mode="after")
    def _names_one_place(self) -> Self:
        if self.ref is None:
            if not self.uri:
                raise ValueError("needs a ref or a uri")
            http_url(self.uri)
        elif self.uri and re.match(
            r"[\x00- ]|[A-Za-z][-+.A-Za-z0-9]*:|//", re.sub(r"[\t\r\n]", "", self.uri)
        ):
            raise ValueError("has a ref, so its uri must be relative, with no scheme or host")
        return self


class Address(ForeignModel):
    name: str | None = None
    url: str | None = None
    ca_certs: str | None = Field(None, alias="CACerts")
    audience: str | None = None


class AddressStatus(ForeignModel):
    address: Address | None = None
    addresses: list[Address] | None = None


class Addressable(Object):
    """An object of any kind, seen only as a place to send events."""

    status: AddressStatus | None = None

    def address(self, name: str | None) -> Address | None:
        """Return the entry of status.addresses with this name. With no name, return the first address."""
        status = self.status or AddressStatus()
        if name:
            return next((address for address in status.addresses or () if address.name == name), None)
        return next((address for address in status.addresses or () if address.url), status.address)


def addressable_from(manifest: Mapping[str, Any]) -> Addressable | None:
    """Read a manifest of any kind as a place to send events. Returns None if it has no address."""
    status = manifest.get("status")
    if isinstance(status, dict) and (status.get("address") or status.get("addresses")):
        # Many kinds have addresses of another shape, such as a Node's.
        with suppress(InvalidManifest):
            return validated(Addressable, manifest)
    return None
