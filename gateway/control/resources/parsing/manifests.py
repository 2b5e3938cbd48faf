"""Picks the model for a manifest, and validates the manifest against it."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from gateway.control.resources.destination import addressable_from
from gateway.control.resources.faults import InvalidManifest, ManifestFault, validated
from gateway.control.resources.kinds.config_map import ConfigMap
from gateway.control.resources.kinds.secret import Secret
from gateway.control.resources.kinds.unsupported import UnsupportedObject, handles_events
from gateway.control.resources.model import Object, Rejected, ServedObject, group_of
from gateway.control.resources.parsing.near_misses import (
    KnownModel,
    core_kind_meant_by,
    misspelt_metadata,
    model_meant_by,
)

_CORE_MODELS: dict[str, type[Object]] = {"Secret": Secret, "ConfigMap": ConfigMap}


def parse_manifest(manifest: Mapping[str, Any], models: Sequence[type[ServedObject]]) -> Object | None:
    """Return the object, or None if its kind has nothing to do with events. Raises InvalidManifest."""
    api_version = manifest.get("apiVersion")
    kind = manifest.get("kind")
    if not (isinstance(api_version, str) and isinstance(kind, str)):
        raise InvalidManifest(ManifestFault((), "a manifest needs both apiVersion and kind"))
    if model := model_meant_by(api_version, kind, models):
        _refuse_a_near_miss(api_version, kind, model)
        _refuse_misspelt_metadata(manifest)
        is_only_an_address = (
            issubclass(model, ServedObject) and model.MAY_BE_ONLY_AN_ADDRESS and not manifest.get("spec")
        )
        return (is_only_an_address and addressable_from(manifest)) or validated(model, manifest)
    if core_kind := core_kind_meant_by(api_version, kind):
        if kind != core_kind:
            raise _unknown_kind(core_kind)
        if api_version != "v1":
            raise InvalidManifest(ManifestFault(("apiVersion",), "must be v1"))
        _refuse_misspelt_metadata(manifest)
        return None if _is_nameless(manifest) else validated(_CORE_MODELS[kind], manifest)
    if handles_events(group_of(api_version), kind):
        with suppress(InvalidManifest):
            return validated(UnsupportedObject, manifest)
        # It is only reported, so its name need not be valid.
        return validated(UnsupportedObject, {**manifest, "metadata": {"name": "unnamed"}})
    return addressable_from(manifest)


def rejected(manifest: Mapping[str, Any], message: str) -> Rejected | None:
    """Keep what can be read of an invalid manifest. Returns None if not even its name can."""
    with suppress(InvalidManifest):
        return validated(Rejected, {**manifest, "message": message})
    return None


def _is_nameless(manifest: Mapping[str, Any]) -> bool:
    """Whether the manifest is a template with no name of its own, so that nothing can refer to it."""
    metadata = manifest.get("metadata") or {}
    return isinstance(metadata, dict) and "name" not in metadata


def _refuse_a_near_miss(api_version: str, kind: str, model: KnownModel) -> None:
    if kind != model.KIND:
        raise _unknown_kind(model.KIND)
    group, _, version = api_version.rpartition("/")
    known_group, _, newest = model.API_VERSION.rpartition("/")
    # A policy is only obeyed and never run, so any version of it will do.
    is_known_version = not issubclass(model, ServedObject) or version in (newest, *model.OLDER_VERSIONS)
    if group != known_group or not is_known_version:
        raise InvalidManifest(ManifestFault(("apiVersion",), f"must be {model.API_VERSION}"))


def _refuse_misspelt_metadata(manifest: Mapping[str, Any]) -> None:
    for written, meant in misspelt_metadata(manifest.get("metadata")).items():
        raise InvalidManifest(
            ManifestFault(("metadata", written), f"is not a known key; did you mean {meant!r}?")
        )


def _unknown_kind(meant: str) -> InvalidManifest:
    return InvalidManifest(ManifestFault(("kind",), f"is not a known kind; did you mean {meant}?"))
