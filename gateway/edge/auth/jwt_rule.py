"""What a JWT must hold to log in as one producer: its form in YAML and in the Plan, and how it is met."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any

from pydantic import BeforeValidator

from gateway.edge.auth.key_sets import KeySource
from gateway.errors import quoted
from gateway.plan.model import Credential

ClaimValue = bool | int | str
ClaimPath = str | tuple[str, ...]
"""A claim's name, or the names that lead to a nested claim. A dot in a name is only a dot."""

_MAX_NESTING = 5
# OAuth writes these claims as one string, with spaces between the scopes.
_SCOPE_CLAIMS = ("scope", "scp")


def _checked(value: object, *, enclosing: int = 0) -> object:
    """Return a claim as it is written. Raises one ValueError, where the union gives one for each type."""
    if isinstance(value, ClaimValue):
        return value
    if not isinstance(value, dict):
        raise ValueError("must be text, a whole number, true, false, or a mapping of nested claims")
    if not value:
        raise ValueError("is empty; fill it in, or remove it")
    if enclosing == _MAX_NESTING:
        raise ValueError(f"nests over {_MAX_NESTING} mappings deep")
    for name, inner in value.items():
        if not isinstance(name, str):
            raise ValueError("has a key that is not text; put it in quotes")
        try:
            _checked(inner, enclosing=enclosing + 1)
        except ValueError as error:
            raise ValueError(f"has the key {quoted(name)}, which {error}") from None
    return value


WrittenClaim = Annotated[ClaimValue | dict[str, Any], BeforeValidator(_checked)]


def flattened(
    written: Mapping[str, Any], parents: tuple[str, ...] = ()
) -> Iterator[tuple[ClaimPath, ClaimValue]]:
    """Yield each demanded value with its path, in the order of the names."""
    for name, value in sorted(written.items()):
        if isinstance(value, dict):
            yield from flattened(value, (*parents, name))
        else:
            yield (*parents, name) if parents else name, value


def has_claim(claims: Mapping[str, Any], path: ClaimPath, wanted: ClaimValue) -> bool:
    """Whether a token's claim is the wanted value, is a list that has it, or grants each wanted scope."""
    found: Any = claims
    for name in names_in(path):
        found = found.get(name) if isinstance(found, Mapping) else None
    values = found if isinstance(found, list) else [found]
    if path in _SCOPE_CLAIMS and isinstance(wanted, str) and (scopes := set(wanted.split(" ")) - {""}):
        granted = found.split(" ") if isinstance(found, str) else values
        if all(scope in granted for scope in scopes):
            return True
    return any(type(each) is type(wanted) and each == wanted for each in values)


def names_in(path: ClaimPath) -> tuple[str, ...]:
    return (path,) if isinstance(path, str) else path


class JwtRule(Credential, frozen=True):
    keys: KeySource
    audience: str
    claims: tuple[tuple[ClaimPath, ClaimValue], ...] = ()
