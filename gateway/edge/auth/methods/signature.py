"""An HMAC of the request's body: `signatures`. `gateway.webhooks.signing` has the schemes."""

import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Annotated, Self

from msgspec import Struct
from pydantic import Field, model_validator

from gateway.edge.auth.logins import unavailable
from gateway.edge.auth.method import (
    AuthServices,
    CredentialMethod,
    NamedEntry,
    Proof,
    RequestChecker,
    SourceIdentity,
)
from gateway.errors import Reason, Refusal
from gateway.http.server.messages import Request
from gateway.plan.model import Credential
from gateway.values import quantities
from gateway.values.fields import (
    CredentialHeader,
    Model,
    PositiveDuration,
    SecretKey,
    SecretValue,
    not_blank,
    parses_with,
)
from gateway.webhooks.providers.standard_webhooks import STANDARD_WEBHOOKS
from gateway.webhooks.signing import SHORTEST_GOOD_KEY, Algorithm, Encoding, Scheme, SignedFields


def _check_prefix(text: str) -> None:
    if not (text.isascii() and text.isprintable()) or text.startswith(" "):
        raise ValueError("must be ASCII text that a header can start with, such as sha256=")


class BodyHmac(Model):
    header: CredentialHeader
    """The header that holds the signature."""
    algorithm: Algorithm = "sha256"
    encoding: Encoding = "hex"
    prefix: Annotated[str, Field(max_length=64), parses_with(_check_prefix)] = ""
    """The text before the signature, such as sha256=."""


class Signature(NamedEntry):
    secret: SecretValue
    """The secret, as the sender has it. For Standard Webhooks that is base64, usually after whsec_."""
    tolerance: PositiveDuration = "PT5M"
    """How far a signed timestamp may be from the time now."""
    hmac: Annotated[BodyHmac | None, not_blank()] = None
    """A signature of the body alone, in place of Standard Webhooks."""

    @model_validator(mode="after")
    def _has_no_idle_tolerance(self) -> Self:
        if self.hmac and self.sets_tolerance:
            raise ValueError("has a tolerance, but an hmac signs no timestamp; remove the tolerance")
        return self

    @property
    def sets_tolerance(self) -> bool:
        return "tolerance" in self.model_fields_set

    @property
    def secret_key(self) -> SecretKey:
        return self.secret.value_from_secret

    @property
    def own_header(self) -> str | None:
        return self.hmac.header if self.hmac else None


class Signer(Credential, frozen=True):
    key: bytes | None
    """None while its Secret cannot be used."""
    tolerance: float
    schemes: tuple[Scheme, ...] = STANDARD_WEBHOOKS.schemes
    """A request may use any of them. They all read the secret in one way."""

    @property
    def is_usable(self) -> bool:
        return self.key is not None


class SignatureMethod(CredentialMethod[Signature, Signer]):
    yaml_key = "signatures"
    description = "Producers that sign each request: as Standard Webhooks, their provider or `hmac` says."
    entry_type = Signature
    plan_key = "signers"
    credential_type = Signer
    needs_body = True
    authtype = "api_key"
    challenge = 'Signature realm="restricted"'
    asks_for = "a signature"

    def resolve(self, entry: Signature, secret: bytes | None, source: SourceIdentity) -> Signer:
        schemes = (source.provider or STANDARD_WEBHOOKS).schemes
        if entry.hmac:
            schemes = (Scheme(**entry.hmac.model_dump()),)
        key = None if secret is None else schemes[0].key_from(secret)
        return Signer(entry.name, key, quantities.seconds(entry.tolerance), schemes)

    def requirements(self, credentials: Sequence[Signer]) -> list[str]:
        return [f"a signature in {signer.schemes[0].header}" for signer in credentials]

    def own_headers(self, credentials: Sequence[Signer]) -> list[str]:
        return _signature_headers(credentials)

    def notes(self, credentials: Sequence[Signer]) -> Iterable[str]:
        return dict.fromkeys(note for signer in credentials for note in _notes_on(signer))

    def checker(
        self, credentials: Sequence[Signer], source: SourceIdentity, services: AuthServices
    ) -> RequestChecker:
        return _SignatureChecker(credentials, has_provider=source.provider is not None)


