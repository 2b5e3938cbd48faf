"""Works out which object an invalid manifest was meant to be, and what stands in for it."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from gateway.control.resolver.kinds.table import MODELS
from gateway.control.resources.faults import validated
from gateway.control.resources.kinds.event_policy import EventPolicy
from gateway.control.resources.model import LONGEST_NAME, LONGEST_NAMESPACE, Object, ObjectKey, group_of
from gateway.control.resources.parsing.manifests import (
    core_kind_meant_by,
    misspelt_metadata,
    model_meant_by,
    rejected,
)


class InvalidObject(NamedTuple):
    """What is known about an invalid manifest. A part that cannot be read is None, and matches any."""

    kind: str | None
    namespace: str | None
    name: str | None
    stand_in: Object | None
    """Used if there is no last good version. It closes a source's route, or the brokers of a policy."""
    group: str | None = None

    def could_be(self, key: ObjectKey) -> bool:
        return (
            self.kind in (None, key.kind)
            and self.group in (None, key.group)
            and self.namespace in (None, _nearest_valid(key.namespace, LONGEST_NAMESPACE))
            and self.name in (None, _nearest_valid(key.name, LONGEST_NAME))
        )


def identify(manifest: Mapping[str, Any], message: str) -> InvalidObject:
    """Read the manifest's kind and name through any typo in them. `message` becomes the stand-in's status."""
    metadata = manifest.get("metadata")
    if not isinstance(metadata, dict):
        metadata = {"namespace": None}
    corrections = misspelt_metadata(metadata)
    metadata = {corrections.get(key, key): value for key, value in metadata.items()}
    name = _nearest_valid(metadata.get("name"), LONGEST_NAME)
    namespace = _nearest_valid(metadata.get("namespace", "default"), LONGEST_NAMESPACE)
    api_version, kind = (
        text if isinstance(text := manifest.get(key), str) else "" for key in ("apiVersion", "kind")
    )
    model = model_meant_by(api_version, kind, MODELS)
    if model is None:
        return InvalidObject(
            core_kind_meant_by(api_version, kind) or kind or None, namespace, name, stand_in=None
        )

    identity = {"name": name or "unnamed", "namespace": (namespace or "default").replace(".", "-")}
    bare = {**manifest, "apiVersion": model.API_VERSION, "kind": model.KIND, "metadata": identity}
    stand_in = (
        validated(EventPolicy, bare)
        if model is EventPolicy
        else rejected(bare | {"metadata": metadata | identity}, message) or rejected(bare, message)
    )
    group = group_of(api_version)
    is_certain = group == group_of(model.API_VERSION)
    return InvalidObject(model.KIND, namespace, name, stand_in, group if is_certain else None)


def _nearest_valid(written: object, longest: int) -> str | None:
    """Turn a name such as `New_One` into one that Kubernetes allows, `new-one`. None if nothing is left."""
    if not isinstance(written, str | int):
        return None
    return re.sub(r"[^a-z0-9.]", "-", str(written).lower()[:longest]).strip("-.") or None
