"""Resolves a Destination to the URL that events are sent to."""

from collections.abc import Iterator
from dataclasses import replace
from urllib.parse import urljoin

from gateway.plan.model import Endpoint
from gateway.resolver.scope import Scope
from gateway.resolver.settings import Settings
from gateway.resolver.status import Problem, Unresolved
from gateway.resolver.tenancy import Tenancy
from gateway.resources.destination import Destination, Reference
from gateway.resources.model import ObjectKey
from gateway.values.certificates import is_pem
from gateway.values.urls import http_url

DEAD_LETTER_SINK_RESOLVED = "DeadLetterSinkResolved"

_PARKS_MEANWHILE = "Meanwhile delivery goes on, and events that use up their retries are parked."


class SinkNotRead(Unresolved):
    """The API server has not listed the sink's kind, so nothing is known about the sink."""


class SinkResolver:
    """Resolves the several sinks of one resource, and collects a problem for each that fails."""

    def __init__(self, namespace: str, scope: Scope) -> None:
        self.problems: list[Problem] = []
        self._namespace = namespace
        self._scope = scope

    def resolve(self, sink: Destination | None, condition: str) -> Endpoint | None:
        try:
            return resolve_sink(sink, self._namespace, self._scope) if sink else None
        except Unresolved as error:
            self.problems.append(error.problem(condition))
            return None

    def resolve_dead_letter(self, sink: Destination | None) -> Endpoint | None:
        """Resolve a dead-letter sink. If that fails, the problem also says what becomes of dead letters."""
        try:
            return resolve_sink(sink, self._namespace, self._scope) if sink else None
        except Unresolved as error:
            problem = error.problem(DEAD_LETTER_SINK_RESOLVED)
            self.problems.append(replace(problem, message=f"{problem.message} {_PARKS_MEANWHILE}"))
            return None


def sink_keys(namespace: str, *sinks: Destination | None) -> Iterator[ObjectKey]:
    """Name the objects that these sinks refer to."""
    return (sink.ref.key(namespace) for sink in sinks if sink and sink.ref)


def resolve_sink(sink: Destination, namespace: str, scope: Scope) -> Endpoint:
    """Resolve a sink for a resource in this namespace. Raises Unresolved."""
    policy = scope.settings.cluster
    tenancy = policy and Tenancy(namespace, policy.allowed_sink_namespaces, scope.settings.cluster_domain)
    uri = sink.uri or ""
    ca_certs = sink.ca_certs or None
    if sink.ref is None:
        endpoint = tenancy.endpoint_for_uri(uri, ca_certs) if tenancy else Endpoint(uri, ca_certs)
    else:
        if tenancy:
            tenancy.check_namespace(sink.ref.namespace or namespace)
        target = address_of(sink.ref, namespace, scope, tls=bool(ca_certs))
        if target.broker and not uri:
            return target
        try:
            endpoint = Endpoint(urljoin(target.url, uri), ca_certs or target.ca_certs or None)
            http_url(endpoint.url)
        except ValueError as error:
            raise Unresolved("InvalidSink", f"The sink {error}.") from None
        if tenancy and uri:
            tenancy.check_relative_uri(target.url, endpoint.url)
    if endpoint.ca_certs and not is_pem(endpoint.ca_certs):
        raise Unresolved("InvalidSink", "The sink's CACerts is not PEM certificates in ASCII.")
    return endpoint


def given_address(key: ObjectKey, settings: Settings) -> str | None:
    """Return the URL that the operator gave this object with --resolve, if any."""
    given = settings.given_addresses
    return given.get(f"{key.kind}/{key.path}".lower()) or given.get(f"{key.kind}/{key.name}".lower())


def address_of(ref: Reference, namespace: str, scope: Scope, tls: bool = False) -> Endpoint:
    """Find the address of the object that a `ref` names. Raises Unresolved."""
    key = ref.key(namespace)
    settings = scope.settings
    if url := given_address(key, settings):
        return Endpoint(url)
    if hub := scope.hub(key):
        if hub.address is None:
            raise Unresolved("SinkNotFound", f"{key} is not Ready. Fix that first.")
        return hub.address
    if unread := scope.catalog.unread_sinks.get(key):
        if unread.may_pass:
            raise SinkNotRead("SinkNotRead", unread.message, is_provisional=unread.is_first_listing)
        raise Unresolved("SinkNotFound", unread.message)
    target = scope.catalog.addressable(key)
    if target and (address := target.address(ref.address)) and address.url:
        return Endpoint(address.url, address.ca_certs)
    if (key.group, key.kind) == ("", "Service") and (target or not settings.cluster):
        scheme = "https" if tls else "http"
        return Endpoint(f"{scheme}://{key.name}.{key.namespace}.svc.{settings.cluster_domain}")
    raise Unresolved("SinkNotFound", _how_to_fix(key, ref.address, target is not None, settings))


def _how_to_fix(key: ObjectKey, entry: str | None, exists: bool, settings: Settings) -> str:
    wanted = f"address named {entry!r}" if entry else "address"
    if not settings.cluster:
        return f"{key} has no {wanted}. Add --resolve {key.kind}/{key.name}=URL."
    if exists:
        return f"{key} has no {wanted} in its status. Check that it is Ready."
    return f"{key} does not exist in a watched namespace. Create it, or correct the ref."
