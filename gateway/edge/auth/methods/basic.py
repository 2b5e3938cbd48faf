"""HTTP Basic authentication: `basicAuths`."""

from collections.abc import Sequence
from typing import Annotated

from gateway.edge.auth import passwords
from gateway.edge.auth.logins import LoginChecks
from gateway.edge.auth.method import (
    AuthServices,
    CredentialEntry,
    CredentialMethod,
    Proof,
    RequestChecker,
    SourceIdentity,
)
from gateway.edge.auth.users import Login, Users
from gateway.http.server.messages import Request
from gateway.values.fields import SecretKey, SecretValue, Text, parses_with


def _check_username(text: str) -> None:
    if ":" in text or not text.isprintable():
        raise ValueError("cannot hold a colon or a control character, which Basic auth cannot carry")


Username = Annotated[Text, parses_with(_check_username)]


class BasicAuth(CredentialEntry):
    username: Username
    """The user's name, and so the producer's. It may appear twice, to rotate a password."""
    password: SecretValue
    """The password, or a bcrypt, argon2, SHA-crypt or apr1 hash of it."""

    @property
    def producer(self) -> str:
        return self.username

    @property
    def secret_key(self) -> SecretKey:
        return self.password.value_from_secret


class BasicMethod(CredentialMethod[BasicAuth, Login]):
    yaml_key = "basicAuths"
    description = "Producers that use HTTP Basic authentication."
    entry_type = BasicAuth
    plan_key = "logins"
    credential_type = Login
    needs_body = False
    authtype = "user"
    challenge = 'Basic realm="restricted", charset="UTF-8"'
    asks_for = "HTTP Basic credentials, such as from curl -u user:password"

    def resolve(self, entry: BasicAuth, secret: bytes | None, source: SourceIdentity) -> Login:
        if secret is None:
            return Login(entry.username)
        owner = f"{source.name}/{entry.username}"
        return Login(entry.username, passwords.verifier_for(secret, source.password_key, owner))

    def checker(
        self, credentials: Sequence[Login], source: SourceIdentity, services: AuthServices
    ) -> RequestChecker:
        return _PasswordChecker(Users(source.name, credentials, source.password_key), services.logins)


class _PasswordChecker(RequestChecker):
    def __init__(self, users: Users, logins: LoginChecks) -> None:
        self._users = users
        self._logins = logins

    def offered(self, request: Request) -> str | None:
        scheme, _, encoded = request.headers.get("authorization", "").partition(" ")
        return encoded if scheme.lower() == "basic" else None

    async def check(self, offered: str, request: Request, body: bytes) -> Proof:
        return Proof(await self._logins.check_password(self._users, offered.strip(), request.client))
