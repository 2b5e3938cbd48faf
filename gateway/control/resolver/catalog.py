"""The objects that a feed hands to the resolver, and what the feed could not read."""

import copy
import secrets
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from datetime import UTC, datetime
from enum import StrEnum
from types import MappingProxyType
from typing import NamedTuple, TypeVar

from gateway.control.resolver.status import Unresolved
from gateway.control.resolver.tokens import Tokens
from gateway.control.resources.destination import Addressable, addressable_from
from gateway.control.resources.kinds.builtin import ConfigMap, Secret
from gateway.control.resources.kinds.event_policy import EventPolicy
from gateway.control.resources.model import Object, ObjectKey, ObjectWithStatus, Rejected, ServedObject
from gateway.plan import partition
from gateway.plan.model import Plan
from gateway.values.fields import SecretKey

T = TypeVar("T")

ALL_NAMESPACES = "*"


class Pods(StrEnum):
    """In a cluster, the two sets of pods. Each has a Plan of its own."""

    EDGE = "edge"
    BROKER = "broker"

    def part_of(self, plan: Plan) -> Plan:
        """Return the part of a whole Plan that these pods run."""
        return partition.edge_part(plan) if self is Pods.EDGE else partition.broker_part(plan)


class Unread(NamedTuple):
    """Why the controller could not read a namespace, or the objects of a sink's kind."""

    message: str
    is_transient: bool
    """Whether the failure may be temporary. If so, the last Plan's entries stay. If not, they are closed."""
    is_first_listing: bool = False
    """Whether nothing has failed, and the first list is still on its way."""


UnreadKinds = Mapping[tuple[type[ServedObject], str], Unread]
"""By model and namespace, the kinds that could not be read, while the rest of the namespace may be."""


class Catalog:
    """The resolver's input: objects by key, oldest first. Those with no timestamp come last, in order."""

    def __init__(
        self,
        objects: Iterable[Object],
        *,
        sinks: Iterable[Addressable] = (),
        unread_sinks: Mapping[ObjectKey, Unread] = MappingProxyType({}),
        unread_namespaces: Mapping[tuple[Pods, str], Unread] = MappingProxyType({}),
        unread_kinds: UnreadKinds = MappingProxyType({}),
    ) -> None:
        self.objects = {found.key: found for found in sorted(objects, key=_created)}
        # Kept apart, because an object of our own kinds can be a sink too.
        self._sinks = {found.key: found for found in sinks}
        self.unread_sinks = unread_sinks
        self.tokens: Tokens = {}
        self._assumes_secrets = False
        self._unread_namespaces = unread_namespaces
        self._unread_kinds = unread_kinds
        self._event_policies: dict[str, list[EventPolicy]] = defaultdict(list)
        for found in self.objects.values():
            if isinstance(found, EventPolicy):
                self._event_policies[found.metadata.namespace].append(found)

    def with_tokens(self, tokens: Tokens) -> "Catalog":
        """Return this catalog with the senders' ServiceAccount tokens in it."""
        catalog = copy.copy(self)
        catalog.tokens = tokens
        return catalog

    def assuming_secrets(self) -> "Catalog":
        """Return this catalog with each missing Secret taken as present, for a Plan that is never served."""
        catalog = copy.copy(self)
        catalog._assumes_secrets = True
        return catalog

    def assumes(self, key: ObjectKey) -> bool:
        """Whether this is a missing Secret that is taken as present."""
        return self._assumes_secrets and (key.group, key.kind) == ("", "Secret") and key not in self.objects

    def unread(self, pods: Pods, namespace: str, model: type[ServedObject] | None = None) -> Unread | None:
        """Return why the namespace's resources for these pods, or of this model, could not be read.

        None means that they were read. Of several reasons, one that closes the resources comes first.
        """
        places = (namespace, ALL_NAMESPACES)
        reasons = [self._unread_namespaces.get((pods, place)) for place in places]
        if model:
            reasons += (self._unread_kinds.get((model, place)) for place in places)
        return min(filter(None, reasons), key=lambda reason: reason.is_transient, default=None)

    def secret(self, namespace: str, name: str) -> Secret | None:
        return self._find(Secret, key_of_secret(namespace, name))

    def read_secret(self, wanted: SecretKey, namespace: str, convert: Callable[[bytes], T]) -> T:
        """Return a key's converted value. Raises Unresolved if it is missing or `convert` raises ValueError.

        That error's message completes the sentence "The key 'k' of Secret ns/name ...", and never holds the
        value. An assumed Secret gives random hex digits, which are also base64.
        """
        if self.assumes(key_of_secret(namespace, wanted.name)):
            return convert(secrets.token_hex(32).encode())
        where = f"Secret {namespace}/{wanted.name}"
        secret = self.secret(namespace, wanted.name)
        if secret is None:
            raise Unresolved("SecretNotFound", f"{where} is missing. Add it, with the key {wanted.key!r}.")
        stored = secret.value(wanted.key)
        if stored is None:
            raise Unresolved("SecretKeyNotFound", f"{where} has no key {wanted.key!r}. Add that key.")
        try:
            return convert(stored)
        except ValueError as error:
            raise Unresolved("UnusablePassword", f"The key {wanted.key!r} of {where} {error}.") from None

    def config_map(self, namespace: str, name: str) -> ConfigMap | None:
        return self._find(ConfigMap, ObjectKey("", "ConfigMap", namespace, name))

    def refuse_if_guarded(self, found: ServedObject | Rejected) -> None:
        """Raise Unresolved if an EventPolicy covers the object, which would take events from anyone."""
        for policy in self._event_policies.get(found.metadata.namespace, ()):
            if policy.covers(found.key, found.metadata.labels or {}):
                raise Unresolved(
                    "EventPolicyNotEnforced",
                    f"{policy.key} limits who may send here, and the gateway cannot enforce that. "
                    "Remove it, and put a CloudEventsSource with credentials in front.",
                )

    def addressable(self, key: ObjectKey) -> Addressable | None:
        """Return the object as a place to send events, if it is one."""
        found = self._sinks.get(key) or self.objects.get(key)
        if isinstance(found, ObjectWithStatus):
            identity = {"apiVersion": found.api_version, "kind": key.kind, "metadata": key._asdict()}
            return addressable_from({**identity, "status": found.status})
        return found if isinstance(found, Addressable) else None

    def _find(self, model: type[T], key: ObjectKey) -> T | None:
        found = self.objects.get(key)
        return found if isinstance(found, model) else None


def key_of_secret(namespace: str, name: str) -> ObjectKey:
    return ObjectKey("", "Secret", namespace, name)


def _created(found: Object) -> datetime:
    return found.metadata.creation_timestamp or datetime.max.replace(tzinfo=UTC)
