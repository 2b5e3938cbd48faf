"""A Plan as bytes: gzip of JSON, with the version of its format."""

import gzip
import zlib

import msgspec
from msgspec import Raw, Struct

from gateway.errors import ConfigError
from gateway.plan.model import Plan

FORMAT = 1
SECRET_KEY = "plan.json.gz"


class _Stored(Struct):
    format: int
    plan: Raw


def encode(plan: Plan) -> bytes:
    return gzip.compress(msgspec.json.encode({"format": FORMAT, "plan": plan}), 6, mtime=0)


def decode(data: bytes) -> Plan:
    """Raises ConfigError. A field that this version does not know may be a guard, so it is never skipped."""
    try:
        stored = msgspec.json.decode(gzip.decompress(data), type=_Stored)
        if stored.format > FORMAT:
            raise ConfigError(
                f"The Plan has format {stored.format}, and this version reads {FORMAT}. Upgrade it."
            )
        return msgspec.json.decode(stored.plan, type=Plan)
    except (OSError, EOFError, zlib.error, msgspec.DecodeError) as error:
        raise ConfigError(f"The Plan is damaged, or is from a newer version: {error}.") from None
