"""TriggerMesh's CloudEventsTarget: a URL with the credentials that it asks for."""

from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from gateway.control.resources.kinds.source import AdapterOverrides
from gateway.control.resources.model import ObjectWithNullsRestored
from gateway.edge.auth.methods.basic import Username
from gateway.values.fields import (
    CredentialHeader,
    Model,
    SecretKey,
    SecretValue,
    Text,
    not_blank,
    parses_with,
)
from gateway.values.urls import check_path, http_url

_SET_BY_OTHER_KEYS = ("client_id", "client_secret", "grant_type", "scope")
_SIGNATURE_HEADERS = ("webhook-id", "webhook-signature", "webhook-timestamp")


def _check_token_url(text: str) -> None:
    if "@" in http_url(text).netloc:
        raise ValueError("cannot hold a user or a password; use clientID and clientSecret")


def _check_parameters(parameters: dict[str, str]) -> dict[str, str]:
    if taken := parameters.keys() & _SET_BY_OTHER_KEYS:
        raise ValueError(f"cannot set {min(taken)}, which the gateway sets from the other keys")
    return parameters


class TargetBasicAuth(Model):
    username: Username
    """The user's name."""
    password: SecretValue
    """The password, in clear."""


class TargetToken(Model):
    token: SecretValue
    """The token."""
    header: Annotated[CredentialHeader | None, not_blank()] = None
    """A header that takes the token as it is. The default is Authorization, with Bearer before the token."""


class TargetOAuth2(Model):
    token_url: Annotated[str, parses_with(_check_token_url)] = Field(alias="tokenURL")
    """The issuer's token endpoint."""
    client_id: Text = Field(alias="clientID")
    """The client's id."""
    client_secret: SecretValue
    """The client's secret."""
    scopes: list[Text] | None = None
    """The scopes to ask for."""
    parameters: Annotated[dict[str, str], AfterValidator(_check_parameters)] | None = None
    """More fields for the token request, such as audience."""
    ca_certs: str | None = Field(None, alias="CACerts")
    """PEM authorities to trust for the token URL. The default is the target's, and "" is the system's."""


class TargetSignature(Model):
    secret: SecretValue
    """The Standard Webhooks secret: base64, usually after whsec_."""


class TargetCredentials(Model):
    basic_auth: Annotated[TargetBasicAuth | None, not_blank()] = None
    """HTTP Basic authentication."""
    bearer_token: Annotated[TargetToken | None, not_blank()] = None
    """A fixed token."""
    oauth2: Annotated[TargetOAuth2 | None, not_blank()] = Field(None, alias="oauth2")
    """Access tokens from an issuer, for OAuth2 client credentials."""
    signature: Annotated[TargetSignature | None, not_blank()] = None
    """Signs each request as Standard Webhooks says, and so sends it in structured mode."""

    @model_validator(mode="after")
    def _is_unambiguous(self) -> Self:
        logins = sum(each is not None for each in (self.basic_auth, self.bearer_token, self.oauth2))
        if logins > 1 or not (logins or self.signature):
            raise ValueError("needs one of basicAuth, bearerToken and oauth2, or a signature, or both")
        if self.signature and self.bearer_token and self.bearer_token.header in _SIGNATURE_HEADERS:
            raise ValueError("has its bearerToken in a header that the signature needs")
        return self


class TargetSpec(Model):
    endpoint: Annotated[str, parses_with(http_url)]
    """The http or https URL that events are sent to."""
    path: Annotated[str, parses_with(check_path)] | None = None
    """A path to add to the endpoint's."""
    credentials: Annotated[TargetCredentials | None, not_blank("fill it in, or remove it to send none")] = (
        None
    )
    """What each request carries."""
    ca_certs: str | None = Field(None, alias="CACerts")
    """PEM certificates of the authorities to trust, in place of the system's."""
    adapter_overrides: AdapterOverrides | None = None
    """TriggerMesh's pod settings. A target has no pod here, so none is applied."""

    @model_validator(mode="after")
    def _has_its_credentials_in_one_place(self) -> Self:
        if self.credentials and "@" in http_url(self.endpoint).netloc:
            raise ValueError("has both credentials and a user in its endpoint; remove one")
        return self

    @property
    def secret_keys(self) -> list[SecretKey]:
        """Where its credentials are kept."""
        written = self.credentials or TargetCredentials.model_construct()
        values = (
            written.basic_auth and written.basic_auth.password,
            written.bearer_token and written.bearer_token.token,
            written.oauth2 and written.oauth2.client_secret,
            written.signature and written.signature.secret,
        )
        return [value.value_from_secret for value in values if value]

    @property
    def url(self) -> str:
        """The endpoint with the path added."""
        if not self.path:
            return self.endpoint
        url = http_url(self.endpoint)
        path = self.path.removeprefix("/").replace(" ", "%20")
        return url._replace(path=f"{url.path.removesuffix('/')}/{path}").geturl()


class CloudEventsTarget(ObjectWithNullsRestored):
    API_VERSION = "targets.triggermesh.io/v1alpha1"
    KIND = "CloudEventsTarget"
    PLURAL = "cloudeventstargets"
    MAY_BE_ONLY_AN_ADDRESS = True

    spec: TargetSpec
    """A URL with its credentials. A ref to it, from any sink, sends there with them."""
