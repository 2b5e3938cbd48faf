"""What a JWT must hold to log in as one producer."""

from gateway.edge.auth.jwt_claims import ClaimPath, ClaimValue
from gateway.edge.auth.key_sets import KeySource
from gateway.plan.model import Credential


class JwtRule(Credential, frozen=True):
    keys: KeySource
    audience: str
    claims: tuple[tuple[ClaimPath, ClaimValue], ...] = ()