def _notes_on(signer: Signer) -> Iterator[str]:
    key, subject = signer.key, f"The signing secret of {signer.name!r}"
    if key and len(key) < SHORTEST_GOOD_KEY:
        yield f"{subject} is under {SHORTEST_GOOD_KEY} bytes, so it could be guessed. Use a long random one."
    if key and not signer.schemes[0].has_base64_secret and key != key.strip(b" \t\"'"):
        yield f"{subject} starts or ends with a space or a quote. That counts, so the sender's must too."


class _SignatureChecker(RequestChecker):
    def __init__(self, signers: Sequence[Signer], has_provider: bool) -> None:
        self._signers = signers
        self._has_provider = has_provider
        self._has_timestamps = any(scheme.timestamp_header for each in signers for scheme in each.schemes)
        self._headers = _signature_headers(signers)

    def offered(self, request: Request) -> str | None:
        for name in self._headers:
            if name in request.headers:
                return request.headers[name]
        return None

    def is_surely_for_this_method(self, offered: str) -> bool:
        # GitLab sends a hook's token beside its signature, even if the source lists only the signature.
        return self._has_provider

    def check_before_body(self, request: Request) -> None:
        if self._has_timestamps:
            _candidates(self._signers, request.headers, time.time())

    async def check(self, offered: str, request: Request, body: bytes) -> Proof:
        found = verify(self._signers, request.headers, body, time.time())
        if found.signed.timestamp:
            request.signed = found.signed
        return Proof(found.signer)


class _Candidate(Struct, frozen=True, gc=False):
    """One way in which a request may have been signed."""

    signer: Signer
    scheme: Scheme
    signed: SignedFields


def verify(signers: Sequence[Signer], headers: Mapping[str, str], body: bytes, now: float) -> _Candidate:
    """Return the signer whose key made one of the request's signatures, and how. Raises Refusal."""
    candidates = _candidates(signers, headers, now)
    for each in candidates:
        if each.signer.key and each.scheme.verifies(each.signer.key, each.signed, headers, body):
            return each
    if not all(each.signer.key for each in candidates):
        raise unavailable(None)
    scheme = candidates[0].scheme
    raise _wrong(f"No signature in {scheme.header} matches. Check the secret. It must be {scheme.recipe}.")


def _candidates(signers: Sequence[Signer], headers: Mapping[str, str], now: float) -> list[_Candidate]:
    """Return each signer whose header the request has, with a timely timestamp. Raises Refusal if none."""
    candidates = []
    fault = "The request has no signature."
    for signer in signers:
        for scheme in signer.schemes:
            if scheme.header in headers:
                try:
                    candidates.append(
                        _Candidate(signer, scheme, _timely_fields(signer, scheme, headers, now))
                    )
                except ValueError as error:
                    fault = str(error)
    if not candidates:
        raise _wrong(fault)
    return candidates


def _timely_fields(signer: Signer, scheme: Scheme, headers: Mapping[str, str], now: float) -> SignedFields:
    """Return what the request signed besides its body. Raises ValueError, with a message for the producer."""
    signed = scheme.signed_fields_in(headers)
    if signed.timestamp and (offset := abs(now - int(signed.timestamp))) > signer.tolerance:
        raise ValueError(
            f"The time in {scheme.timestamp_header} is {offset:.0f} s from the time here. "
            "Sign anew, and check the clock."
        )
    return signed


def _signature_headers(signers: Sequence[Signer]) -> list[str]:
    return list(dict.fromkeys(scheme.header for signer in signers for scheme in signer.schemes))


def _wrong(detail: str) -> Refusal:
    return Refusal(Reason.WRONG_CREDENTIALS, detail)
