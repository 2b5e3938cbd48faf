"""What every object has in common: its type, its name and its namespace."""

import contextlib
from typing import Annotated, Any, ClassVar, NamedTuple

import msgspec
from pydantic import AwareDatetime, ConfigDict, Field, model_validator

from gateway.values.fields import Model, Text

LONGEST_NAME = 253
LONGEST_NAMESPACE = 63

_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
_KINDS_SHOWN_WITH_GROUP = {("eventing.triggermesh.io", "Trigger")}


class ForeignModel(Model):
    """Part of a format that is not ours. Keys that do not matter here are ignored."""

    model_config = ConfigDict(extra="ignore")


class ObjectKey(NamedTuple):
    """An object's identity. The version is no part of it: all versions show the same object."""

    group: str
    kind: str
    namespace: str
    name: str

    @property
    def path(self) -> str:
        return f"{self.namespace}/{self.name}"

    @property
    def shown_kind(self) -> str:
        return shown_kind(self.group, self.kind)

    def __str__(self) -> str:
        return f"{self.shown_kind} {self.namespace}/{self.name}"


def shown_kind(group: str, kind: str) -> str:
    """Name a kind for people. One that has the name of another also gets its group, as kubectl writes it."""
    return f"{kind}.{group}" if (group, kind) in _KINDS_SHOWN_WITH_GROUP else kind


def group_of(api_version: str) -> str:
    return api_version.rpartition("/")[0]


class Metadata(ForeignModel):
    name: Text
    namespace: Text = "default"
    creation_timestamp: Annotated[AwareDatetime | None, Field(strict=False)] = None
    owner_references: Any = None
    """Not validated. Only the report of `check` looks at it."""


class ServedMetadata(Metadata):
    """The metadata of a kind that we run. Names become part of a URL, so Kubernetes' rules hold in files."""

    name: Annotated[str, Field(pattern=r"^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$", max_length=LONGEST_NAME)]
    namespace: Annotated[
        str, Field(pattern=r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?$", max_length=LONGEST_NAMESPACE)
    ] = "default"
    uid: str | None = None
    annotations: dict[str, Any] | None = None
    labels: dict[str, Any] | None = None

    def annotation(self, name: str) -> str | None:
        value = (self.annotations or {}).get(name)
        return None if value is None else str(value)


class Object(ForeignModel):
    """A Kubernetes object of any kind."""

    api_version: Text
    kind: Text
    metadata: Metadata

    @property
    def key(self) -> ObjectKey:
        return ObjectKey(group_of(self.api_version), self.kind, self.metadata.namespace, self.metadata.name)


class ObjectWithStatus(Object):
    status: Any = None
    """The object's status, not validated. It may hold an address."""

    @property
    def status_annotations(self) -> dict[str, Any]:
        """What controllers have recorded under `status.annotations`."""
        found = self.status.get("annotations") if isinstance(self.status, dict) else None
        return found if isinstance(found, dict) else {}


class ServedObject(ObjectWithStatus):
    """A valid object of a kind that we run."""

    model_config = ConfigDict(extra="forbid")

    API_VERSION: ClassVar[str]
    OLDER_VERSIONS: ClassVar[tuple[str, ...]] = ()
    KIND: ClassVar[str]
    PLURAL: ClassVar[str]
    MAY_BE_ONLY_AN_ADDRESS: ClassVar[bool] = False
    """Whether a manifest with a status.address and no spec stands for an object that runs elsewhere."""
    ADDRESS_EXCUSES_SPEC: ClassVar[bool] = False
    """Whether one with an invalid spec does too, since its own controller may know more keys."""

    metadata: ServedMetadata

    @classmethod
    def is_kind_of(cls, key: ObjectKey) -> bool:
        return (key.group, key.kind) == (group_of(cls.API_VERSION), cls.KIND)

    @classmethod
    def shown_kind(cls) -> str:
        return shown_kind(group_of(cls.API_VERSION), cls.KIND)

    @model_validator(mode="before")
    @classmethod
    def _drop_blank_spec(cls, manifest: Any) -> Any:
        is_blank = isinstance(manifest, dict) and manifest.get("spec", {}) is None
        return {key: value for key, value in manifest.items() if key != "spec"} if is_blank else manifest


class ObjectWithNullsRestored(ServedObject):
    """A served object that gets back the nulls that `kubectl apply` drops before the API server sees them.

    Without them, a guard that is written with no value would look like no guard at all.
    """

    @model_validator(mode="before")
    @classmethod
    def _restore_nulls(cls, manifest: Any) -> Any:
        """Put back each null that kubectl's record has in `spec`, unless a value has been set there since."""
        with contextlib.suppress(LookupError, TypeError, msgspec.DecodeError, RecursionError):
            applied = msgspec.json.decode(manifest["metadata"]["annotations"][_LAST_APPLIED])
            return manifest | {"spec": _with_nulls(manifest["spec"], applied["spec"])}
        return manifest


def _with_nulls(stored: Any, applied: Any) -> Any:
    if isinstance(stored, dict) and isinstance(applied, dict):
        nulls = {key: None for key, value in applied.items() if value is None}
        return nulls | {key: _with_nulls(value, applied.get(key)) for key, value in stored.items()}
    if isinstance(stored, list) and isinstance(applied, list) and len(stored) == len(applied):
        return list(map(_with_nulls, stored, applied))
    return stored


class Rejected(ObjectWithStatus):
    """An invalid object of a kind that we run. It gets a status, and keeps its route and its backlog."""

    metadata: ServedMetadata
    spec: Any = None
    message: str

    def guess(self, *path: str) -> object:
        """Return whatever stands at this place in the spec, or None."""
        value = self.spec
        for key in path:
            value = value.get(key) if isinstance(value, dict) else None
        return value
