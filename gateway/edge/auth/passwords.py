"""Makes and checks what a Plan holds in place of a password: its verifier, an HMAC or a slow hash."""

import hmac
import re
from collections.abc import Hashable
from contextlib import suppress
from functools import cache
from typing import Any

_HMAC = "hmac:"
# Each of these limits is about a second of CPU, which anyone can make the gateway spend by guessing.
_MAX_ROUNDS = {"bcrypt": 14, "argon2": 10, "sha256_crypt": 1_000_000, "sha512_crypt": 1_000_000}
_MAX_ARGON2_KIB = 100 * 1024
_MAX_ARGON2_LANES = 16
# The work of SHA-crypt and apr1 grows with the length, which a guesser chooses.
_MAX_CRYPT_PASSWORD_BYTES = 256
_SCHEME_ID = r"(?:[1-7]|2[abxy]|g?y|apr1|argon2\w*|md5|sha1|scrypt|pbkdf2[-\w]*|bcrypt-sha256|[PH])"
_HASH_PREFIX = rf"(?:\${_SCHEME_ID}\$|\{{(?:S?SHA\d*|S?MD5|CRYPT|bcrypt|argon2)\}}|pbkdf2[_:]sha|scrypt:\d)"
_HASH = re.compile(_HASH_PREFIX)
# A whole hash with other text around it, as in `{BCRYPT}$2b$10$...`, or without its first $: `2b$10$...`.
_HASH_WITHIN = re.compile(
    rf"(?:\${_SCHEME_ID}|^(?:2[abxy]|apr1|argon2\w*))\$[$,+./=A-Za-z0-9]{{1,200}}\$[+./A-Za-z0-9]{{22}}"
)
_LONGEST_HASH = 1024
_HASH_CHARACTERS = re.compile(rf"[$,+./=A-Za-z0-9]{{1,{_LONGEST_HASH}}}")
_QUOTES = "\"'`"
_ARGON2_VERSIONS = (0x10, 0x13)
_HTPASSWD_LINE = re.compile(rf"[^:\s]+:{_HASH_PREFIX}\S{{20}}")


def verifier_for(stored: bytes, key: bytes, owner: str) -> str:
    """Return the verifier for a Secret's value. Raises ValueError, whose message never holds the value."""
    password = without_line_ending(stored)
    if not password:
        raise ValueError("is empty")
    # Whatever looks like a hash is never taken for a password: the hash itself would log in.
    text = password.decode("utf-8-sig", errors="replace").strip()
    if _HTPASSWD_LINE.match(text):
        raise ValueError("is a whole htpasswd line; store only the hash after the colon")
    if not _looks_like_a_hash(text):
        return _keyed(password, key, owner)
    parsed = _parse(text)
    if (
        getattr(parsed, "rounds", 0) > _MAX_ROUNDS.get(parsed.name, 0)
        or getattr(parsed, "memory_cost", 0) > _MAX_ARGON2_KIB
        or getattr(parsed, "parallelism", 0) > _MAX_ARGON2_LANES
    ):
        raise ValueError(f"is a {parsed.name} hash of too high a cost; make one with `gateway hash-password`")
    return text


def token_verifier_for(stored: bytes, key: bytes, source: str) -> str:
    """Return the verifier for a token in a Secret. Raises ValueError.

    A token names no user, so it is looked up by its HMAC, and cannot be stored as a slow hash.
    """
    token = stored.strip()
    if not token or _looks_like_a_hash(token.decode(errors="replace")) or not re.fullmatch(rb"[!-~]+", token):
        raise ValueError("must be the token itself, in ASCII with no spaces")
    return token_verifier(token, key, source)


def token_verifier(token: bytes, key: bytes, source: str) -> str:
    return _keyed(token, key, f"{source}:token")


def without_line_ending(stored: bytes) -> bytes:
    """Remove a final line ending. Editors and `echo` add one, and it is never meant as part of a password."""
    return stored.removesuffix(b"\n").removesuffix(b"\r")


def is_slow(verifier: str) -> bool:
    return not verifier.startswith(_HMAC)


def cost_of(slow_verifier: str) -> Hashable:
    """Return a value that is equal for two hashes that take the same time to check."""
    parsed = _parse(slow_verifier)
    return parsed.name, *(getattr(parsed, part, 0) for part in ("rounds", "memory_cost", "parallelism"))


def matches_keyed(password: bytes, verifiers: tuple[str, ...], key: bytes, owner: str) -> str | None:
    offered = _keyed(password, key, owner)
    return next((verifier for verifier in verifiers if hmac.compare_digest(offered, verifier)), None)


def matches_hash(password: bytes, slow_verifier: str) -> bool:
    parsed = _parse(slow_verifier)
    if parsed.name.endswith("_crypt") and len(password) > _MAX_CRYPT_PASSWORD_BYTES:
        return False
    try:
        return bool(parsed.verify(password, slow_verifier))
    except ValueError:
        # The scheme cannot hash this password, such as one with a NUL, so it is not the right one.
        return False


def make_hash(password: bytes, scheme: str) -> str:
    hasher = _schemes()[scheme].using(rounds=10) if scheme == "bcrypt" else _schemes()[scheme]
    return str(hasher.hash(password))


def _looks_like_a_hash(text: str) -> bool:
    # Shells want a backslash before each $, and make and Compose want it doubled. UTF-16 adds the NULs.
    unescaped = text[:_LONGEST_HASH].replace("\\", "").replace("$$", "$").replace("\0", "")
    return bool(_HASH.match(text.lstrip(_QUOTES)) or _HASH_WITHIN.search(unescaped))


def _keyed(password: bytes, key: bytes, owner: str) -> str:
    # The owner is mixed in, so that a Plan does not show who shares a password.
    return _HMAC + hmac.digest(key, owner.encode() + b"\0" + password, "sha256")[:16].hex()


@cache
def _schemes() -> dict[str, Any]:
    """Return passlib's hashers by name. They are loaded only for a Secret that holds a hash."""
    from passlib.hash import apr_md5_crypt, argon2, bcrypt, sha256_crypt, sha512_crypt

    return {scheme.name: scheme for scheme in (bcrypt, argon2, sha256_crypt, sha512_crypt, apr_md5_crypt)}


def _parse(text: str) -> Any:
    """Return passlib's view of a hash that can really be checked. Raises ValueError for any other."""
    parsed, schemes = None, _schemes().values()
    # For a damaged hash, passlib raises whatever its decoders do.
    with suppress(Exception):
        scheme = next(scheme for scheme in schemes if scheme.identify(text))
        parsed = scheme.from_string(text) if _HASH_CHARACTERS.fullmatch(text) else None
    if parsed is None or not parsed.checksum or text.startswith("$2x$") or _is_damaged_argon2(parsed):
        raise ValueError(
            "looks like a hash, but is no complete bcrypt, argon2, SHA-crypt or apr1 hash; "
            "remove any quotes or escapes, or make one with `gateway hash-password`"
        )
    return parsed


def _is_damaged_argon2(parsed: Any) -> bool:
    """Whether passlib reads the hash, but argon2 itself would refuse it or could never match it."""
    if parsed.name != "argon2":
        return False
    # Any length is legal, so a hash that was cut short shows only by a length that no tool makes.
    is_cut = len(parsed.checksum) % 8 != 0
    has_too_little_memory = parsed.memory_cost < 8 * parsed.parallelism
    return is_cut or has_too_little_memory or parsed.version not in _ARGON2_VERSIONS or bool(parsed.data)
