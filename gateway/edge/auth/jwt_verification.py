"""JWTs, checked against their issuer's keys."""

import math
from collections.abc import Mapping
from typing import Any

import jwt

from gateway.edge.auth.jwt_rule import JwtRule, has_claim, names_in
from gateway.edge.auth.key_sets import Jwk, KeySet
from gateway.errors import Reason, Refusal, quoted

# The type of key decides, so a public key is never taken for the secret of an HMAC.
_KEY_TYPES = {
    **{f"{padding}{bits}": "RSA" for padding in ("RS", "PS") for bits in (256, 384, 512)},
    **{f"ES{bits}": "EC" for bits in (256, 384, 512)},
    "EdDSA": "OKP",
}
_LEAST_RSA_BITS, _MOST_RSA_BITS = 2048, 8192
_CLOCK_SKEW_SECONDS = 60
_KEYS_TRIED = 4


def verify(token: str, rules: Mapping[JwtRule, KeySet], now: float) -> tuple[JwtRule, float]:
    """Return the first rule that the token meets, and the seconds until it expires. Raises Refusal."""
    try:
        unverified = jwt.decode_complete(token, options={"verify_signature": False})
    except (jwt.InvalidTokenError, RecursionError, ValueError):
        raise _wrong("is not a well-formed JWT") from None
    header, claims = unverified["header"], unverified["payload"]
    algorithm = header.get("alg")
    if not (isinstance(algorithm, str) and algorithm in _KEY_TYPES):
        raise _wrong("must be signed with RSA, ECDSA or EdDSA")
    refusal = _wrong("is from an issuer that this source does not know")
    signed: dict[KeySet, bool] = {}
    for rule, key_set in rules.items():
        if rule.keys.issuer == claims.get("iss"):
            if key_set not in signed:
                keys = key_set.keys_named(header.get("kid") and header["kid"][:256])[:_KEYS_TRIED]
                signed[key_set] = any(_is_signed_by(token, key, algorithm) for key in keys)
            # Only the holder of a correctly signed token is told what its claims lack.
            fault = _fault(rule, claims, now) if signed[key_set] else "is not signed by a key of its issuer"
            if fault is None:
                return rule, min(claims["exp"], now + 86400) - now
            refusal = _wrong(fault)
    raise refusal


def _is_signed_by(token: str, jwk: Jwk, algorithm: str) -> bool:
    if jwk.get("kty") != _KEY_TYPES[algorithm] or jwk.get("alg", algorithm) != algorithm or "d" in jwk:
        return False
    try:
        key = jwt.PyJWK(jwk, algorithm).key
        if jwk["kty"] == "RSA" and not _LEAST_RSA_BITS <= key.key_size <= _MOST_RSA_BITS:
            return False
        jwt.api_jws.decode(token, key, algorithms=[algorithm])
    except (jwt.PyJWTError, ValueError, TypeError, LookupError):
        return False
    return True


def _fault(rule: JwtRule, claims: dict[str, Any], now: float) -> str | None:
    """Say why these claims do not meet the rule, or return None if they do."""
    expires, starts = claims.get("exp"), claims.get("nbf", 0)
    if not (_is_time(expires) and _is_time(starts)):
        return "needs exp, as a number"
    if claims["exp"] <= now:
        return "has expired"
    if starts > now + _CLOCK_SKEW_SECONDS:
        return "is not valid yet"
    for path, wanted in (("aud", rule.audience), *rule.claims):
        if not has_claim(claims, path, wanted):
            return (
                "is for another audience"
                if path == "aud"
                else f"has a claim {quoted('.'.join(names_in(path)))} that no producer here has"
            )
    return None


def _is_time(value: object) -> bool:
    return type(value) is int or (type(value) is float and math.isfinite(value))


def _wrong(fault: str) -> Refusal:
    return Refusal(Reason.WRONG_CREDENTIALS, f"The token {fault}.")
