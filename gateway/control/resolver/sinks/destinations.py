"""Resolves a Destination to the URL that events are sent to."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple
from urllib.parse import urljoin

from msgspec import structs

from gateway.control.resolver.catalog import Pods, Unread
from gateway.control.resolver.scope import Scope
from gateway.control.resolver.settings import Settings
from gateway.control.resolver.sinks.targets import endpoint_of, login_of, runs_here, within_target
from gateway.control.resolver.sinks.tenancy import endpoint_at, published_audience, tenancy_of
from gateway.control.resolver.sinks.transforms import (
    Chain,
    TracedFault,
    extended,
    is_a_transform_of_ours,
    own_problems,
    planned,
)
from gateway.control.resolver.status import Problem, Unresolved
from gateway.control.resolver.tokens import SenderIdentity, SenderLogins
from gateway.control.resources.destination import Destination, Reference
from gateway.control.resources.kinds.target import CloudEventsTarget
from gateway.control.resources.kinds.transform import EventTransform
from gateway.control.resources.model import ObjectKey, Rejected
from gateway.plan.model import Endpoint
from gateway.values.tls import is_pem
from gateway.values.urls import basic_credentials_in, http_url

DEAD_LETTER_SINK_RESOLVED = "DeadLetterSinkResolved"

_PARKS_MEANWHILE = "Meanwhile delivery goes on, and events that use up their retries are parked."


class SinkNotRead(Unresolved):
    """The API server has not listed the sink's kind, so nothing is known about the sink."""


class _SinkAddress(NamedTuple):
    """Where an object takes events."""

    endpoint: Endpoint
    audience: str | None = None


class SinkResolver:
    """Resolves the several sinks of one resource, and collects a problem for each that fails."""

    def __init__(self, namespace: str, scope: Scope) -> None:
        self.problems: list[Problem] = []
        self._namespace = namespace
        self._scope = scope

    def resolve(
        self, sink: Destination | None, condition: str, consequence: str = "", *, passes_replies: bool = False
    ) -> Endpoint | None:
        """Return the sink's endpoint, or else note a problem whose message ends with `consequence`."""
        if sink is None:
            return None
        try:
            return resolve_sink(sink, self._namespace, self._scope, passes_replies=passes_replies)
        except Unresolved as error:
            self.problems.append(replace(error.problem(condition), message=f"{error}{consequence}"))
            return None

    def resolve_dead_letter(self, sink: Destination | None) -> Endpoint | None:
        return self.resolve(sink, DEAD_LETTER_SINK_RESOLVED, f" {_PARKS_MEANWHILE}")


def sink_keys(namespace: str, *sinks: Destination | None) -> Iterator[ObjectKey]:
    """Name the objects that these sinks refer to."""
    return (sink.ref.key(namespace) for sink in sinks if sink and sink.ref)


def resolve_sink(
    sink: Destination, namespace: str, scope: Scope, *, passes_replies: bool = False
) -> Endpoint:
    """Resolve a sink for a resource in this namespace. Raises Unresolved.

    Only a sender that `passes_replies` on may have a sink that does nothing but reply.
    """
    endpoint = _resolve(sink, namespace, scope, chain=())
    if not passes_replies:
        _refuse_a_lost_reply(
            endpoint, "make it the subscriber of a Trigger, or of a Subscription with a reply"
        )
    return endpoint


def sink_after(transform: EventTransform, scope: Scope, chain: Chain) -> Endpoint | None:
    """Resolve the sink of the last transformation in a chain, if it has one. Raises Unresolved."""
    spec = transform.spec
    if spec.sink is None:
        return None
    endpoint = _resolve(spec.sink, transform.metadata.namespace, scope, chain)
    if spec.reply and spec.reply.discard:
        _refuse_a_lost_reply(endpoint, "remove reply.discard here")
    return endpoint


