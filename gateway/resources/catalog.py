"""Which model a manifest gets, and the set of objects that a feed hands to `resolve`."""

import contextlib
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from typing import Any, NamedTuple, TypeVar

from gateway.resources.destination import Addressable
from gateway.resources.faults import Fault, InvalidManifest, validated
from gateway.resources.model import Object, ObjectKey, ServedObject, group_of
from gateway.resources.rejected import Rejected
from gateway.resources.secret import Secret
from gateway.resources.source import CloudEventsSource

S = TypeVar("S", bound=ServedObject)


def parse(manifest: Mapping[str, Any]) -> Object | None:
    """The object, or None for a kind that is neither ours nor a possible sink."""
    api_version, kind = manifest.get("apiVersion"), manifest.get("kind")
    if not (isinstance(api_version, str) and isinstance(kind, str)):
        raise InvalidManifest(Fault((), "a manifest needs both apiVersion and kind"))
    if (api_version, kind) == ("v1", "Secret"):
        return validated(Secret, manifest)
    if (api_version, kind) == (CloudEventsSource.API_VERSION, CloudEventsSource.KIND):
        return validated(CloudEventsSource, manifest)

    # Skipping a misspelt source would hand its route to another.
    if kind == CloudEventsSource.KIND:
        raise InvalidManifest(Fault(("apiVersion",), f"must be {CloudEventsSource.API_VERSION}"))
    in_our_group = group_of(api_version) == group_of(CloudEventsSource.API_VERSION)
    if in_our_group and kind.lower().startswith("cloudevent"):
        raise InvalidManifest(
            Fault(("kind",), f"is not a known kind; did you mean {CloudEventsSource.KIND}?")
        )

    status = manifest.get("status")
    if isinstance(status, dict) and isinstance(status.get("address") or status.get("addresses"), dict | list):
        # Many kinds have addresses of another shape, such as a Node's.
        with contextlib.suppress(InvalidManifest):
            return validated(Addressable, manifest)
    return None


class Unread(NamedTuple):
    """Why the objects of a kind are not known."""

    message: str
    may_pass: bool


class Catalog:
    """Objects by identity, oldest first. Those without a time stay in the order in which they were found."""

    def __init__(
        self,
        objects: Iterable[Object | Rejected],
        unread_kinds: Mapping[tuple[str, str], Unread] | None = None,
        sinks: Iterable[Addressable] = (),
    ) -> None:
        self._objects = {found.key: found for found in sorted(objects, key=_created)}
        # Apart, because an object of our own kinds can be a sink too.
        self._sinks = {found.key: found for found in sinks}
        self.unread_kinds = unread_kinds or {}
        """By group and kind."""

    @property
    def sources(self) -> list[CloudEventsSource | Rejected]:
        return self.all_of(CloudEventsSource)

    def all_of(self, model: type[S]) -> list[S | Rejected]:
        return [
            found
            for key, found in self._objects.items()
            if key.kind == model.KIND and isinstance(found, (model, Rejected))
        ]

    def secret(self, namespace: str, name: str) -> Secret | None:
        found = self._objects.get(ObjectKey("", "Secret", namespace, name))
        return found if isinstance(found, Secret) else None

    def addressable(self, key: ObjectKey) -> Addressable | None:
        found = self._sinks.get(key) or self._objects.get(key)
        return found if isinstance(found, Addressable) else None


def _created(found: Object | Rejected) -> datetime:
    identity = found.identity if isinstance(found, Rejected) else found
    return identity.metadata.creation_timestamp or datetime.max.replace(tzinfo=UTC)
