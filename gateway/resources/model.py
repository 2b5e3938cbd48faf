"""What every resource has in common."""

from typing import TYPE_CHECKING, Annotated, Any, ClassVar, NamedTuple

from pydantic import AwareDatetime, BaseModel, BeforeValidator, ConfigDict, Field, model_validator
from pydantic.alias_generators import to_camel

if TYPE_CHECKING:
    from gateway.resources.destination import Destination

Text = Annotated[str, Field(min_length=1)]


def not_blank(fix: str) -> BeforeValidator:
    """For a guard that may be left out. Written with no value, it must not be silently off."""

    def check(value: object) -> object:
        if value is None:
            raise ValueError(f"is empty; {fix}")
        return value

    return BeforeValidator(check)


class Model(BaseModel):
    """Refuses unknown keys and loose types: a misspelt `credentials` must never leave a source open."""

    model_config = ConfigDict(
        alias_generator=to_camel, extra="forbid", frozen=True, strict=True, use_attribute_docstrings=True
    )


class ForeignModel(Model):
    """Part of a format that is not ours, of which only some keys matter here."""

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

    def __str__(self) -> str:
        return f"{self.kind} {self.namespace}/{self.name}"


def group_of(api_version: str) -> str:
    return api_version.rpartition("/")[0]


class Metadata(ForeignModel):
    name: Text
    namespace: Text = "default"
    creation_timestamp: Annotated[AwareDatetime | None, Field(strict=False)] = None


class AnnotatedMetadata(Metadata):
    annotations: dict[str, Any] | None = None

    def annotation(self, name: str) -> str | None:
        value = (self.annotations or {}).get(name)
        return None if value is None else str(value)


class Object(ForeignModel):
    api_version: Text
    kind: Text
    metadata: Metadata

    @property
    def key(self) -> ObjectKey:
        return ObjectKey(group_of(self.api_version), self.kind, self.metadata.namespace, self.metadata.name)


class ServedMetadata(AnnotatedMetadata):
    """Names become part of a URL, so they follow Kubernetes' rules in files too."""

    name: Annotated[str, Field(pattern=r"^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$", max_length=253)]
    namespace: Annotated[str, Field(pattern=r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?$", max_length=63)] = "default"


class Identity(Object):
    """What can be read of any object of our kinds, however invalid its spec."""

    metadata: AnnotatedMetadata


class ServedObject(Identity):
    """A kind that this program runs."""

    model_config = ConfigDict(extra="forbid")

    API_VERSION: ClassVar[str]
    OLDER_VERSIONS: ClassVar[tuple[str, ...]] = ()
    KIND: ClassVar[str]
    PLURAL: ClassVar[str]

    metadata: ServedMetadata
    status: Any = None

    @model_validator(mode="before")
    @classmethod
    def _blank_spec_is_none(cls, manifest: Any) -> Any:
        is_blank = isinstance(manifest, dict) and manifest.get("spec", {}) is None
        return {key: value for key, value in manifest.items() if key != "spec"} if is_blank else manifest

    def destinations(self) -> list["Destination"]:
        """Where it sends events."""
        return []

    def secret_names(self) -> list[str]:
        """The Secrets that it needs from its own namespace."""
        return []
