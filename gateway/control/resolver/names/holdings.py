"""Remembers which namespace first used each Kafka topic and group, and who last had each trigger's name.

`shop-prod/default` and `shop/prod-default` spell the same topic, and a topic outlives its Broker. Without
this record, deleting one of the two would hand its events to the other team.
"""

import hashlib
from collections.abc import Mapping, Sequence

import msgspec

from gateway.control.resolver.names.trigger_owners import Owner, Owners, joined
from gateway.errors import ConfigError

FORMAT = 1

# About 10,000 names. In a cluster, the record has to fit in a Secret.
_MOST_BYTES = 150_000
_DIGEST_LENGTH = 12
_PUNCTUATION = 3


class _Stored(msgspec.Struct, omit_defaults=True):
    format: int
    namespaces: dict[str, list[str]]
    triggers: dict[str, tuple[Owner, ...]] = {}


class Reservations:
    """For each namespace, short digests of its names, least recently used first, and its triggers' owners."""

    def __init__(
        self,
        digests: Mapping[str, Sequence[str]] | None = None,
        owners: Owners | None = None,
        problem: str | None = None,
    ) -> None:
        self.owners = dict(owners or {})
        self.problem = problem
        """Why the stored record cannot be read or written. Only names that are known may then be used."""
        self._digests = {namespace: list(listed) for namespace, listed in (digests or {}).items() if listed}
        self._namespaces = {digest: name for name, listed in self._digests.items() for digest in listed}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Reservations) and (self._digests, self.owners) == (
            other._digests,
            other.owners,
        )

    def owner_of(self, name: str) -> str | None:
        return self._namespaces.get(_digest(name))

    def with_problem(self, problem: str) -> "Reservations":
        return Reservations(self._digests, self.owners, problem)

    def with_owners(self, owners: Owners) -> "Reservations":
        """Add the owners of the triggers that exist now."""
        return Reservations(self._digests, joined(self.owners, owners))

    def joined_with(self, remembered: "Reservations") -> "Reservations":
        """Add the names that only `remembered` has, as the oldest. A restored backup then frees no name."""
        digests = {
            namespace: [digest for digest in listed if digest not in self._namespaces]
            for namespace, listed in remembered._digests.items()
        }
        for namespace, listed in self._digests.items():
            digests.setdefault(namespace, []).extend(listed)
        return Reservations(digests, joined(remembered.owners, self.owners))

    def with_names(self, in_use: Mapping[str, str]) -> "Reservations":
        """Add the names that are in use now, each with its namespace.

        When the record is full, the namespace with the most names forgets its oldest. So one team that makes
        many names cannot free another team's.
        """
        current = {_digest(name): namespace for name, namespace in in_use.items()}
        digests = {
            namespace: [digest for digest in listed if digest not in current]
            for namespace, listed in self._digests.items()
        }
        for digest, namespace in sorted(current.items()):
            digests.setdefault(namespace, []).append(digest)

        excess = len(Reservations(digests).encode()) - _MOST_BYTES
        while excess > 0:
            largest = max(digests, key=lambda namespace: (len(digests[namespace]), namespace))
            del digests[largest][0]
            excess -= _DIGEST_LENGTH + _PUNCTUATION + (0 if digests[largest] else len(largest))
        return Reservations(digests, self.owners)

    def encode(self) -> bytes:
        return msgspec.json.encode(_Stored(FORMAT, self._digests, self.owners), order="sorted")

    @classmethod
    def decode(cls, data: bytes) -> "Reservations":
        """Read what `encode` wrote. Raises ConfigError if it is damaged, or in a newer format."""
        try:
            stored = msgspec.json.decode(data, type=_Stored)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise ConfigError(f"The record of reserved names is damaged: {error}.") from None
        if stored.format > FORMAT:
            raise ConfigError(
                f"The record of reserved names has format {stored.format}, and this version reads {FORMAT}."
            )
        return cls(stored.namespaces, stored.triggers)


def _digest(name: str) -> str:
    return hashlib.sha256(name.encode()).hexdigest()[:_DIGEST_LENGTH]
