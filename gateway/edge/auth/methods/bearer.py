"""Fixed tokens: `bearerTokens`."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Annotated
from urllib.parse import unquote

from gateway.edge.auth import passwords
from gateway.edge.auth.logins import LoginChecks, unavailable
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
from gateway.values.fields import CredentialHeader, SecretKey, SecretValue, not_blank


class BearerToken(NamedEntry):
    token: SecretValue
    """The token, which is sent as a Bearer token or as access_token in the query."""
    header: Annotated[CredentialHeader | None, not_blank()] = None
    """A header that carries the token in place of those two, such as X-Api-Key."""

    @property
    def own_header(self) -> str | None:
        return self.header

    @property
    def secret_key(self) -> SecretKey:
        return self.token.value_from_secret


class Token(Credential, frozen=True):
    verifier: str | None = None
    """An HMAC of the token. None while its Secret cannot be used."""
    header: str | None = None
    """None for a Bearer token."""

    @property
    def is_usable(self) -> bool:
        return self.verifier is not None


class BearerMethod(CredentialMethod[BearerToken, Token]):
    yaml_key = "bearerTokens"
    description = "Producers that send a fixed token."
    entry_type = BearerToken
    plan_key = "tokens"
    credential_type = Token
    needs_body = False
    authtype = "api_key"
    challenge = 'Bearer realm="restricted"'
    asks_for = "a Bearer token"

    def resolve(self, entry: BearerToken, secret: bytes | None, source: SourceIdentity) -> Token:
        header = entry.header or (source.provider.token_header if source.provider else None)
        if secret is None:
            return Token(entry.name, None, header)
        return Token(
            entry.name, passwords.token_verifier_for(secret, source.password_key, source.name), header
        )

    def requirements(self, credentials: Sequence[Token]) -> list[str]:
        return [f"a token in {token.header}" if token.header else self.asks_for for token in credentials]

    def own_headers(self, credentials: Sequence[Token]) -> list[str]:
        return [token.header for token in credentials if token.header]

    def problems(self, credentials: Sequence[Token]) -> Iterator[tuple[str, str]]:
        if _shared_verifiers(credentials):
            yield "SharedToken", "Two producers have one token, so it admits neither."

    def checker(
        self, credentials: Sequence[Token], source: SourceIdentity, services: AuthServices
    ) -> RequestChecker:
        return _TokenChecker(credentials, source, services.logins)


def bearer_token_of(request: Request) -> str | None:
    """Return the token in the Authorization header, or else the one in the query."""
    if authorization := request.headers.get("authorization"):
        scheme, _, token = authorization.partition(" ")
        return token.strip() if scheme.lower() == "bearer" else None
    for pair in request.target.partition("?")[2].split("&"):
        if pair.startswith("access_token="):
            request.response_headers = "Cache-Control: private\r\n"
            # A + is not read as a space. No token has a space, and many are base64 that was not escaped.
            return unquote(pair.removeprefix("access_token=")).strip()
    return None


class _TokenChecker(RequestChecker):
    """Checks tokens. The text that a request offers is the token's header, a colon and the token.

    So a token counts only in its own header, in the login cache too. A Bearer token's header is empty.
    """

    def __init__(self, tokens: Sequence[Token], source: SourceIdentity, logins: LoginChecks) -> None:
        shared = _shared_verifiers(tokens)
        usable = [token for token in tokens if token.verifier and token.verifier not in shared]
        self._tokens = {f"{token.header or ''}:{token.verifier}": token for token in usable}
        self._all_are_usable = len(usable) == len(tokens)
        self._headers = list(dict.fromkeys(token.header for token in tokens if token.header))
        self._takes_bearer = any(token.header is None for token in tokens)
        self._source = source
        self._logins = logins

    def offered(self, request: Request) -> str | None:
        headers = request.headers
        # No token has a space, so a word before it, such as Bearer or Token, is no part of it.
        offers = [f"{name}:{headers[name].rpartition(' ')[2]}" for name in self._headers if name in headers]
        if self._takes_bearer and (token := bearer_token_of(request)) is not None:
            offers.append(f":{token}")
        if len(offers) > 1:
            # One of them may be meant for a proxy in front.
            return next(filter(self.is_surely_for_this_method, offers), offers[0])
        return offers[0] if offers else None

    def is_surely_for_this_method(self, offered: str) -> bool:
        return self._digest(offered) in self._tokens

    async def check(self, offered: str, request: Request, body: bytes) -> Proof:
        if token := self._logins.check_token(
            self._tokens, self._digest(offered), self._source.name, request.client
        ):
            return Proof(token)
        if not self._all_are_usable:
            raise unavailable(None)
        raise Refusal(Reason.WRONG_CREDENTIALS, "The token is wrong.")

    def _digest(self, offered: str) -> str:
        header, _, token = offered.partition(":")
        raw = token.encode(errors="surrogateescape")
        return f"{header}:{passwords.token_verifier(raw, self._source.password_key, self._source.name)}"


def _shared_verifiers(tokens: Sequence[Token]) -> set[str]:
    """Return the verifiers of the tokens that several producers have."""
    holders = defaultdict(set)
    for token in tokens:
        if token.verifier:
            holders[token.verifier].add(token.name)
    return {verifier for verifier, names in holders.items() if len(names) > 1}
