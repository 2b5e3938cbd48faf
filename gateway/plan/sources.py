"""One CloudEventsSource, resolved without regard to the others."""

from gateway.plan import passwords
from gateway.plan.model import Login, RateLimit, Route, SourcePlan
from gateway.plan.scope import Scope
from gateway.plan.settings import Settings
from gateway.plan.sinks import SINK_NOT_READ, resolve_sink, shown
from gateway.plan.status import Problem, Status, Unresolved
from gateway.resources.rejected import Rejected
from gateway.resources.source import MAX_PATH_LENGTH, BasicAuth, CloudEventsSource, RateLimiter, SourceSpec


def resolve_source(
    source: CloudEventsSource, scope: Scope, before: SourcePlan | None
) -> tuple[SourcePlan, Status]:
    spec, namespace, name = source.spec, source.metadata.namespace, source.metadata.name
    settings = scope.settings
    problems: list[Problem] = []

    sink = None
    try:
        sink = resolve_sink(spec.sink, namespace, scope)
    except Unresolved as error:
        problems.append(error.problem("SinkProvided"))
        if before and error.reason == SINK_NOT_READ:
            sink = before.sink

    logins = []
    for auth in spec.credentials.basic_auths if spec.credentials else ():
        try:
            logins.append(Login(auth.username, _verifier(auth, namespace, name, scope)))
        except Unresolved as error:
            logins.append(Login(auth.username))
            message = f"{error} Until then, that password of {auth.username!r} does not log in."
            problems.append(Problem("CredentialsResolved", error.reason, message))

    addresses = settings.public_addresses if spec.public else settings.internal_addresses
    plan = SourcePlan(
        name=source.key.path,
        routes=addresses.routes(namespace, name, spec.path),
        logins=tuple(logins) if spec.credentials else None,
        sink=sink,
        public=spec.public,
        rate_limit=_rate_limit(spec.rate_limiter),
        overrides=spec.ce_overrides.extensions if spec.ce_overrides else {},
    )
    url = addresses.url(namespace, name, spec.path)
    return plan, Status(source.key, url, shown(sink), tuple(problems), _notes(spec))


def resolve_rejected(
    source: Rejected, settings: Settings, before: SourcePlan | None
) -> tuple[SourcePlan, Status]:
    """It keeps the route that it had, or else gets the one that it seems to ask for."""
    key, path, overrides = source.key, source.spec.get("path"), source.spec.get("adapterOverrides")
    status = Status.invalid(key, source.message)
    if before:
        return route_only(key.path, before.routes, before.public), status
    public = not (isinstance(overrides, dict) and overrides.get("public") is False)
    addresses = settings.public_addresses if public else settings.internal_addresses
    routes = addresses.routes(key.namespace, key.name, str(path or "")[:MAX_PATH_LENGTH])
    return route_only(key.path, routes, public), status


def route_only(name: str, routes: tuple[Route, ...], public: bool) -> SourcePlan:
    """With no sink, it answers 503 to everyone."""
    return SourcePlan(name, routes, logins=None, sink=None, public=public)


def _verifier(auth: BasicAuth, namespace: str, source: str, scope: Scope) -> str:
    wanted = auth.password.value_from_secret
    secret_name = f"Secret {namespace}/{wanted.name}"
    secret = scope.catalog.secret(namespace, wanted.name)
    if secret is None:
        raise Unresolved("SecretNotFound", f"{secret_name} is missing. Add it, with the key {wanted.key!r}.")
    stored = secret.value(wanted.key)
    if stored is None:
        raise Unresolved("SecretKeyNotFound", f"{secret_name} has no key {wanted.key!r}. Add that key.")
    try:
        return passwords.verifier_for(
            stored, scope.settings.password_key, f"{namespace}/{source}/{auth.username}"
        )
    except ValueError as error:
        raise Unresolved("UnusablePassword", f"The key {wanted.key!r} of {secret_name} {error}.") from None


def _rate_limit(limiter: RateLimiter | None) -> RateLimit | None:
    if limiter is None or limiter.requests_per_second == 0:
        return None
    rate = limiter.requests_per_second
    return RateLimit(rate, limiter.burst or rate, limiter.retry_after == "unixNanos")


def _notes(spec: SourceSpec) -> tuple[str, ...]:
    notes = []
    if spec.credentials is None:
        notes.append("This source is open: it has no credentials, so anyone who reaches it can send events.")
    if spec.adapter_overrides and (ignored := spec.adapter_overrides.not_applied):
        notes.append(f"These adapterOverrides are not applied: {', '.join(ignored)}.")
    return tuple(notes)
