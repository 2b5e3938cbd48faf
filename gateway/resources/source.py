"""TriggerMesh's CloudEventsSource."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from gateway.errors import Refusal
from gateway.events.attributes import STANDARD, check_attribute
from gateway.resources.destination import Destination
from gateway.resources.model import Model, ServedObject, Text

# TriggerMesh's CRD names these three under `extensions`.
_OVERRIDABLE = {"type", "source", "subject"}
_BLANK_CREDENTIALS = "is empty; list users under basicAuths, or remove it to let anyone send"
MAX_PATH_LENGTH = 1024
_MAX_RATE = 1_000_000_000


class SecretKey(Model):
    name: Text
    """Name of a Secret in the source's namespace."""
    key: Text
    """Key in that Secret."""


class SecretValue(Model):
    value_from_secret: SecretKey
    """Where the value is kept."""


class BasicAuth(Model):
    username: Text
    """The user's name. It may appear twice, to rotate a password."""
    password: SecretValue
    """The password, or a bcrypt, argon2, SHA-crypt or apr1 hash of it."""

    @field_validator("username")
    @classmethod
    def _can_be_sent(cls, username: str) -> str:
        if ":" in username or not username.isprintable():
            raise ValueError("cannot hold a colon or a control character, which Basic auth cannot carry")
        return username


class Credentials(Model):
    basic_auths: Annotated[list[BasicAuth], Field(min_length=1)]
    """The users that may send events with HTTP Basic authentication."""


class RateLimiter(Model):
    requests_per_second: Annotated[int, Field(ge=0, le=_MAX_RATE)]
    """Events a second that each instance admits. 0 means no limit."""
    burst: Annotated[int, Field(ge=1, le=_MAX_RATE)] | None = None
    """Events admitted at once after a pause. The default is one second's worth."""
    retry_after: Literal["seconds", "unixNanos"] = "seconds"
    """Form of Retry-After. unixNanos serves producers that were written for TriggerMesh's."""


class CloudEventOverrides(Model):
    extensions: dict[str, str]
    """Attributes to set on every event: extensions, or type, source and subject."""

    @field_validator("extensions")
    @classmethod
    def _keep_events_valid(cls, extensions: dict[str, str]) -> dict[str, str]:
        lowered = {name.lower(): value for name, value in extensions.items()}
        if len(lowered) < len(extensions):
            raise ValueError("has two names that differ only in case")
        for name, value in lowered.items():
            try:
                check_attribute(name, value)
            except Refusal as refusal:
                raise ValueError(f"cannot be applied. {refusal.detail.removesuffix('.')}") from None
            if name in STANDARD - _OVERRIDABLE:
                raise ValueError(f"cannot set {name!r}; only extensions, type, source and subject")
            if value != value.strip() or (name in _OVERRIDABLE and not value):
                raise ValueError(f"needs a value for {name!r}, with no spaces around it")
        return lowered


class AdapterOverrides(Model):
    public: bool | None = None
    """With false, the source is served on the internal port only."""
    annotations: Any = None
    """Not applied."""
    labels: Any = None
    """Not applied."""
    env: Any = None
    """Not applied."""
    resources: Any = None
    """Not applied."""
    tolerations: Any = None
    """Not applied."""
    node_selector: Any = None
    """Not applied."""
    affinity: Any = None
    """Not applied."""

    @property
    def not_applied(self) -> list[str]:
        return sorted(self.model_dump(by_alias=True, exclude_none=True, exclude={"public"}))


class SourceSpec(Model):
    sink: Destination
    """Where events are forwarded."""
    credentials: Credentials | None = None
    """Who may send events. Without this block, anyone may."""
    path: Annotated[str, Field(max_length=MAX_PATH_LENGTH)] | None = None
    """/p matches exactly that path, and /p/ its subtree. The default is any path."""
    rate_limiter: RateLimiter | None = None
    """A token bucket for each instance."""
    ce_overrides: CloudEventOverrides | None = None
    """Changes to every event's attributes."""
    adapter_overrides: AdapterOverrides | None = None
    """TriggerMesh's pod settings. Shared pods serve all sources here, so only `public` is applied."""

    @field_validator("credentials", mode="before")
    @classmethod
    def _is_not_blank(cls, credentials: object) -> object:
        if credentials is None:
            raise ValueError(_BLANK_CREDENTIALS)
        return credentials

    @field_validator("path")
    @classmethod
    def _can_match(cls, path: str | None) -> str | None:
        if path and ("?" in path or "#" in path or not path.isprintable() or path != path.strip()):
            raise ValueError(
                "must be a path alone, with no query, fragment, control character or outer space"
            )
        return path

    @property
    def public(self) -> bool:
        return self.adapter_overrides is None or self.adapter_overrides.public is not False


class CloudEventsSource(ServedObject):
    API_VERSION = "sources.triggermesh.io/v1alpha1"
    KIND = "CloudEventsSource"
    PLURAL = "cloudeventssources"

    spec: SourceSpec
    """An HTTP endpoint that accepts CloudEvents and forwards them to a sink."""

    @model_validator(mode="after")
    def _had_no_blank_credentials(self) -> Self:
        # `kubectl apply` drops a null before the API server sees it, but its record of the file keeps it.
        applied = self.metadata.annotation("kubectl.kubernetes.io/last-applied-configuration") or ""
        if self.spec.credentials is None and '"credentials":null' in applied:
            raise ValueError(f"spec.credentials {_BLANK_CREDENTIALS}")
        return self

    def destinations(self) -> list[Destination]:
        return [self.spec.sink]

    def secret_names(self) -> list[str]:
        auths = self.spec.credentials.basic_auths if self.spec.credentials else []
        return [auth.password.value_from_secret.name for auth in auths]
