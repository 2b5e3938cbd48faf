"""`Holdings` as bytes. There are two records, because they are needed for different lengths of time.

The *reserved names* have the reservations and the triggers' owners, which must last as long as the stores.
The *holders* have what follows from the last Plan. A cluster needs no such record, as it keeps its Plans.
"""

import msgspec

from gateway.control.resolver.names.holdings import Holdings
from gateway.control.resolver.names.trigger_owners import TriggerOwner
from gateway.errors import ConfigError
from gateway.plan.model import Route

RESERVED_NAMES = "reserved-names.json"
"""The name of that record's file, and of its key in a Secret."""

_FORMAT = 1


class _ReservedNames(msgspec.Struct, omit_defaults=True):
    format: int
    namespaces: dict[str, tuple[str, ...]]
    triggers: dict[str, tuple[TriggerOwner, ...]] = {}


class _Holders(msgspec.Struct):
    routes: list[tuple[str, bool, Route]] = []
    names: list[tuple[str, str]] = []
    generations: list[tuple[str, str, str]] = []
    triggers: dict[str, tuple[str, ...]] = {}


def encode_reserved_names(holdings: Holdings) -> bytes:
    """Return the record. Equal content gives equal bytes."""
    record = _ReservedNames(_FORMAT, dict(holdings.reservations), dict(holdings.owners))
    return msgspec.json.encode(record, order="sorted")


def decode_reserved_names(data: bytes) -> Holdings:
    """Read the record. Raises ConfigError if it is damaged, or in a newer format."""
    try:
        record = msgspec.json.decode(data, type=_ReservedNames)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise ConfigError(f"The record of reserved names is damaged: {error}.") from None
    if record.format > _FORMAT:
        raise ConfigError(
            f"The record of reserved names has format {record.format}, and this version reads {_FORMAT}."
        )
    return Holdings(reservations=record.namespaces, owners=record.triggers)


def encode_holders(holdings: Holdings) -> bytes:
    """Return the record. Equal content gives equal bytes."""
    routes = sorted(holdings.routes, key=msgspec.json.encode)
    record = _Holders(routes, sorted(holdings.names), sorted(holdings.generations), dict(holdings.triggers))
    return msgspec.json.encode(record, order="deterministic")


def decode_holders(data: bytes) -> Holdings:
    """Read the record. Raises ConfigError if it is damaged."""
    try:
        record = msgspec.json.decode(data, type=_Holders)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise ConfigError(str(error)) from None
    return Holdings(
        routes=frozenset(record.routes),
        names=frozenset(record.names),
        generations=frozenset(record.generations),
        triggers=record.triggers,
    )
