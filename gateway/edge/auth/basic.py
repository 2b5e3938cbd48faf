"""HTTP Basic authentication for every source of an instance. Its tables hold only keyed digests."""

import binascii
import hashlib
import math
import secrets
import time
from collections.abc import Callable
from functools import partial

from gateway.edge.auth.guesses import Guesses
from gateway.edge.auth.hashing import HashPool
from gateway.edge.auth.recent import Recent
from gateway.edge.auth.users import NOBODY, User, Users
from gateway.errors import Reason, Refusal
from gateway.plan.model import Login


class BasicAuthenticator:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self.hash_pool = HashPool()
        self._clock = clock
        self._keyed_hash = hashlib.blake2s(key=secrets.token_bytes(32), digest_size=16)
        self._logged_in: Recent[bytes, Login] = Recent(50_000)
        # Apart, so that made-up names cannot push out the count of a real one.
        self._guesses_at_users = Guesses()
        self._guesses_at_nobody = Guesses()

    def recognises(self, users: Users, authorization: str, client: str) -> bool:
        """Whether this credential has logged in from this client, and is still in the Plan."""
        return self._logged_in.get(self._digest(f"{users.source} {client} {authorization}")) in users.logins

    async def log_in(self, users: Users, authorization: str, client: str) -> None:
        name, password = parse_basic(authorization)
        user = users.find(name)
        guesses = self._guesses_at_nobody if user is NOBODY else self._guesses_at_users
        guesser = self._digest(f"{users.source} {client} {name.hex()}")
        guess = self._digest(f"{users.source} {name.hex()} {password.hex()}")

        if wait := guesses.count(guesser, guess, self._clock()):
            detail = "Too many wrong passwords came from this address. Check the password, and wait."
            raise Refusal(Reason.LOGIN_THROTTLED, detail, retry_after=math.ceil(wait), cause=_naming(user))
        verifier = users.check_keyed(user, password)
        if verifier is None and users.has_hashes:
            check = partial(users.check_hashes, user, password)
            verifier = await self.hash_pool.check(guess + users.fingerprint, check, users.source, client)
        if verifier is None:
            raise _failure(user, name + password)
        guesses.forgive(guesser, guess)
        self._logged_in.put(
            self._digest(f"{users.source} {client} {authorization}"), Login(user.name, verifier)
        )

    def _digest(self, text: str) -> bytes:
        digest = self._keyed_hash.copy()
        digest.update(text.encode(errors="surrogateescape"))
        return digest.digest()


def parse_basic(authorization: str) -> tuple[bytes, bytes]:
    scheme, _, token = authorization.partition(" ")
    if scheme.lower() != "basic":
        detail = "This source needs HTTP Basic credentials, such as from curl -u user:password."
        raise Refusal(Reason.MISSING_CREDENTIALS, detail)
    try:
        name, colon, password = binascii.a2b_base64(token.strip(), strict_mode=True).partition(b":")
    except ValueError:
        colon = b""
    if not colon:
        raise Refusal(Reason.WRONG_CREDENTIALS, "Basic credentials must be user:password in padded base64.")
    return name, password


def _failure(user: User, offered: bytes) -> Refusal:
    if user.unavailable:
        detail = (
            "This user's password cannot be checked until the operator mends its Secret. Send again later."
        )
        return Refusal(Reason.CREDENTIAL_UNAVAILABLE, detail, cause=_naming(user))
    detail = "The user name or the password is wrong."
    if offered.endswith(b"\n"):
        detail += " It ends with a line break; encode it with printf rather than echo."
    elif not offered.isascii():
        detail += " Text that is not ASCII must be sent as UTF-8."
    return Refusal(Reason.WRONG_CREDENTIALS, detail, cause=_naming(user))


def _naming(user: User) -> str:
    # An unknown name is not logged: it may be a password in the wrong field.
    return "unknown user" if user is NOBODY else f"user {user.name}"
