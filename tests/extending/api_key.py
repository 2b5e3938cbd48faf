"""An example credential method: `apiKeys`, a fixed key in the header X-Api-Key."""

from collections.abc import Sequence

from gateway.edge.auth import passwords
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
from gateway.values.fields import SecretKey, SecretValue


class ApiKeyEntry(NamedEntry):
    key: SecretValue
    """The key."""

    @property
    def secret_key(self) -> SecretKey:
        return self.key.value_from_secret


class ApiKey(Credential, frozen=True):
    digest: str | None

    @property
    def is_usable(self) -> bool:
        return self.digest is not None


class ApiKeyMethod(CredentialMethod[ApiKeyEntry, ApiKey]):
    yaml_key = "apiKeys"
    description = "Producers that send a key in X-Api-Key."
    entry_type = ApiKeyEntry
    plan_key = "api_keys"
    credential_type = ApiKey
    needs_body = False
    authtype = "api_key"
    challenge = 'ApiKey realm="restricted"'
    asks_for = "a key in X-Api-Key"

    def resolve(self, entry: ApiKeyEntry, secret: bytes | None, source: SourceIdentity) -> ApiKey:
        if secret is None:
            return ApiKey(entry.name, None)
        return ApiKey(entry.name, passwords.token_verifier_for(secret, source.password_key, source.name))

    def checker(
        self, credentials: Sequence[ApiKey], source: SourceIdentity, services: AuthServices
    ) -> RequestChecker:
        return _KeyChecker(credentials, source, services)


class _KeyChecker(RequestChecker):
    def __init__(self, keys: Sequence[ApiKey], source: SourceIdentity, services: AuthServices) -> None:
        self._keys = {key.digest: key for key in keys if key.digest}
        self._source = source
        self._logins = services.logins

    def offered(self, request: Request) -> str | None:
        return request.headers.get("x-api-key")

    async def check(self, offered: str, request: Request, body: bytes) -> Proof:
        name, password_key = self._source.name, self._source.password_key
        digest = passwords.token_verifier(offered.encode(errors="surrogateescape"), password_key, name)
        # This counts the guess against the client's limit.
        if key := self._logins.check_token(self._keys, digest, name, request.client):
            return Proof(key)
        raise Refusal(Reason.WRONG_CREDENTIALS, "The key is wrong.")