def _refuse_a_lost_reply(endpoint: Endpoint, other_fix: str) -> None:
    if endpoint.only_replies:
        message = (
            f"EventTransform {endpoint.transforms[-1].name} only replies, so its results would be lost. "
            f"Give it a sink, or {other_fix}."
        )
        raise Unresolved("InvalidSink", message)


def _resolve(sink: Destination, namespace: str, scope: Scope, chain: Chain) -> Endpoint:
    audience = sink.audience
    other_fix = "remove `audience`"
    if sink.ref is None:
        endpoint = endpoint_at(sink.uri or "", sink.ca_certs or None, namespace, scope.settings)
    else:
        key = sink.ref.key(namespace)
        tenancy = tenancy_of(namespace, scope.settings)
        if tenancy:
            tenancy.check_namespace(key.namespace)
        if is_a_transform_of_ours(key, scope):
            return _through_transform(key, sink, scope, extended(chain, key))
        address, published = _find(sink.ref, namespace, scope, tls=bool(sink.ca_certs))
        if address.broker and not sink.uri:
            return address
        endpoint = _relative_to(address, sink)
        if tenancy and sink.uri:
            tenancy.check_relative_uri(address.url, endpoint.url)
        if CloudEventsTarget.is_kind_of(key):
            endpoint = within_target(endpoint, address, sink)
        if address.broker:
            # Our own brokers check no token.
            audience = None
        elif published and not audience:
            audience = published_audience(published, key, namespace, scope.settings)
            other_fix = "give its URL as the `uri`, with no `ref`"
            if not scope.settings.cluster:
                other_fix = f"add --resolve {key.kind}/{key.name}=URL"
    if endpoint.ca_certs and not is_pem(endpoint.ca_certs):
        raise Unresolved("InvalidSink", "The sink's CACerts is not PEM certificates in ASCII.")
    if not audience:
        return endpoint
    if basic_credentials_in(http_url(endpoint.url)):
        message = (
            "The sink has both an audience and a user in its URL, which need the same header. Remove one."
        )
        raise Unresolved("InvalidSink", message)
    return structs.replace(endpoint, login=scope.logins.login(audience, scope.settings, other_fix))


def _relative_to(address: Endpoint, sink: Destination) -> Endpoint:
    """Apply a Destination's `uri` and `CACerts` to the address that its `ref` names. Raises Unresolved."""
    try:
        url = urljoin(address.url, sink.uri or "")
        http_url(url)
    except ValueError as error:
        raise Unresolved("InvalidSink", f"The sink {error}.") from None
    return structs.replace(address, url=url, ca_certs=sink.ca_certs or address.ca_certs or None, broker=None)


def address_of(ref: Reference, namespace: str, scope: Scope) -> Endpoint:
    """Find the address of the object that a `ref` names. Raises Unresolved."""
    key = ref.key(namespace)
    if key in scope.catalog.objects and is_a_transform_of_ours(key, scope):
        raise Unresolved(
            "SinkNotFound", f"{key} has no address. Send to a source or broker that leads to it."
        )
    return _find(ref, namespace, scope, tls=False).endpoint


def _find(ref: Reference, namespace: str, scope: Scope, tls: bool) -> _SinkAddress:
    key = ref.key(namespace)
    settings = scope.settings
    if url := settings.given_address(key):
        return _SinkAddress(Endpoint(url))
    if hub := scope.hub(key):
        if hub.address is None:
            raise _not_ready(key, "Fix that first.")
        return _SinkAddress(hub.address)
    if CloudEventsTarget.is_kind_of(key) and (endpoint := _own_target(key, scope)):
        return _SinkAddress(endpoint)
    _refuse_if_unread(scope.catalog.unread_sinks.get(key))
    found = scope.catalog.addressable(key)
    if found and (address := found.address(ref.address)) and address.url:
        return _SinkAddress(Endpoint(address.url, address.ca_certs), address.audience)
    if (key.group, key.kind) == ("", "Service") and (found or not settings.cluster):
        scheme = "https" if tls else "http"
        return _SinkAddress(Endpoint(f"{scheme}://{key.name}.{key.namespace}.svc.{settings.cluster_domain}"))
    raise Unresolved("SinkNotFound", _how_to_fix(key, ref.address, found is not None, settings))


