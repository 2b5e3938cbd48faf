"""Restores the nulls that `kubectl apply` drops before the API server sees them.

Without them, a guard that is written with no value would look like no guard at all.
"""

import contextlib
from typing import Any

import msgspec

_RECORD_OF_THE_FILE = "kubectl.kubernetes.io/last-applied-configuration"


def with_dropped_nulls(manifest: Any) -> Any:
    """Put back each null that kubectl's record has in `spec`, unless a value has been set there since."""
    with contextlib.suppress(LookupError, TypeError, msgspec.DecodeError, RecursionError):
        applied = msgspec.json.decode(manifest["metadata"]["annotations"][_RECORD_OF_THE_FILE])
        return manifest | {"spec": _restored(manifest["spec"], applied["spec"])}
    return manifest


def _restored(stored: Any, applied: Any) -> Any:
    if isinstance(stored, dict) and isinstance(applied, dict):
        nulls = {key: None for key, value in applied.items() if value is None}
        return nulls | {key: _restored(value, applied.get(key)) for key, value in stored.items()}
    if isinstance(stored, list) and isinstance(applied, list) and len(stored) == len(applied):
        return list(map(_restored, stored, applied))
    return stored
