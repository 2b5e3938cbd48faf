"""JWTs from an issuer: `jwts`."""

import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Self

from pydantic import Field, model_validator

from gateway.edge.auth.jwt_rule import JwtRule, WrittenClaim, flattened
from gateway.edge.auth.key_sets import KeySet, KeySource
from gateway.edge.auth.method import (
    AuthServices,
    CredentialMethod,
    NamedEntry,
    Proof,
    RequestChecker,
    SourceIdentity,
)
from gateway.edge.auth.methods.bearer import BearerMethod, bearer_token_of
from gateway.http.server.messages import Request
from gateway.values.fields import Text, parses_with
from gateway.values.tls import is_pem
from gateway.values.urls import key_url

# A JWT is checked again this often, so that a key that its issuer withdraws stops working.
_TRUSTED_SECONDS = 60


class Jwt(NamedEntry):
    issuer: Text
    """The token's iss. Its keys are found by OpenID discovery, unless jwksUri is given."""
    audience: Text
    """Must be in the token's aud."""
    claims: dict[str, WrittenClaim] | None = None
    """Claims that must have these values, or be a list that has them. A mapping holds nested claims."""
    jwks_uri: Annotated[str, parses_with(key_url)] | None = None
    """Where the issuer's keys are."""
    ca_certs: str | None = Field(None, alias="CACerts")
    """PEM certificates of the authorities to trust for fetching the keys."""

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if self.jwks_uri is None:
            try:
                key_url(self.issuer)
            except ValueError:
                raise ValueError("needs an https URL as its issuer, or else a jwksUri") from None
        if "claims" in self.model_fields_set and not self.claims:
            raise ValueError("has an empty claims; fill it in, or remove it")
        return self


class JwtMethod(CredentialMethod[Jwt, JwtRule]):
    yaml_key = "jwts"
    description = "Producers that send a JWT from an issuer."
    entry_type = Jwt
    plan_key = "jwts"
    credential_type = JwtRule
    needs_body = False
    authtype = "service_account"
    challenge = BearerMethod.challenge
    asks_for = BearerMethod.asks_for

    def resolve(self, entry: Jwt, secret: bytes | None, source: SourceIdentity) -> JwtRule:
        keys = KeySource(entry.issuer, entry.jwks_uri, entry.ca_certs or None)
        return JwtRule(entry.name, keys, entry.audience, tuple(flattened(entry.claims or {})))

    def problems(self, credentials: Sequence[JwtRule]) -> Iterator[tuple[str, str]]:
        for rule in credentials:
            if rule.keys.ca_certs and not is_pem(rule.keys.ca_certs):
                yield "InvalidCACerts", f"The CACerts of {rule.name!r} is not PEM certificates in ASCII."

    def notes(self, credentials: Sequence[JwtRule]) -> Iterator[str]:
        if names := [repr(rule.name) for rule in credentials if not rule.claims]:
            listed = ", ".join(names)
            yield f"With no claims, anyone who can get a token for the audience can send as {listed}."

    def key_sources(self, credentials: Sequence[JwtRule]) -> list[KeySource]:
        return [rule.keys for rule in credentials]

    def checker(
        self, credentials: Sequence[JwtRule], source: SourceIdentity, services: AuthServices
    ) -> RequestChecker:
        return _JwtChecker({rule: services.key_sets[rule.keys] for rule in credentials})


class _JwtChecker(RequestChecker):
    """Checks JWTs. They cannot be guessed, so failures do not count against the guess limit."""

    def __init__(self, rules: Mapping[JwtRule, KeySet]) -> None:
        self._rules = rules

    def offered(self, request: Request) -> str | None:
        return bearer_token_of(request)

    def is_surely_for_this_method(self, offered: str) -> bool:
        return offered.startswith("ey") and offered.count(".") == 2

    async def check(self, offered: str, request: Request, body: bytes) -> Proof:
        # Imported on first use, so that a gateway without JWTs does not carry the cryptography package.
        from gateway.edge.auth import jwt_verification

        rule, seconds_left = jwt_verification.verify(offered, self._rules, time.time())
        return Proof(rule, min(seconds_left, _TRUSTED_SECONDS))