def _own_target(key: ObjectKey, scope: Scope) -> Endpoint | None:
    """Return a CloudEventsTarget with its credentials, or None unless it runs here. Raises Unresolved.

    A target of ours that cannot be resolved never falls back to an address in its status.
    """
    _refuse_if_unread(scope.catalog.unread(Pods.EDGE, key.namespace, CloudEventsTarget))
    target = scope.catalog.objects.get(key)
    if isinstance(target, Rejected):
        raise _not_ready(key, "Fix that first.")
    if not (isinstance(target, CloudEventsTarget) and runs_here(target, scope)):
        return None
    try:
        return structs.replace(endpoint_of(target, scope), login=login_of(target, scope))
    except Unresolved as error:
        raise _not_ready(key, str(error)) from None


def _through_transform(key: ObjectKey, sink: Destination, scope: Scope, chain: Chain) -> Endpoint:
    """Return the endpoint of a transformation's sink, with the transformation before it. Raises Unresolved.

    A transformation of ours that cannot be resolved never falls back to an address in its status.
    """
    if sink.uri or sink.audience or sink.ca_certs:
        message = f"{key} has no address. Move `uri`, `audience` and `CACerts` to its own sink."
        raise Unresolved("InvalidSink", message)
    _refuse_if_unread(scope.catalog.unread(Pods.BROKER, key.namespace, EventTransform))
    transform = scope.catalog.objects.get(key)
    if isinstance(transform, Rejected):
        raise _not_ready(key, transform.message)
    if not isinstance(transform, EventTransform):
        _refuse_if_unread(scope.catalog.unread_sinks.get(key))
        raise Unresolved("SinkNotFound", _how_to_fix(key, None, False, scope.settings))
    for problem in own_problems(transform, scope):
        raise _not_ready(key, problem.message)
    # Its author chooses both the audience and the URL, so the token must be its own, and never the sender's.
    logins = SenderLogins(SenderIdentity.of(transform), scope.catalog.tokens)
    try:
        endpoint = sink_after(transform, replace(scope, logins=logins), chain)
    except (SinkNotRead, TracedFault):
        raise
    except Unresolved as error:
        raise _not_ready(key, str(error), error.is_provisional) from None
    if endpoint is None:
        return Endpoint.of_a_reply(planned(transform))
    return structs.replace(endpoint, transforms=(planned(transform), *endpoint.transforms))


def _not_ready(key: ObjectKey, cause: str, is_provisional: bool = False) -> TracedFault:
    return TracedFault("SinkNotFound", f"{key} is not Ready. {cause}", is_provisional)


def _refuse_if_unread(unread: Unread | None) -> None:
    if unread and unread.is_transient:
        raise SinkNotRead("SinkNotRead", unread.message, is_provisional=unread.is_first_listing)
    if unread:
        raise Unresolved("SinkNotFound", unread.message)


def _how_to_fix(key: ObjectKey, entry: str | None, exists: bool, settings: Settings) -> str:
    wanted = f"address named {entry!r}" if entry else "address"
    if not settings.cluster:
        flag = f"--resolve {key.kind}/{key.name}=URL"
        if not exists and key.kind.endswith(("Broker", "Channel", EventTransform.KIND)):
            fix = f"Create it, or correct the ref. If it runs elsewhere, add {flag}."
            return f"There is no such {key.kind}: {key.path}. {fix}"
        return f"{key} has no {wanted}. Add {flag}."
    if exists and CloudEventsTarget.is_kind_of(key):
        return f"{key} has no {wanted}. To run it here, ask the operator to set the chart's kinds.{key.kind}."
    if exists:
        return f"{key} has no {wanted} in its status. Check that it is Ready."
    return f"{key} does not exist in a watched namespace. Create it, or correct the ref."
