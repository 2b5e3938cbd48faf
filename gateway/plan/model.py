"""The Plan: all that an instance needs in order to run. Immutable and serialisable."""

from msgspec import Struct, field


class Part(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """Defaults are left out, so an older version can read a Plan until a newer field is really in use."""


class Route(Part, frozen=True):
    path: str
    """With a slash at its end, the whole subtree."""
    host: str = ""
    """Empty for any host."""


class Login(Part, frozen=True):
    username: str
    verifier: str | None = None
    """A hash or an HMAC of the password. None while its Secret cannot be used."""


class RateLimit(Part, frozen=True):
    per_second: int
    burst: int
    retry_after_in_unix_nanos: bool = False


class Endpoint(Part, frozen=True):
    url: str
    ca_certs: str | None = None
    lookup: str | None = None
    """The name to look up, where that differs from the URL's host."""


class SourcePlan(Part, frozen=True):
    name: str
    """namespace/name"""
    routes: tuple[Route, ...]
    logins: tuple[Login, ...] | None
    """None for an open source. It has no default, so that nothing opens by omission."""
    sink: Endpoint | None = None
    """None for a source that keeps its routes but cannot take events."""
    public: bool = True
    rate_limit: RateLimit | None = None
    overrides: dict[str, str] = field(default_factory=dict)

    @property
    def can_serve(self) -> bool:
        admits_someone = self.logins is None or any(login.verifier for login in self.logins)
        return self.sink is not None and admits_someone


class Plan(Part, frozen=True):
    password_key: bytes
    sources: tuple[SourcePlan, ...]
