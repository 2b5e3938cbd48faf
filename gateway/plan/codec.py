"""A Plan as bytes: gzip of JSON, with the version of its format.

The list of resources that are not Ready is written beside the Plan. An unknown field inside a Plan is an
error, and a pod of an earlier release must be able to skip that list during a rolling upgrade.
"""

import gzip
import operator
import zlib
from collections.abc import Iterable, Mapping
from functools import reduce
from typing import Any

import msgspec
from msgspec import Raw, Struct, structs

from gateway.errors import ConfigError
from gateway.plan.model import Access, Credential, NotReadyList, Plan, ProducerPlan, StoreConfig

FORMAT = 1

_PRODUCERS = "producers"


class _VersionedPlan(Struct):
    format: int
    plan: Raw
    not_ready: Raw = Raw(b"{}")


def encode(plan: Plan) -> bytes:
    stored: dict[str, object] = {"format": FORMAT, "plan": plan.without_not_ready()}
    if plan.not_ready != NotReadyList():
        stored["not_ready"] = plan.not_ready
    return gzip.compress(_encode_json(stored), 6, mtime=0)


def size_of(part: object) -> int:
    """Count the bytes that a part takes in a Plan, with its comma and before compression."""
    return len(_encode_json(part)) + 1


def _access_as_json(access: Access) -> dict[str, object]:
    return {**access.credentials, **({_PRODUCERS: access.producers} if access.producers else {})}


_encode_json = msgspec.json.Encoder(enc_hook=_access_as_json).encode


def _not_ready_in(stored: _VersionedPlan) -> NotReadyList:
    """Read the list. If a later version has changed its form, that must not keep the Plan from running."""
    try:
        return msgspec.json.decode(stored.not_ready, type=NotReadyList)
    except msgspec.ValidationError:
        return NotReadyList()


class PlanDecoder:
    """Reads a Plan. It is given the types that the store classes and credential methods define."""

    def __init__(
        self, store_types: Iterable[type[StoreConfig]], credential_types: Mapping[str, type[Credential]]
    ) -> None:
        self._credential_types: Mapping[str, Any] = credential_types
        self._any_store = reduce(operator.or_, store_types)

    def decode(self, data: bytes) -> Plan:
        """Return the Plan, or raise ConfigError. An unknown field is an error, since it may be a guard."""
        try:
            stored = msgspec.json.decode(gzip.decompress(data), type=_VersionedPlan)
            if stored.format > FORMAT:
                raise ConfigError(
                    f"The Plan has format {stored.format}, and this version reads {FORMAT}. Upgrade it."
                )
            plan = msgspec.json.decode(stored.plan, type=Plan, dec_hook=self._from_json)
            return structs.replace(plan, not_ready=_not_ready_in(stored))
        except (OSError, EOFError, zlib.error, msgspec.DecodeError) as error:
            raise ConfigError(f"The Plan is damaged, or is from a newer version: {error}.") from None

    def _from_json(self, wanted: type, value: Any) -> Any:
        if wanted is StoreConfig:
            return msgspec.convert(value, self._any_store)
        lists = dict(msgspec.convert(value, dict[str, Any]))
        producers = msgspec.convert(lists.pop(_PRODUCERS, {}), dict[str, ProducerPlan])
        if unknown := lists.keys() - self._credential_types.keys():
            raise ValueError(f"Unknown credential method `{min(unknown)}`")
        credentials = {
            key: tuple(msgspec.convert(each, self._credential_types[key]) for each in listed)
            for key, listed in lists.items()
        }
        return Access(credentials, producers)
