"""Picks the model for a manifest, and validates the manifest against it.

A typo in `kind`, `apiVersion` or `metadata` is an error. Skipping such a manifest as someone else's would
free a source's route, drop a broker, or lift a policy.
"""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from difflib import SequenceMatcher
from functools import lru_cache
from typing import Any

from gateway.control.resources.destination import addressable_from
from gateway.control.resources.faults import InvalidManifest, ManifestFault, validated
from gateway.control.resources.kinds.builtin import ConfigMap, Secret
from gateway.control.resources.kinds.event_policy import EventPolicy
from gateway.control.resources.kinds.source import CloudEventsSource
from gateway.control.resources.kinds.unsupported import UnsupportedObject, handles_events
from gateway.control.resources.model import Object, Rejected, ServedObject, group_of

KnownModel = type[ServedObject] | type[EventPolicy]

# "Brokr" is near "Broker", and "KafkaChannel" is not near "Channel".
_NEAR_WORD = 0.82
# "eventing.knatve.dev" is near "eventing.knative.dev", and "eventing.keda.sh" is not.
_NEAR_GROUP = 0.85
_METADATA_KEYS = ("name", "namespace", "annotations", "labels")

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
        try:
            return validated(model, manifest)
        except InvalidManifest:
            if _may_be_only_an_address(model, manifest) and (address := addressable_from(manifest)):
                return address
            raise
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


def _may_be_only_an_address(model: KnownModel, manifest: Mapping[str, Any]) -> bool:
    if not (issubclass(model, ServedObject) and model.MAY_BE_ONLY_AN_ADDRESS):
        return False
    return model.ADDRESS_EXCUSES_SPEC or not manifest.get("spec")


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


def model_meant_by(api_version: str, kind: str, served: Sequence[type[ServedObject]]) -> KnownModel | None:
    """Return the model whose kind and API group these are, or nearly are."""
    group = group_of(api_version)

    def likeness(model: KnownModel) -> tuple[float, float, bool]:
        # Where the group is left out, only the version tells the two kinds of Trigger apart.
        own_group, _, version = model.API_VERSION.rpartition("/")
        return _likeness(kind, model.KIND), _likeness(group, own_group), api_version == version

    def could_be_meant(model: KnownModel) -> bool:
        # Other projects have a Broker or a Trigger too, in their own domain. None has a CloudEventsSource.
        in_same_domain = group.split(".")[-2:] == group_of(model.API_VERSION).split(".")[-2:]
        if kind == model.KIND and (not group or in_same_domain or model is CloudEventsSource):
            return True
        of_kind, of_group, _ = likeness(model)
        return of_kind > _NEAR_WORD and of_group > _NEAR_GROUP

    models: list[KnownModel] = [*served, EventPolicy]
    for model in models:
        if (group, kind) == (group_of(model.API_VERSION), model.KIND):
            return model
    return max(filter(could_be_meant, models), key=likeness, default=None)


def core_kind_meant_by(api_version: str, kind: str) -> str | None:
    """Return Secret or ConfigMap, if the manifest has no API group and its kind is near one of them."""
    return None if group_of(api_version) else _word_meant_by(kind, ("Secret", "ConfigMap"))


def misspelt_metadata(metadata: object) -> dict[str, str]:
    """Map each misspelt key to the right one. Ignoring `namspace` would move an object to `default`."""
    keys = metadata if isinstance(metadata, dict) else ()
    return {key: meant for key in keys if (meant := _word_meant_by(key, _METADATA_KEYS)) and meant != key}


def _word_meant_by(written: object, known: Iterable[str]) -> str | None:
    """Return the known word that this is, or nearly is."""
    return next((word for word in known if _likeness(str(written), word) > _NEAR_WORD), None)


def _likeness(written: str, known: str) -> float:
    # The comparison takes time that grows with the text, and a much longer text is no near miss.
    return _ratio(written[: 2 * len(known)].lower(), known.lower())


# Thousands of manifests have the same few kinds and keys. Comparing them anew takes a quarter of a reload.
@lru_cache(maxsize=4096)
def _ratio(one: str, other: str) -> float:
    return SequenceMatcher(None, one, other).ratio()
