"""Finds what a manifest was meant to be, even with a typo in its `kind`, `apiVersion` or `metadata`.

Skipping such a manifest as someone else's would free a source's route, drop a broker, or lift a policy.
"""

from collections.abc import Iterable, Sequence
from difflib import SequenceMatcher
from functools import lru_cache

from gateway.control.resources.kinds.event_policy import EventPolicy
from gateway.control.resources.kinds.source import CloudEventsSource
from gateway.control.resources.model import ServedObject, group_of

KnownModel = type[ServedObject] | type[EventPolicy]

# "Brokr" is near "Broker", and "KafkaChannel" is not near "Channel".
_NEAR_WORD = 0.82
# "eventing.knatve.dev" is near "eventing.knative.dev", and "eventing.keda.sh" is not.
_NEAR_GROUP = 0.85
_METADATA_KEYS = ("name", "namespace", "annotations", "labels")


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
